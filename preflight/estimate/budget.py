"""The estimates beside device memory. None is worked out until a rule or a report reads it."""

from preflight.core.budget import Budget, Range
from preflight.core.fact import UnknownFactError
from preflight.core.machine import Machine
from preflight.core.run import Run
from preflight.estimate.disk import disk
from preflight.estimate.host import host_memory, shared_memory
from preflight.estimate.length import length
from preflight.estimate.step_time import step_time


def budget(run: Run, machine: Machine) -> Budget:
    return Budget(
        {
            "host": lambda: host_memory(run, machine),
            "shm": lambda: shared_memory(run, machine),
            "disk": lambda: disk(run, machine),
            "length": lambda: length(run),
            "step": lambda: step_time(run, machine),
            "wall_seconds": lambda: _wall_seconds(run),
            "seconds_between_saves": lambda: _seconds_between_saves(run),
        }
    )


def _wall_seconds(run: Run) -> Range:
    steps, stop = run.budget.length.value.steps, run.schedule.seconds
    if steps is None:
        if stop.known and not run.schedule.epochs.known:
            return Range.exactly(stop.value)
        raise UnknownFactError("data.rows" if run.schedule.epochs.known else "schedule.steps")
    seconds = run.budget.step.value.seconds * steps
    return Range.each(min, seconds, Range.exactly(stop.value)) if stop.known else seconds


def _seconds_between_saves(run: Run) -> Range:
    """Of several triggers, the first to come."""
    checkpoint, steps = run.checkpoint, run.budget.length.value.steps_between_saves
    clocks = (checkpoint.interval_seconds, run.schedule.seconds) if checkpoint.enabled.get(True) else ()
    gaps = [Range.exactly(clock.value) for clock in clocks if clock.known]
    if steps and (run.budget.step.known or not checkpoint.interval_seconds.known):
        gaps.append(run.budget.step.value.seconds * steps)
    elif not checkpoint.interval_seconds.known:
        raise UnknownFactError("data.rows" if checkpoint.interval_epochs.known else "checkpoint.interval")
    return Range.each(lambda *each: min(each), *gaps)
