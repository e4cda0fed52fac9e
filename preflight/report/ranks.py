"""The ranks of a dry run side by side, for people."""

from preflight.core.ranks import AllReduce, Rank, Ranks, name_members, name_ranks
from preflight.core.units import show_size
from preflight.report.style import style
from preflight.report.table import table


def ranks_text(ranks: Ranks) -> str:
    """Ranks that are alike share a row, so that a large cluster stays readable."""
    alike: dict[tuple[str, ...], list[Rank]] = {}
    for member in ranks.members:
        alike.setdefault(_traits(member), []).append(member)
    rows = [(name_members(group), ", ".join([*traits, *_speeds(group)])) for traits, group in alike.items()]
    if ranks.missing:
        rows.append((name_ranks(ranks.missing), "never arrived"))
    if (reduced := ranks.all_reduce) and not reduced.fault:
        rows.append((f"all-reduce on {reduced.backend}", _timing(reduced)))
    if gain := ranks.speed_up:
        span = " to ".join(dict.fromkeys(f"{bound:.1f}x" for bound in (gain.low, gain.high)))
        parts = f"a step computes for {gain.compute_seconds:.3f} s and sends for {gain.sending_seconds:.3f} s"
        rows.append(("speed-up to expect", f"{span} over one rank: {parts}"))
    elif reduced and not reduced.fault:
        rows.append(("speed-up to expect", "unknown: it needs a step from each rank, and a run that is data-parallel"))
    heading = style(f"{len(ranks.members)} of {ranks.world_size} ranks met at {ranks.address}", bold=True)
    return "\n".join([heading, *table(rows)]) if rows else ""


def _traits(member: Rank) -> tuple[str, ...]:
    torch = member.packages.get("torch")
    ending = member.lost or (member.outcome != "completed" and (member.outcome or "").replace("-", " "))
    traits = (member.gpu or "no GPU", member.driver and f"driver {member.driver}", torch and f"torch {torch}", ending)
    return tuple(trait for trait in traits if trait)


def _speeds(group: list[Rank]) -> list[str]:
    steps = sorted(member.step_seconds for member in group if member.step_seconds)
    bounds = dict.fromkeys(f"{seconds:.3f}" for seconds in (*steps[:1], *steps[-1:]))
    return [f"{' to '.join(bounds)} s a step"] if steps else []


def _timing(reduced: AllReduce) -> str:
    rate = f"{show_size(reduced.bytes_per_second or 0)}/s"
    if not (reduced.gradient_bytes and reduced.seconds and reduced.timed_bytes):
        return rate
    is_partial = reduced.timed_bytes < 0.99 * reduced.gradient_bytes
    basis = f", going by {show_size(reduced.timed_bytes)}" if is_partial else ""
    return f"{show_size(reduced.gradient_bytes)} of gradients in {reduced.seconds:.3f} s ({rate}{basis})"
