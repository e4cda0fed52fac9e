"""A trainer's own Python file, which is parsed and never run."""

import ast
import warnings
from functools import lru_cache


@lru_cache(maxsize=1)  # one run's readers ask in turn
def syntax_tree(text: str) -> ast.Module | None:
    """None where it does not parse."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the file's own bad escapes are not ours to report
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
