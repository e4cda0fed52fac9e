"""Patterns that are compiled when they are first used, since a check uses only a few of them."""

import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

__all__ = ["regex"]


_PLAIN = re.compile(r"(?:[\w|()?-]|\\\.)*")  # only words, alternatives and optional parts
_WORD = re.compile(r"([^\W_]+)(\??)")
_MOST_SPARED = 64  # by then, compiling would have been cheaper


class _Regex:
    def __init__(self, text: str, flags: int = 0) -> None:
        self.pattern, self._flags, self._spared = text, flags, 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, found := getattr(re.compile(self.pattern, self._flags), name))
        return found

    def fullmatch(self, text: str, *bounds: int) -> Any:
        """Most patterns for the name of a key meet no name that starts and ends with a word of theirs."""
        bare = text.strip("_.-") if self._words and not bounds and self._spared < _MOST_SPARED else ""
        if bare and not (bare.startswith(self._words) and bare.endswith(self._words)):
            self._spared += 1
            return None
        return self.__getattr__("fullmatch")(text, *bounds)

    @cached_property
    def _words(self) -> tuple[str, ...]:
        """Empty for a pattern that can match other text than its own."""
        if self._flags or "(?" in self.pattern or not _PLAIN.fullmatch(self.pattern):
            return ()
        found = _WORD.findall(self.pattern)
        return (*(word for word, _ in found), *(word[:-1] for word, optional in found if optional and word[:-1]))


if TYPE_CHECKING:
    from re import compile as regex
else:
    regex = _Regex
