"""The smallest changes that make a run fit."""

from collections.abc import Callable, Iterable

from preflight.core.memory import MemoryEstimate, Remedy
from preflight.core.run import Run
from preflight.estimate.levers import Lever, Step, levers

Estimator = Callable[[dict[str, object]], MemoryEstimate]


def remedies(run: Run, after: Estimator) -> tuple[Remedy, ...]:
    """Those that leave the training as it is come first. Levers are combined only where none of those is enough."""
    every = levers(run)
    harmless = [lever for lever in every if lever.same_training]
    compromises = [lever for lever in every if not lever.same_training]
    found = _each(([lever] for lever in harmless), after) or _each([harmless], after)
    if found:
        return (*found, *_each(([lever] for lever in compromises), after))
    return _each(([*harmless, lever] for lever in compromises), after) or _each([harmless + compromises], after)


def _each(choices: Iterable[list[Lever]], after: Estimator) -> tuple[Remedy, ...]:
    found = (_mildest(choice, after) for choice in choices)
    return tuple(dict.fromkeys(remedy for remedy in found if remedy))


def _mildest(chosen: list[Lever], after: Estimator) -> Remedy | None:
    """Pulls every lever all the way, then lets each back as far as the run still fits, the costliest first."""

    def estimate(steps: list[Step | None]) -> MemoryEstimate:
        return after({name: value for step in steps if step for name, value in step.changes.items()})

    pulled: list[Step | None] = [lever.steps[-1] for lever in chosen]
    for index in reversed(range(len(chosen))):
        trials = ([*pulled[:index], step, *pulled[index + 1 :]] for step in (None, *chosen[index].steps))
        pulled = next((trial for trial in trials if estimate(trial).counted_fits), pulled)
    if not (result := estimate(pulled)).counted_fits:
        return None
    used = [(lever, step) for lever, step in zip(chosen, pulled, strict=True) if step]
    same_training = all(lever.same_training for lever, _ in used)
    return Remedy("; ".join(step.advice for _, step in used), result.device, same_training)
