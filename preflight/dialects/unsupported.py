"""Frameworks that have no dialect. Their files look like others, but those others' defaults would be wrong."""

from preflight.core.document import Document

# A file is the framework's when it has one key of each group. The first match wins.
SIGNATURES: tuple[tuple[str, tuple[tuple[str, ...], ...]], ...] = ()


def framework_of(document: Document) -> str | None:
    matches = (name for name, groups in SIGNATURES if all(document.has(*group) for group in groups))
    return next(matches, None)
