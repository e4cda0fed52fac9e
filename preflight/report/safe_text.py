"""Text from a user's file, made fit to print."""

from preflight.core.lazy import regex
from preflight.core.secrets import hidden, without_secrets

__all__ = ["one_line", "printable", "printable_lines", "without_secrets"]

_CONTROL = regex("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line, with no credential and no control character. The length is kept, so columns still hold."""
    if (text := hidden(text)).isprintable():
        return text
    return _CONTROL.sub(lambda match: " " if match[0] in "\t\n" else "\N{REPLACEMENT CHARACTER}", text)


def one_line(text: str) -> str:
    """For output that a program reads by the line. A GitHub runner obeys `##[command]` wherever in a line it stands."""
    return printable(without_secrets(text)).replace("##[", "## [")


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
