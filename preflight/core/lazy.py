"""Patterns that are compiled when they are first used, since a check uses only a few of them."""

import re
from typing import TYPE_CHECKING, Any

__all__ = ["regex"]


class _Regex:
    def __init__(self, text: str, flags: int = 0) -> None:
        self.pattern, self._flags = text, flags

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, found := getattr(re.compile(self.pattern, self._flags), name))
        return found


if TYPE_CHECKING:
    from re import compile as regex
else:
    regex = _Regex
