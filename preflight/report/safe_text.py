"""Text from a user's file, made fit to print."""

from preflight.core.lazy import regex
from preflight.core.secrets import hidden, without_secrets

__all__ = ["inert_json", "one_line", "printable", "printable_lines", "without_secrets"]

_CONTROL = regex("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A CI runner obeys `##[name]` anywhere in a line, and `::name::` at its start, where wrapping may put any word.
_RUNNER_COMMAND = regex(r"(?i)(?<=#)#(?=(?:vso)?\[[a-z]{3})|(?<=:)(?<!\S:):(?=[a-z]{3})")


def printable(text: str) -> str:
    """One line, with no credential, control character or CI command. The length is kept, so columns still hold."""
    if not (text := hidden(text)).isprintable():
        text = _CONTROL.sub(lambda match: " " if match[0] in "\t\n" else "\N{REPLACEMENT CHARACTER}", text)
    return _RUNNER_COMMAND.sub("\N{REPLACEMENT CHARACTER}", text) if "##" in text or "::" in text else text


def one_line(text: str) -> str:
    """For output that a program reads by the line. A GitHub runner obeys `##[command]` wherever in a line it stands."""
    return printable(without_secrets(text).replace("##[", "## ["))


def inert_json(text: str) -> str:
    """The same value, which may go to a runner's log."""
    return text.replace("##[", "#\\u0023[")


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
