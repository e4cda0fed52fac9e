"""`preflight estimate`, for people."""

from collections.abc import Sequence
from typing import Any

from preflight.core.budget import Worked
from preflight.core.fact import Fact
from preflight.core.memory import MemoryEstimate
from preflight.core.run import Run
from preflight.core.units import show_duration, show_size
from preflight.engine.entry import Entry
from preflight.report.budget import ROOM_VERDICTS, room_lines, time_lines
from preflight.report.facts import fact_table
from preflight.report.safe_text import printable
from preflight.report.style import style
from preflight.report.table import table

_BAR = 60
_MARKS = "#=%+o*x~:."
_VERDICTS = {
    "fits": ("fits", "green"),
    "tight": ("may not fit", "yellow"),
    "oom": ("does not fit", "red"),
    "unknown": ("no verdict", "cyan"),
}
_MOST_GPUS = 8
_LEAST_TELLING_SHARE = 0.1
_MOST_UNSURE = 3
# Unless these are firm, the lower bound takes the value that needs least. The weightiest are first.
_LOWER_THE_BOUND = (
    "memory.offload",
    "model.frozen",
    "lora.rank",
    "model.params",
    "batch.micro",
    "data.varying",
    "parallel.sharding",
    "parallel.model_split",
)


def evidence_of(run: Run) -> tuple[list[Fact[Any]], list[str]]:
    """The inputs of all the estimates, and what they assumed."""
    budget = run.budget
    known = (
        fact.value
        for fact in (run.estimate, budget.host, budget.shm, budget.disk, budget.length, budget.step)
        if fact.known
    )
    worked = [each for each in known if isinstance(each, MemoryEstimate | Worked)]
    inputs = {fact.name: fact for each in worked for fact in each.inputs}
    return list(inputs.values()), list(dict.fromkeys(text for each in worked for text in each.assumptions))


def estimate_text(entry: Entry) -> str:
    run, fact = entry.run, entry.run.estimate
    heading = printable(f"{entry.title}, target {entry.machine.label}: ")
    sections: dict[str, list[str]] = {}
    if fact.known:
        estimate = fact.value
        words, colour = _verdict(estimate)
        heading += style(words, fg=colour, bold=True)
        heading += _qualifier(estimate)
        sections["Peak memory of one device" + (f", at {estimate.moment}" if estimate.moment else "")] = _sizes(
            estimate, run
        )
        sections["What would fit" + (", of what is counted" if estimate.left_out else "")] = _what_would_fit(estimate)
    else:
        heading += printable(f"no estimate: it needs {fact.needs}" + (f" ({fact.reason})" if fact.reason else ""))
    inputs, assumptions = evidence_of(run)
    sections |= {
        "One node": room_lines(run.budget),
        "Time": time_lines(run),
        "Inputs": fact_table(inputs),
        "Not known": table([(text,) for text in assumptions]),
    }
    lines = [heading]
    for title, body in sections.items():
        lines += ["", style(title, bold=True), *body] if body else []
    return "\n".join(lines)


def comparison_text(entries: Sequence[Entry]) -> str:
    """One run on several targets, a row for each."""
    rows: list[Sequence[str]] = [
        ("target", "GPU memory", "likely", "free", "RAM", "disk", "a step", "the run", "waiting")
    ]
    for entry in entries:
        memory, budget = entry.run.estimate.get(None), entry.run.budget
        step, wall = budget.step.get(None), budget.wall_seconds.get(None)
        rows.append(
            (
                entry.machine.label,
                _verdict(memory)[0] + (", counted in part" if memory and memory.left_out else ""),
                show_size(memory.device) if memory else "-",
                show_size(memory.capacity.free) if memory and memory.capacity else "-",
                *(
                    ROOM_VERDICTS[fact.value.verdict] or "-" if fact.known else "-"
                    for fact in (budget.host, budget.disk)
                ),
                show_duration(step.seconds.likely) if step else "-",
                show_duration(wall.likely) if wall else "-",
                f"{step.communication.likely:.0%}" if step and step.communication else "-",
            )
        )
    return "\n".join([style(printable(f"{entries[0].title}, by target"), bold=True), *table(rows)])


def _verdict(estimate: MemoryEstimate | None) -> tuple[str, str]:
    """The words, and their colour."""
    if estimate and estimate.verdict == "tight" and estimate.capacity and estimate.device > 2 * estimate.capacity.free:
        return "is unlikely to fit", "yellow"
    return _VERDICTS[estimate.verdict if estimate else "unknown"]


def _qualifier(estimate: MemoryEstimate) -> str:
    if estimate.left_out and estimate.counted_fits:
        return f": it has room, but that is not counting {estimate.left_out}"
    wanted = f", for want of {estimate.needs}" if estimate.verdict == "unknown" else ""
    return wanted + (f", not counting {estimate.left_out}" if estimate.left_out else "")


def _sizes(estimate: MemoryEstimate, run: Run) -> list[str]:
    room = estimate.capacity
    parts = {name: size for name, size in estimate.parts.items() if size}
    rows = [(f"{_MARKS[index % len(_MARKS)]} {name}", size, "") for index, (name, size) in enumerate(parts.items())]
    rows.append(("  total", estimate.device, _bounds(estimate, run)))
    if room:
        others = f", beside {show_size(room.held_by_others)} that others hold" if room.held_by_others else ""
        rows.append(("  free", room.free, f"{room.name}{others}"))
    bar = _bar(list(parts.values()), room.free if room else None)
    return [f"  {bar}", *table([(name, f"{show_size(size):>10}", remark) for name, size, remark in rows])]


def _bounds(estimate: MemoryEstimate, run: Run) -> str:
    """A lower bound of next to nothing says only that too much is open, so that is said instead."""
    upper = f"at most {show_size(estimate.high)}" if estimate.high else "no upper bound"
    if estimate.low < _LEAST_TELLING_SHARE * estimate.allocated:
        unsure = [name for name in _LOWER_THE_BOUND if not run.sheet[name].firm][:_MOST_UNSURE]
        if unsure:
            return f"{upper}; no useful lower bound, for want of {', '.join(unsure)}"
    return f"at least {show_size(estimate.low)}, {upper}"


def _bar(sizes: Sequence[int], capacity: int | None) -> str:
    """The parts end to end. The brackets are the device, so what does not fit stands outside them."""
    scale = _BAR / max(sum(sizes), capacity or 0)
    cells = ""
    for index in range(len(sizes)):
        cells = cells.ljust(round(sum(sizes[: index + 1]) * scale), _MARKS[index % len(_MARKS)])
    if capacity is None:
        return cells
    edge = round(capacity * scale)
    return f"[{cells[:edge].ljust(edge)}]{cells[edge:]}"


def _what_would_fit(estimate: MemoryEstimate) -> list[str]:
    lines = table([(show_size(remedy.device_bytes), remedy.change) for remedy in estimate.remedies])
    if estimate.verdict != "fits" and (gpus := estimate.gpus_that_fit):
        more = f" and {len(gpus) - _MOST_GPUS} more" if len(gpus) > _MOST_GPUS else ""
        lines += table([(f"as it is, on: {', '.join(gpus[:_MOST_GPUS])}{more}",)])
    return lines
