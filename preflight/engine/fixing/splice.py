"""A change to a stretch of text, and the ways of looking at lines that every format needs."""

import re
from collections.abc import Iterable

from preflight.core.records import dataclass
from preflight.core.span import Source, Span


class NotFixableError(Exception):
    """There is no edit that is sure to do what the rule means."""


@dataclass(frozen=True)
class Splice:
    start: int
    end: int
    text: str

    def touches(self, other: "Splice") -> bool:
        """Two insertions at one place touch too, since each may be making the same section."""
        return self.start <= other.end and other.start <= self.end


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """Insertions at one place keep their order."""
    parts, done = [], 0
    for splice in sorted(splices, key=lambda each: (each.start, each.end)):
        parts += [text[done : splice.start], splice.text]
        done = max(done, splice.end)
    return "".join([*parts, text[done:]])


def newline(source: Source) -> str:
    match = re.search(r"\r\n?|\n", source.text)
    return match[0] if match else "\n"


def before(span: Span) -> str:
    """What stands ahead of it on its first line."""
    return span.source.text[span.source.line_start(span.line) : span.start]


def after(span: Span) -> str:
    """What follows it on its last line."""
    line, column = span.source.position(span.end)
    return span.source.line(line)[column - 1 :]


def indent(span: Span) -> str:
    line = span.source.line(span.line)
    return line[: len(line) - len(line.lstrip())]


def lines_below(span: Span, lines: Iterable[str]) -> Splice:
    """New lines under the span's last, whose comment stays with it."""
    end = span.end + len(after(span))
    return Splice(end, end, "".join(newline(span.source) + line for line in lines))


def lines_at_end(source: Source, lines: Iterable[str]) -> Splice:
    end = len(source.text)
    if source.text[-1:] not in "\r\n":
        return lines_below(Span(source, end, end), lines)
    return Splice(end, end, "".join(line + newline(source) for line in lines))


def has_own_lines(span: Span) -> bool:
    return not before(span).strip() and bool(re.fullmatch(r"\s*((#|//).*)?", after(span)))


def without_lines(span: Span) -> Splice:
    """Takes out a span that has its lines to itself. A comment after it is kept."""
    rest = after(span)
    if rest.strip():
        return Splice(span.start, span.end + len(rest) - len(rest.lstrip()), "")
    end = span.end + len(rest)
    ending = 2 if span.source.text.startswith("\r\n", end) else 1
    return Splice(span.source.line_start(span.line), min(end + ending, len(span.source.text)), "")
