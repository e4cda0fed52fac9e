"""`# preflight: ignore[rule] reason`, on or above a line that a finding points at."""

import re
from collections.abc import Iterator

from preflight.core.rule import Rule
from preflight.core.span import Span

_COMMENT = re.compile(r"(?:#|//)\s*preflight:\s*ignore\[([^\]]*)\]")


def is_ignored(rule: Rule, span: Span) -> bool:
    named = {name.strip() for line in _lines(span) for match in _COMMENT.finditer(line) for name in match[1].split(",")}
    return rule.name in named or rule.family in named


def _lines(span: Span) -> Iterator[str]:
    """The span's line and the comment lines right above it. A comment after another key's value is that key's."""
    yield span.source.line(span.line)
    for number in range(span.line - 1, 0, -1):
        line = span.source.line(number)
        if not line.lstrip().startswith(("#", "//")):
            return
        yield line
