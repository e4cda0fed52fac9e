"""Text that knows where each part of it was written, and which parts only running could tell."""

import shlex
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate

from preflight.core.records import dataclass, replace
from preflight.core.secrets import note_text
from preflight.core.span import Source, Span

# Stands in the text for a part that is unknown. It is a private-use character, so it parses as part of a word.
UNKNOWN = "\ue000"
FURTHER_ARGUMENTS = "the script passes on its own arguments"  # why `"$@"` is unknown


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    span: Span
    doubt: str = ""  # why the text is only likely, or why it is unknown

    def cut(self, start: int, end: int) -> "Piece":
        span = self.span
        if span.end - span.start == len(self.text):  # written as it reads, so a part of it has a place of its own
            span = Span(span.source, span.start + start, span.start + end)
        return Piece(self.text[start:end], span, self.doubt)


@dataclass(frozen=True, eq=False)
class Word:
    pieces: tuple[Piece, ...]
    span: Span  # where it stands in its command; its pieces may come from variables set elsewhere
    is_open: bool = False  # it may turn out to be any number of words, as `"$@"` or an unquoted `$EXTRA` may

    @staticmethod
    def of(text: str, span: Span, doubt: str = "") -> "Word":
        return Word((Piece(text, span, doubt),), span)

    @staticmethod
    def unknown(span: Span, reason: str = "", *, is_open: bool = False) -> "Word":
        return Word((Piece(UNKNOWN, span, reason),), span, is_open)

    @cached_property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(len(piece.text) for piece in self.pieces))

    @property
    def size(self) -> int:
        """What it costs to handle."""
        return len(self.pieces) + len(self.text) // 64

    @property
    def known(self) -> bool:
        return UNKNOWN not in self.text

    @property
    def shown(self) -> str:
        """The text, with what is unknown as it was written."""
        return "".join(piece.span.text if piece.text == UNKNOWN else piece.text for piece in self.pieces)

    @property
    def doubt(self) -> str:
        return next((piece.doubt for piece in self.pieces if piece.doubt), "")

    @property
    def place(self) -> Span:
        """Where to change the value: at the variable that gave all of it, or else in the command."""
        pieces = [piece for piece in self.pieces if piece.text]
        if len(pieces) != 1 or self.span.holds(pieces[0].span):
            return self.span
        return replace(pieces[0].span, via=self.span)

    def cut(self, start: int, end: int | None = None) -> "Word":
        end = len(self.text) if end is None else end
        pieces = []
        for index in range(bisect_right(self._ends, start), len(self.pieces)):
            piece = self.pieces[index]
            if (at := self._ends[index] - len(piece.text)) >= end:
                break
            pieces.append(piece.cut(max(0, start - at), min(len(piece.text), end - at)))
        is_written_here = len(pieces) == 1 and self.span.holds(pieces[0].span)
        return Word(tuple(pieces), pieces[0].span if is_written_here else self.span)

    def locate(self, start: int, end: int) -> Span:
        """Where a stretch of the text was written. One that draws on variables is placed at its first piece."""
        first, *rest = [piece.span for piece in self.cut(start, end).pieces] or [self.span]
        last = rest[-1] if rest else first
        return (
            Span(first.source, first.start, last.end)
            if self.span.holds(first) and self.span.holds(last) and first.start <= last.start
            else first
        )

    def doubted(self, doubt: str) -> "Word":
        pieces = self.pieces or (Piece("", self.span),)
        return Word(tuple(replace(piece, doubt=piece.doubt or doubt) for piece in pieces), self.span, self.is_open)


def joined(words: Sequence[Word], between: str = " ") -> Word:
    """One word of several, as `ssh` and `eval` make their command."""
    pieces: list[Piece] = []
    for index, word in enumerate(words):
        pieces += [Piece(between, word.span)] if index else []
        pieces += word.pieces
    return Word(tuple(pieces), words[0].span)


def command_line(argv: Iterable[str]) -> list[Word]:
    """The words of a command that a shell has already expanded."""
    argv = list(argv)
    source = Source("<command>", shlex.join(argv), is_file=False)
    note_text(source.text)
    words, start = [], 0
    for text in argv:
        end = start + len(shlex.quote(text))
        words.append(Word.of(text, Span(source, start, end)))
        start = end + 1
    return words
