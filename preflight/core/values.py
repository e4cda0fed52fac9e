"""Parsers from what a file or `--set` holds to a fact's value. Each raises ValueError with what it expected."""

import math
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

T = TypeVar("T")
Parser = Callable[[object], T]

# Above any real count, and low enough that products of counts stay within a float.
_LARGEST = 1e18
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def number(raw: object) -> float:
    """Text is accepted because PyYAML leaves 3e-4 as text, and a flag is always text."""
    try:
        value = float(raw) if isinstance(raw, int | float | str) and not isinstance(raw, bool) else math.nan
    except (ValueError, OverflowError):
        value = math.nan
    if not 0 <= value <= _LARGEST:
        raise ValueError("expected a number, 0 or more")
    return value


def signed(raw: object) -> float:
    """For a value whose sign is a rule's to judge."""
    is_negative = isinstance(raw, int | float | str) and str(raw).startswith("-")
    try:
        return -number(str(raw)[1:]) if is_negative else number(raw)
    except ValueError:
        raise ValueError("expected a number") from None


def _beta(index: int) -> Parser[float]:
    """One of Adam's betas, from its own key or from the pair, which a flag gives as text."""

    def parse(raw: object) -> float:
        pair = re.split(r"[,\s]+", raw.strip("[]() ")) if isinstance(raw, str) else raw
        return signed(pair[index] if isinstance(pair, list | tuple) and len(pair) > 1 else raw)

    return parse


first_beta, second_beta = _beta(0), _beta(1)


def _whole_from(least: int) -> Parser[int]:
    def parse(raw: object) -> int:
        try:
            if (value := number(raw)) >= least and value.is_integer():
                return int(value)
        except ValueError:
            pass
        raise ValueError(f"expected a whole number, {least} or more")

    return parse


whole = _whole_from(0)
count = _whole_from(1)


def fraction(raw: object) -> float:
    if (value := number(raw)) > 1:
        raise ValueError("expected a number from 0 to 1")
    return value


def duration(raw: object) -> int:
    """Seconds, from a number of them, `DD:HH:MM:SS`, or the arguments of a timedelta."""
    if isinstance(raw, dict) and raw.keys() <= _SECONDS.keys():
        return count(round(sum(number(amount) * _SECONDS[unit] for unit, amount in raw.items())))
    if len(parts := str(raw).split(":")) == len(_SECONDS):
        return duration(dict(zip(_SECONDS, parts, strict=True)))
    return count(round(number(raw)))


def duration_in(unit: str) -> Parser[int]:
    return lambda raw: duration({unit: raw})


def flag(raw: object) -> bool:
    try:
        return _TRUTH[str(raw).strip().lower()]
    except KeyError:
        raise ValueError("expected true or false") from None


def text(raw: object) -> str:
    if not isinstance(raw, str) or not raw.strip():
        raise ValueError("expected text")
    return raw


def names(raw: object) -> tuple[str, ...]:
    parts = re.split(r"[,\s]+", raw.strip()) if isinstance(raw, str) else raw
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
        raise ValueError("expected a list of names")
    return tuple(parts)


def optional(parse: Parser[T]) -> Parser[T | None]:
    return lambda raw: None if raw is None or str(raw).lower() in ("none", "null") else parse(raw)


def choice(spellings: Mapping[str, str]) -> Parser[str]:
    """`spellings` maps each value to a pattern of the ways it is written. The first that matches wins."""

    def parse(raw: object) -> str:
        written = str(raw).strip().lower()
        for value, pattern in spellings.items():
            if written == value or re.fullmatch(pattern, written):
                return value
        raise ValueError(f"expected one of {', '.join(spellings)}")

    return parse


def one_of(*values: str) -> Parser[str]:
    return choice({value: re.escape(value) for value in values})


dtype = choice(
    {
        "bf16": r"(torch\.|amp_)?(bf16|bfloat16)([-_](mixed|true))?|(pure|mixed)[-_](bf16|bfloat16)",
        "fp16": r"(torch\.|amp_)?(fp16|float16|half|16)([-_](mixed|true))?|(pure|mixed)[-_](fp16|float16)",
        "fp32": r"(torch\.)?(fp32|float32|float|tf32|32)(-true)?",
    }
)

UNPROBED_DEVICES = ("npu", "xpu", "hpu", "tpu")  # no probe looks for these, and no machine file can list one
device = choice(
    {"cuda": r"cuda:\d+", "mps": r"mps:\d+", "cpu": "cpu", **{name: rf"{name}:\d+" for name in UNPROBED_DEVICES}}
)

attention_backend = choice(
    {
        "sdpa": r"(torch|pytorch)[-_]sdpa|sdp|scaled_dot_product(_attention)?",
        "flash": r".*flash.*|fa[234]",
        "flex": r"flex[-_]?attention",
        "eager": r"math|naive|manual|vanilla",
    }
)

# Only plain spellings map to a family. GaLore, LOMO, schedule-free and the like keep other state, so they are `other`.
optimizer = choice(
    {
        "adamw-8bit": r"(bitsandbytes\.optim\.|bnb[._]|ao_)?(paged_?)?adamw?(_bnb|_torch)?[-_]?8bit",
        "adamw": r"(torch\.optim\.)?(fused|decoupled|paged)?_?adamw?(_torch|_hf|_apex)?(_fused|_32bit)?",
        "adafactor": r"(torch\.optim\.|transformers\.)?adafactor",
        "lion": r"(decoupled_)?lionw?(_32bit)?",
        "sgd": r"(torch\.optim\.)?sgd",
        "muon": r"(torch\.optim\.)?muon",
        "other": r"([a-z]|\d+[-_]?bit).*",
    }
)
