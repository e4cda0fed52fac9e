"""`preflight estimate`, for people."""

from click import style

from preflight.core.memory import MemoryEstimate
from preflight.core.units import show_size
from preflight.engine.entry import Entry
from preflight.report.facts import fact_table
from preflight.report.safe_text import printable
from preflight.report.table import table

_BAR = 40
_VERDICTS = {
    "fits": ("fits", "green"),
    "tight": ("may not fit", "yellow"),
    "oom": ("does not fit", "red"),
    "unknown": ("no verdict", "cyan"),
}


def estimate_text(entry: Entry) -> str:
    fact = entry.run.estimate
    heading = printable(f"{entry.title}, target {entry.machine.label}: ")
    if not fact.known:
        return heading + printable(f"no estimate: it needs {fact.needs}" + (f" ({fact.reason})" if fact.reason else ""))
    estimate = fact.value
    words, colour = _VERDICTS[estimate.verdict]
    wanting = f", for want of {estimate.needs}" if estimate.verdict == "unknown" else ""
    sections = {
        "Peak memory of one device": _sizes(estimate),
        "What would fit": table([(show_size(remedy.device_bytes), remedy.change) for remedy in estimate.remedies]),
        "Inputs": fact_table(estimate.inputs),
        "Not known": table([(text,) for text in estimate.assumptions]),
    }
    lines = [heading + style(words, fg=colour, bold=True) + wanting]
    for title, body in sections.items():
        lines += ["", style(title, bold=True), *body] if body else []
    return "\n".join(lines)


def _sizes(estimate: MemoryEstimate) -> list[str]:
    room = estimate.capacity
    scale = _BAR / max(estimate.device, room.free if room else 0)
    rows = [(name, size, "#" * round(size * scale)) for name, size in estimate.parts.items() if size]
    upper = f"at most {show_size(estimate.high)}" if estimate.high else "no upper bound"
    rows.append(("total", estimate.device, f"at least {show_size(estimate.low)}, {upper}"))
    if room:
        others = f", beside {show_size(room.held_by_others)} that others hold" if room.held_by_others else ""
        rows.append(("free", room.free, f"{room.name}{others}"))
    return table([(name, f"{show_size(size):>10}", remark) for name, size, remark in rows])
