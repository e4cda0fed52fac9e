"""Patterns against the names of keys.

A check tries hundreds, and most spell out a few names. Those are looked up, since compiling a pattern costs several
times as much as spelling it out. The others are compiled once a name holds one of their words.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

_GAP = "\0"  # in a spelling, stands for what only the compiled pattern can judge
_MOST_SPELLINGS = 600
_MOST_CLUES_TRIED = 20_000  # by then, compiling would have been cheaper
_TOKEN = re.compile(r"[\w-]+(?![?*+{])|\((?:\?<?[:=!]?)?|\\.|\[(?:\\.|[^\]])*\]|\{[\d,]*\}|.")
# Flags, named groups, characters by number and a `]` that opens a class change how the tokens after them read.
_NOT_SPELT = frozenset(("(?", "[]", "[^]", *(f"\\{letter}" for letter in "xuUN0123456789")))


class NamePattern:
    """A regular expression."""

    def __init__(self, text: str) -> None:
        tokens = _TOKEN.findall(text)
        spellings = _spelt_out(iter(tokens)) if _NOT_SPELT.isdisjoint(tokens) else [_GAP]
        self.text = text
        unspelt = {each for each in spellings if _GAP in each} if _GAP in "".join(spellings) else set()
        self.names = frozenset(spellings).difference(unspelt)
        # Any other name that matches holds one of these.
        self.clues = tuple({max(each.split(_GAP), key=len) for each in unspelt})
        self._clues_tried = 0
        self._compiled: re.Pattern[str] | None = None

    @cached_property
    def last_parts(self) -> frozenset[str]:
        return frozenset(name.rpartition(".")[2] for name in self.names)

    @property
    def compiled(self) -> re.Pattern[str]:
        self._compiled = self._compiled or re.compile(self.text)
        return self._compiled

    def matches(self, name: str, start: int = 0) -> bool:
        """In full, from `start` on."""
        if name[start:] in self.names:
            return True
        may_match = self.clues and (self._compiled or self._may_match(name))
        return bool(may_match and self.compiled.fullmatch(name, start))

    def _may_match(self, name: str) -> bool:
        self._clues_tried += len(self.clues)
        return self._clues_tried > _MOST_CLUES_TRIED or any(map(name.__contains__, self.clues))

    def ends(self, key: str) -> bool:
        """Whether it matches the last parts of a dotted key. `^` holds it to the whole key."""
        return any(self.matches(key, start) for start in part_starts(key))


@cache
def name_pattern(text: str) -> NamePattern:
    return NamePattern(text)


def part_starts(key: str) -> Iterator[int]:
    """Where each part of a dotted key starts."""
    start = 0
    yield start
    while start := key.find(".", start) + 1:
        yield start


class Names:
    """The names in one file, and those of them that a pattern finds."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = frozenset(names)
        self._text = "\n".join(self._names)

    def matching(self, text: str) -> frozenset[str]:
        pattern = name_pattern(text)
        found = pattern.names & self._names
        return found.union(filter(pattern.matches, self._with(pattern.clues))) if pattern.clues else found

    def ending(self, text: str) -> set[str]:
        pattern = name_pattern(text)
        present = pattern.last_parts & self._last_parts
        spelt = [name for name in self._names if name.rpartition(".")[2] in present] if present else ()
        return set(filter(pattern.ends, (*spelt, *self._with(pattern.clues))))

    @cached_property
    def _last_parts(self) -> set[str]:
        return {name.rpartition(".")[2] for name in self._names}

    def holding(self, text: str) -> set[str]:
        """Those that it matches in part."""
        pattern = name_pattern(text)
        unspelt = (name for name in self._with(pattern.clues) if pattern.compiled.search(name))
        return {*self._with(pattern.names), *unspelt}

    def _with(self, words: Iterable[str]) -> Iterable[str]:
        present = list(filter(self._text.__contains__, words))
        return {name for word in present for name in self._names if word in name} if present else ()


def _spelt_out(tokens: Iterator[str]) -> list[str]:
    """All that the tokens match, up to the end of their group."""
    done: list[str] = []
    starts, last = [""], [""]  # the last item is held back, since a `?` or a `*` may follow
    for token in tokens:
        if token == "?":
            last = last if last == [_GAP] else ["", *last]
        elif token[0] in "*+{":
            last = [_GAP]
        else:
            starts = _joined(starts, last)
            if token == ")":
                return done + starts
            if token == "|":
                done, starts, last = done + starts, [""], [""]
            else:
                last = _item(token, tokens)
    return done + _joined(starts, last)


def _joined(starts: list[str], ends: list[str]) -> list[str]:
    if starts == [""]:
        return ends
    ends = ends if len(starts) * len(ends) <= _MOST_SPELLINGS else [_GAP]
    return [start + end for start in starts for end in ends]


def _item(token: str, rest: Iterator[str]) -> list[str]:
    if token[0] not in "([\\.^$":
        return [token]
    if token[0] == "(":
        inner = _spelt_out(rest)
        return inner if token in ("(", "(?:") else [_GAP]
    if token[0] == "[":
        return list(token[1:-1]) if set(token[1:-1]).isdisjoint("^-\\") else [_GAP]
    if token[0] == "\\":
        return [_GAP if token[1].isalnum() else token[1]]
    return [_GAP]
