"""Patterns against the names of keys. The same names recur from file to file, so each pair is tried once."""

import re
from collections.abc import Callable, Set
from functools import cache

_MOST_REMEMBERED = 5000  # names, for each pattern


def matching(pattern: str, names: Set[str], *, anywhere: bool = False) -> set[str]:
    """The names that match in full or, with `anywhere`, in part."""
    test, tried, found = _memory(pattern, anywhere)
    if new := names - tried:
        if len(tried) + len(new) > _MOST_REMEMBERED:
            return found.intersection(names).union(filter(test, new))
        found.update(filter(test, new))
        tried.update(new)
    return found.intersection(names)


@cache
def _memory(pattern: str, anywhere: bool) -> tuple[Callable[[str], object], set[str], set[str]]:
    compiled = re.compile(pattern)
    return compiled.search if anywhere else compiled.fullmatch, set(), set()
