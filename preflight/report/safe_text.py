"""Text from a user's file, made fit to print."""

import re

from preflight.core.lazy import regex

_CONTROL = regex("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECRET_NAME = r"(?:token|secret|passw(?:or)?d|(?:api|access|private)[-_]?key|_key|credentials?)"
_SECRETS = (
    re.compile(rf"""(?i){_SECRET_NAME}["']?[ \t]*[=:][ \t]*["']?([^\s"',}}]+)"""),
    re.compile(rf"""(?i)(?:--[\w-]{{0,40}}|_){_SECRET_NAME}[ \t]+["']?([^\s"'=:-][^\s"']*)"""),
    re.compile(r"\b((?:hf_|ghp_|github_pat_|sk-|AKIA)[A-Za-z0-9_-]{16,})"),
    re.compile(r"://[^\s/:@]{0,200}:([^\s/@]{1,200})@"),
)


def printable(text: str) -> str:
    """No control character reaches the terminal. The length is kept, so columns still hold."""
    return _CONTROL.sub(lambda match: " " if match[0] == "\t" else "\N{REPLACEMENT CHARACTER}", text)


def without_secrets(line: str) -> str:
    """A line of source with what looks like a credential starred out, at the same length."""
    for pattern in _SECRETS:
        for match in pattern.finditer(line):
            line = line[: match.start(1)] + "*" * len(match[1]) + line[match.end(1) :]
    return line


def one_line(text: str) -> str:
    """For output that a program reads by the line. A GitHub runner obeys `##[command]` wherever in a line it stands."""
    return printable(without_secrets(text).replace("\n", " ")).replace("##[", "## [")
