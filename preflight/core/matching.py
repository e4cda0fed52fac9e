"""Patterns against the names of keys. The same names recur from file to file, so each pair is tried once."""

import re
from collections.abc import Set
from functools import cache

from preflight.core.lazy import regex

_MOST_REMEMBERED = 5000  # names, for each pattern


def matching(pattern: str, names: Set[str], *, anywhere: bool = False) -> set[str]:
    """The names that match in full or, with `anywhere`, in part."""
    compiled, tried, found = _memory(pattern, anywhere)
    if new := names - tried:
        new_found = filter(compiled.search if anywhere else compiled.fullmatch, new)
        if len(tried) + len(new) > _MOST_REMEMBERED:
            return found.intersection(names).union(new_found)
        found.update(new_found)
        tried.update(new)
    return found.intersection(names)


@cache
def _memory(pattern: str, anywhere: bool) -> tuple[re.Pattern[str], set[str], set[str]]:
    return regex(pattern), set(), set()
