"""From the words of a command as written to the words that it gets."""

import os
import re

from preflight.core.lazy import regex
from preflight.core.records import dataclass, replace
from preflight.core.span import Span
from preflight.launch.files import Folder
from preflight.launch.shell.arithmetic import Calculator, number
from preflight.launch.shell.parameters import expand_parameter
from preflight.launch.shell.state import State, Variable
from preflight.launch.shell.substitution import substitute
from preflight.launch.trace import Trace
from preflight.launch.words import UNKNOWN, Piece, Word, joined
from preflight.sources.shell import lexer
from preflight.sources.shell.lexer import Part, RawWord

_LONGEST_VALUE = 2**17  # Linux refuses a longer one, and a script can double a value on every line
_MOST_ITEMS = 1000
_BRACES = regex(r"\{(?:(-?\d{1,9})\.\.(-?\d{1,9})(?:\.\.-?(\d{1,9}))?|([^{},]*,[^{}]*))\}")


@dataclass(eq=False)
class Expander:
    text: Word  # the script, whose pieces know where they were written
    state: State
    trace: Trace
    script: str  # the outermost file, which is `$0`

    def place(self, stretch: Part | RawWord | lexer.Simple) -> Span:
        return self.text.locate(stretch.start, stretch.end)

    def whole(self, raw: RawWord) -> Word:
        """As on the right of `=`: not split."""
        pieces: list[Piece] = []
        for part in raw.parts:
            words = self._expanded(part)
            pieces += joined(words).pieces if words else ()
        word = Word(tuple(pieces), self.place(raw))
        return word if len(word.text) <= _LONGEST_VALUE else Word.unknown(word.span)

    def operand(self, start: int, end: int) -> Word:
        return self.whole(lexer.operand(self.text.text, start, end))

    def fields(self, raw: RawWord) -> list[Word]:
        """As in a command: unquoted values are split at spaces, and vanish when they are empty."""
        found = _Fields()
        for part in raw.parts:
            for index, word in enumerate(self._expanded(part)):
                if index:
                    found.end()
                found.add(word, is_split=part.kind != "text" and not part.quoted)
        found.end()
        place = self.place(raw)
        if len(found.words) == 1:
            word = replace(found.words[0], span=place)
            is_plain = all(part.kind == "text" and not part.quoted for part in raw.parts)
            return _braces(word, self.trace) if is_plain else [word]
        return found.words

    def calculate(self, expression: Word) -> Word:
        doubts = [expression.doubt]

        def read(name: str) -> int | None:
            variable = self.state.find(name, expression.span)
            if variable is None or len(variable.items) > 1:
                return None
            word = variable.items.get("0", Word((), expression.span))
            doubts.append(word.doubt)
            return number(word.text.strip() or "0")

        def write(name: str, value: int | None) -> None:
            self.state.assign(name, result(value))

        def result(value: int | None) -> Word:
            if value is None:
                return Word.unknown(expression.span)
            return Word.of(str(value), expression.span, next(filter(None, doubts), ""))

        return result(Calculator(read, write).evaluate(expression.text))

    def key(self, variable: Variable, subscript: Word) -> str | None:
        """The item that a subscript names."""
        word = subscript if variable.associative else self.calculate(subscript)
        if not word.known:
            return None
        from_end = not variable.associative and word.text.startswith("-")
        return str(len(variable.items) + int(word.text)) if from_end else word.text

    def script_path(self, place: Span, *, innermost: bool) -> Word:
        name = place.source.name if innermost and place.source.is_file else self.script
        return Word.of(os.path.abspath(name), place) if name else Word.unknown(place)

    def working_folder(self, folder: Folder, place: Span) -> Word:
        if folder.path is None:
            return Word.unknown(place)
        return Word.of(folder.path if folder.path.startswith("~") else os.path.abspath(folder.path), place)

    def _expanded(self, part: Part) -> list[Word]:
        if part.kind == "text":
            words = [self.text.cut(part.start, part.end)]
        elif part.kind == "parameter":
            words = expand_parameter(self, part)
        elif part.kind == "arithmetic":
            is_old = self.text.text.startswith("$[", part.start)
            inside = self.operand(part.start + 3 - is_old, part.end - 2 + is_old)
            words = [self.calculate(replace(inside, span=self.place(part)))]
        else:
            words = [substitute(self, part)]
        self.trace.spend(len(self.text.pieces) // 16 + sum(word.size for word in words))
        return words


class _Fields:
    def __init__(self) -> None:
        self.words: list[Word] = []
        self._pieces: list[Piece] = []
        self._is_open = False

    def add(self, word: Word, *, is_split: bool) -> None:
        if not is_split:
            self._pieces += word.pieces or (Piece("", word.span),)
            self._is_open |= word.is_open
            return
        for piece in word.pieces:
            self._is_open |= piece.text == UNKNOWN
            for match in re.finditer(r"(\s+)|\S+", piece.text):
                if match[1]:
                    self.end()
                else:
                    self._pieces.append(piece.cut(*match.span()))

    def end(self) -> None:
        if self._pieces:
            is_open = self._is_open and all(piece.text in ("", UNKNOWN) for piece in self._pieces)
            self.words.append(Word(tuple(self._pieces), self._pieces[0].span, is_open))
        self._pieces, self._is_open = [], False


def _braces(word: Word, trace: Trace) -> list[Word]:
    """`{0..3}` and `a{b,c}`."""
    if not (match := _BRACES.search(word.text)):
        return [word]
    items = match[4].split(",") if match[4] else counted(match[1], match[2], int(match[3] or 1) or 1)
    if items is None:
        return [Word.unknown(word.span, is_open=True)]
    before, after = word.text[: match.start()], word.text[match.end() :]
    if _BRACES.search(after):
        return [Word.unknown(word.span, is_open=True)]
    trace.spend(len(items) * (1 + (len(before) + len(after)) // 64))
    return [Word.of(before + item + after, word.span, word.doubt) for item in items]


def counted(first: str, last: str, step: int) -> list[str] | None:
    """None when there are too many."""
    sign = 1 if int(first) <= int(last) else -1
    numbers = range(int(first), int(last) + sign, sign * step)
    width = max(len(first), len(last)) if re.match(r"0\d", first) else 0
    return [f"{each:0{width}}" for each in numbers] if len(numbers) <= _MOST_ITEMS else None
