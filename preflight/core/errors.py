"""The one error that reaches users."""

from collections.abc import Iterable

from preflight.core.secrets import hidden


class PreflightError(Exception):
    """preflight could not do its job. The message names the file, the place and the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(hidden(message))


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing when no choice is close."""
    close = closest(word, choices, 0.6)
    return f" (did you mean `{close}`?)" if close else ""


def closest(word: str, choices: Iterable[str], least_likeness: float) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, list(choices), n=1, cutoff=least_likeness)), None)
