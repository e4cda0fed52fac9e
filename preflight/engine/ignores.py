"""`# preflight: ignore[rule] reason`, on or above a line that a finding points at."""

from collections.abc import Iterator

from preflight.core.lazy import regex
from preflight.core.rule import Rule
from preflight.core.span import Source, Span

_COMMENT = regex(r"(?:#|//)\s*preflight:\s*ignore\[([^\]]*)\]")


def is_ignored(rule: Rule, span: Span) -> bool:
    if "preflight:" not in span.source.text:
        return False
    named = {name.strip() for line in _lines(span) for match in _COMMENT.finditer(line) for name in match[1].split(",")}
    return rule.name in named or rule.family in named


def names_in(source: Source) -> Iterator[tuple[str, Span]]:
    """Each name in the file's comments, with the comment's place."""
    for match in _COMMENT.finditer(source.text):
        if "\n" not in match[0]:
            yield from ((name, Span(source, *match.span())) for name in map(str.strip, match[1].split(",")) if name)


def _lines(span: Span) -> Iterator[str]:
    """The span's line, those of its command if it is continued, and the comment lines right above them.

    A comment after another key's value is that key's.
    """
    source, first, last = span.source, span.line, span.line
    while first > 1 and source.line(first - 1).endswith("\\"):
        first -= 1
    final_line = source.position(len(source.text))[0]
    while last < final_line and source.line(last).endswith("\\"):  # only the command's last line can take a comment
        last += 1
    yield from map(source.line, range(first, last + 1))
    for number in range(first - 1, 0, -1):
        line = source.line(number)
        if not line.lstrip().startswith(("#", "//")):
            return
        yield line
