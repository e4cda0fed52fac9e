"""The expressions of `$((...))`."""

import operator
import re
from collections.abc import Callable

from preflight.core.lazy import regex

_TOKEN = regex(r"\w+(?:#\w+)?|\+\+|--|\*\*|&&|\|\||<<|>>|[-+*/%<>=!]=|\S")


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


# Each binds tighter than those before it.
_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda left, right: left << right % 64, ">>": lambda left, right: left >> right % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _quotient, "%": lambda left, right: left - right * _quotient(left, right)},
    {"**": lambda left, right: int(pow(left, right, 2**64)) if right >= 0 else 1 // 0},
)
_BINARY = {sign: (level, apply) for level, signs in enumerate(_LEVELS) for sign, apply in signs.items()}
_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "+": operator.pos, "!": operator.not_, "~": operator.inv}
_ASSIGNING = ("=", "+=", "-=", "*=", "/=", "%=")


class Calculator:
    """None is a number that only running could tell, or the result of an expression that bash would refuse."""

    def __init__(self, read: Callable[[str], int | None], write: Callable[[str, int | None], None]) -> None:
        self._read, self._write = read, write
        self._tokens: list[str] = []

    def evaluate(self, text: str) -> int | None:
        self._tokens = _TOKEN.findall(text)[::-1]
        value = self._assignment() if self._tokens else 0
        while self._take(","):
            value = self._assignment()
        return None if self._tokens else value

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else ""

    def _assignment(self) -> int | None:
        if len(self._tokens) > 1 and self._tokens[-1].isidentifier() and self._tokens[-2] in _ASSIGNING:
            name, sign = self._tokens.pop(), self._tokens.pop()
            value = self._assignment()
            value = value if sign == "=" else _apply(sign[0], self._read(name), value)
            self._write(name, value)
            return value
        condition = self._binary(0)
        if not self._take("?"):
            return condition
        chosen = self._assignment()
        other = self._assignment() if self._take(":") else None
        return None if condition is None else chosen if condition else other

    def _binary(self, least: int) -> int | None:
        left = self._operand()
        while self._tokens and (level := _BINARY.get(self._tokens[-1], (-1,))[0]) >= least:
            sign = self._tokens.pop()
            left = _apply(sign, left, self._binary(level if sign == "**" else level + 1))
        return left

    def _operand(self) -> int | None:
        if sign := self._take(*_UNARY):
            value = self._operand()
            return None if value is None else int(_UNARY[sign](value))
        if self._take("("):
            value = self._assignment()
            return value if self._take(")") else None
        before = self._take("++", "--")
        token = self._tokens.pop() if self._tokens else ""
        if not token.isidentifier():
            return number(token)
        value = self._read(token)
        if step := before or self._take("++", "--"):
            self._write(token, stepped := _apply(step[0], value, 1))
            return stepped if before else value
        return value


def number(text: str) -> int | None:
    """As bash reads one: 010 is eight."""
    base, _, digits = text.rpartition("#")
    try:
        return _wrapped(int(digits, int(base) if base else 8 if re.fullmatch(r"0\d+", digits) else 0))
    except ValueError:
        return None


def _apply(sign: str, left: int | None, right: int | None) -> int | None:
    try:
        return None if left is None or right is None else _wrapped(_BINARY[sign][1](left, right))
    except ZeroDivisionError:
        return None


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63
