"""For the readers that step through text."""

import re


def past(pattern: re.Pattern[str], text: str, at: int) -> int:
    """The offset after what the pattern matches there, which may be nothing."""
    match = pattern.match(text, at)
    return max(at, match.end()) if match else at
