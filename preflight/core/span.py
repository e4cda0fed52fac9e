"""Places in text."""

import re
from bisect import bisect_right
from functools import cached_property

from preflight.core.records import dataclass, field


@dataclass(frozen=True, eq=False)
class Source:
    """A file's text as it was read, or a command line."""

    name: str
    text: str = field(repr=False)
    is_file: bool = True

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of a character, both from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def line_start(self, number: int) -> int:
        return self._line_starts[number - 1]

    def line(self, number: int) -> str:
        starts = self._line_starts
        end = starts[number] if number < len(starts) else len(self.text)
        return self.text[starts[number - 1] : end].rstrip("\r\n")

    def point(self, offset: int) -> "Span":
        """One character. A parser that ran off the end is pointed at the last character that shows."""
        start = max(0, min(offset, len(self.text.rstrip()) - 1))
        return Span(self, start, min(start + 1, len(self.text)))


@dataclass(frozen=True, slots=True)
class Span:
    source: Source
    start: int
    end: int
    via: "Span | None" = field(default=None, compare=False)  # for a variable's value, where the variable is used

    def holds(self, other: "Span") -> bool:
        return self.source is other.source and self.start <= other.start and other.end <= self.end

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def column(self) -> int:
        return self.source.position(self.start)[1]

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"
