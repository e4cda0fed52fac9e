"""Which runs of one file go on at the same time."""

from collections.abc import Iterator, Sequence

from preflight.engine.entry import Entry


def overlapping(entry: Entry, entries: Sequence[Entry]) -> list[Entry]:
    return [other for other in entries if _starts_during(entry, other) or _starts_during(other, entry)]


def crowds(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """The largest groups that are all running at once on one machine."""
    groups: list[list[Entry]] = []
    for at, entry in enumerate(entries):
        group = [entry]
        for earlier in reversed(entries[:at]):
            if (
                _host(earlier) is not None
                and _host(earlier) == _host(entry)
                and all(_starts_during(each, earlier) for each in group)
            ):
                group.insert(0, earlier)
        groups = [*(other for other in groups if not set(other) <= set(group)), group]
    return (group for group in groups if len(group) > 1)


def _starts_during(later: Entry, earlier: Entry) -> bool:
    context = later.job.context
    return context is not None and earlier.job.launch in context.alongside


def _host(entry: Entry) -> str | None:
    return entry.job.context.host if entry.job.context else None
