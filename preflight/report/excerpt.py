"""Source lines with carets under them."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from preflight.core.secrets import without_env_secrets
from preflight.core.span import Source, Span
from preflight.engine.result import Place
from preflight.report.safe_text import printable, without_secrets
from preflight.report.style import style
from preflight.sources.load import format_of

_WIDEST = 110


def excerpt(places: Sequence[Place], colour: str, gutter: int) -> list[str]:
    """The first place gets carets, and the others dashes. Only those lines are shown: a neighbour may hold a secret."""
    spans = [(place.span, place.label) for place in places if place.span]
    bar = style(" " * gutter + " |", fg="blue")
    lines = []
    for number, source in enumerate(dict.fromkeys(span.source for span, _ in spans)):
        here = [(span, label) for span, label in spans if span.source is source]
        heading = printable(str(here[0][0]) if source.is_file else "the command")
        lines += [f"{' ' * gutter}{style(':::' if number else '-->', fg='blue')} {heading}", bar]
        for span, label in sorted(here, key=lambda pair: pair[0].start):
            text, indent, width = _window(span)
            marks = style("^" * width, fg=colour, bold=True) if span is spans[0][0] else style("-" * width, fg="blue")
            lines.append(f"{style(f'{span.line:>{gutter}} |', fg='blue')} {text}")
            lines.append(f"{bar} {' ' * indent}{marks} {label}".rstrip())
    return lines


def _window(span: Span) -> tuple[str, int, int]:
    """The line, cut to the part around the span, with the span's offset and width on the screen."""
    line = _safe_line(span.source, span.line)
    start = span.column - 1
    if start > _WIDEST - 30:
        line, start = "..." + line[start - 40 :], 43
    if len(line) > _WIDEST:
        line = line[:_WIDEST] + "..."
    return line, _columns(line[:start]), max(1, _columns(line[start : start + span.end - span.start]))


@lru_cache(maxsize=4)  # a minified file is one line, which every finding shows
def _safe_line(source: Source, number: int) -> str:
    hide = without_env_secrets if format_of(source.name) == "env" else without_secrets
    return printable(hide(source.line(number)))


def _columns(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
