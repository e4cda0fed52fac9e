"""The lines of `preflight estimate` on RAM, disk and time."""

from collections.abc import Callable, Iterator

from preflight.core.budget import Budget, Demand, Disk, Range
from preflight.core.fact import Fact
from preflight.core.run import Run
from preflight.core.units import show_count, show_duration, show_size
from preflight.report.table import table

ROOM_VERDICTS = {"fits": "fits", "tight": "may not fit", "oom": "does not fit", "unknown": ""}

Row = tuple[str, str, str]

_LEAST_TELLING_SHARE = 0.01


def room_lines(budget: Budget) -> list[str]:
    demands = {"RAM": budget.host, "/dev/shm": budget.shm, "checkpoints": budget.disk}
    return _aligned([row for name, fact in demands.items() for row in _demand(name, fact)])


def time_lines(run: Run) -> list[str]:
    budget, rows = run.budget, []
    length, step = budget.length.get(None), budget.step.get(None)
    if length and length.steps:
        rows.append(("steps", f"{length.steps:,}", ""))
    if length and length.tokens:
        rows.append(_row("tokens", length.tokens, show_count))
    if step is None:
        return _aligned([*rows, _missing("a step", budget.step)])
    share = step.utilisation
    speed = f"at {share.likely:.0%} of the GPU's peak ({_bounds(share, _percent)})" if share else "as given"
    rows.append(_row("a step", step.seconds, show_duration, speed))
    if step.communication:
        gain = f"{step.one_node_speedup:.2g} times the work of one node" if step.one_node_speedup else ""
        rows.append(_row("waiting on other GPUs", step.communication, _percent, gain))
    limit = f"the time limit is {show_duration(run.job.time_limit.value)}" if run.job.time_limit.known else ""
    for name, fact, remark in (
        ("the run", budget.wall_seconds, limit),
        ("a crash loses up to", budget.seconds_between_saves, ""),
    ):
        rows.append(_row(name, fact.value, show_duration, remark) if fact.known else _missing(name, fact))
    return _aligned(rows)


def _demand(name: str, fact: Fact[Demand]) -> Iterator[Row]:
    if not fact.known:
        yield _missing(name, fact)
    elif (demand := fact.value).parts:
        room = f"{ROOM_VERDICTS[demand.verdict]} in {show_size(demand.room.value)}" if demand.room.known else ""
        yield _row(name, demand.size, show_size, room)
        if isinstance(demand, Disk):
            yield _row("  each", demand.checkpoint, show_size)
            yield _row("  copies", demand.copies, show_count)
        elif len(demand.parts) > 1:
            yield from (_row(f"  {part}", size, show_size) for part, size in demand.parts.items())


def _row(name: str, amount: Range, show: Callable[[float], str], remark: str = "") -> Row:
    return name, show(amount.likely), "; ".join(filter(None, (_bounds(amount, show), remark)))


def _bounds(amount: Range, show: Callable[[float], str]) -> str:
    low, high = show(amount.low), show(amount.high)
    if show is show_size and amount.low < _LEAST_TELLING_SHARE * amount.likely:
        return f"at most {high}"  # such a lower bound says only that much is open
    return "" if low == high else f"{low} to {high}"


def _percent(share: float) -> str:
    return f"{share:.0%}"


def _missing(name: str, fact: Fact[object]) -> Row:
    return name, "-", f"needs {fact.needs}"


def _aligned(rows: list[Row]) -> list[str]:
    return table([(name, f"{amount:>10}", remark) for name, amount, remark in rows])
