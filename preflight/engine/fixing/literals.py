"""A value as each format writes it, in the manner of the text that it replaces."""

import json
import math
import re

from preflight.core.lazy import regex
from preflight.core.span import Source
from preflight.engine.fixing.splice import NotFixableError
from preflight.sources.load import parse

_PAIRS = [("true", "false"), ("True", "False"), ("TRUE", "FALSE"), ("yes", "no"), ("on", "off")]
_SHELL_WORD = regex(r"[\w.,:/+=@%-]+", re.ASCII)


def is_truth(text: str) -> bool:
    return any(text in pair for pair in _PAIRS)


def quote_of(text: str) -> str:
    return text[0] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else ""


def in_config(value: object, format: str, old: str = "") -> str:
    if isinstance(value, bool):
        return _truth(value, old if format == "yaml" else "", _PAIRS[0])
    if isinstance(value, int | float):
        return _number(value)
    if isinstance(value, str):
        return _string(value, format, quote_of(old))
    if isinstance(value, list | tuple):
        return f"[{', '.join(in_config(item, format) for item in value)}]"
    if value is None and format != "toml":
        return "null"
    raise NotFixableError


def in_shell(value: object, old: str = "", *, is_variable: bool) -> str:
    """Only what needs no quotes, since the place may be inside any number of them."""
    quote = quote_of(old)
    if isinstance(value, bool):
        old = old.strip(quote)
        text = _truth(value, old, ("1", "0") if is_variable or old in ("0", "1") else _PAIRS[1])
    elif isinstance(value, int | float):
        text = _number(value)
    elif isinstance(value, str) and _SHELL_WORD.fullmatch(value):
        text = value
    else:
        raise NotFixableError
    return quote + text + quote


def _truth(value: bool, old: str, usual: tuple[str, str]) -> str:
    return next((pair for pair in _PAIRS if old in pair), usual)[not value]


def _number(value: float) -> str:
    """With the dot that PyYAML needs before an exponent."""
    if not math.isfinite(value):
        raise NotFixableError
    digits, _, exponent = repr(value).partition("e")
    return f"{digits if '.' in digits else digits + '.0'}e{int(exponent):+}" if exponent else digits


def _string(value: str, format: str, quote: str) -> str:
    if quote == "'" and "'" not in value and value.isprintable():
        return f"'{value}'"
    is_word = re.fullmatch(r"[A-Za-z_./][\w./-]*", value)
    if format == "yaml" and not quote and is_word and parse(Source("", value), format).root.value == value:
        return value
    return json.dumps(value, ensure_ascii=False)
