"""`test`, `[ ]`, `[[ ]]` and the patterns of `case`."""

import operator
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from preflight.launch.shell.state import ARGUMENT, LIKELY, MAYBE, NO, NOT_SET, UNLIKELY, YES
from preflight.launch.words import FURTHER_ARGUMENTS, UNKNOWN, Word

_NUMERIC: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_LONGEST_TEST = 200  # words
_JOINING = ((("||", "-o"), max), (("&&", "-a"), min))  # the loosest first


def test(words: Sequence[Word], *, patterns: bool) -> float:
    """How likely it is to hold. Tests of files are never settled, since the job may run elsewhere."""
    if len(words) > _LONGEST_TEST:
        return MAYBE
    texts = [word.text for word in words]
    for signs, combine in _JOINING:
        depth = 0
        for index, text in enumerate(texts):
            depth += {"(": 1, ")": -1}.get(text, 0)
            if text in signs and not depth and 0 < index < len(words) - 1:
                return combine(test(words[:index], patterns=patterns), test(words[index + 1 :], patterns=patterns))
    match texts:
        case ["!", _, *_]:
            return YES - test(words[1:], patterns=patterns)
        case ["(", *_, ")"]:
            return test(words[1:-1], patterns=patterns)
        case []:
            return NO
        case [_] | ["-n", _]:
            return _holds_text(words[-1])
        case ["-z", _]:
            return YES - _holds_text(words[-1])
        case [_, "=" | "==" | "!=" as sign, _]:
            chance = matches(words[0], words[2], patterns=patterns)
            return YES - chance if sign == "!=" else chance
        case [left, sign, right] if sign in _NUMERIC and all(re.fullmatch(r"-?\d{1,18}", n) for n in (left, right)):
            return _chance(_NUMERIC[sign](int(left), int(right)), words)
    return MAYBE


def matches(word: Word, pattern: Word, *, patterns: bool = True) -> float:
    if patterns and pattern.text == "*":
        return YES
    if word.known and pattern.known:
        return _chance(fnmatchcase(word.text, pattern.text) if patterns else word.text == pattern.text, (word, pattern))
    if pattern.known and word.text == UNKNOWN and word.doubt == NOT_SET:
        return UNLIKELY if pattern.text else LIKELY
    return MAYBE


def is_not_zero(number: Word) -> float:
    return _chance(number.text != "0", (number,)) if number.known else MAYBE


def _holds_text(word: Word) -> float:
    if word.text == UNKNOWN and word.doubt in (NOT_SET, ARGUMENT, FURTHER_ARGUMENTS):
        return UNLIKELY
    return MAYBE if set(word.text) == {UNKNOWN} else _chance(bool(word.text), (word,))


def _chance(holds: bool, words: Sequence[Word]) -> float:
    if any(word.doubt for word in words):
        return LIKELY if holds else UNLIKELY
    return YES if holds else NO
