"""Colours for a terminal, as click writes them. A plain check does not import click."""

from preflight.core.lazy import regex

_CODES = {"red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
_STYLE = regex(r"\033\[\d+m")


def style(text: str, *, fg: str | None = None, bold: bool = False) -> str:
    codes = [*([_CODES[fg]] if fg else []), *([1] if bold else [])]
    return "".join(f"\033[{code}m" for code in codes) + f"{text}\033[0m"


def unstyle(text: str) -> str:
    return _STYLE.sub("", text) if "\033" in text else text
