"""Numbers and sizes, to and from the way people write them."""

import re

from preflight.core.lazy import regex

KIB, MIB, GIB, TIB = (2**power for power in (10, 20, 30, 40))

_BYTES = {"": 1, "k": KIB, "m": MIB, "g": GIB, "t": TIB, "p": 1024 * TIB}
_SIZE = regex(r"(\d{1,20}(?:\.\d+)?)\s*(?:([kmgtp])i?b?|b)", re.IGNORECASE)
_COUNTS = ((1e12, "T"), (1e9, "B"), (1e6, "M"))
_RATE = regex(r"(?:(\d{1,3})\s*x\s*)?(\d{1,9}(?:\.\d+)?)\s*([MGTmgt])i?(B(?![Ii]|[Ee]\b)|[bB]?)")
_RATE_UNITS = {"m": 1e6, "g": 1e9, "t": 1e12}
_DURATIONS = ((2 * 86_400, 86_400, "days"), (2 * 3600, 3600, "h"), (120, 60, "min"), (0, 1, "s"))


def parse_size(text: object) -> int:
    """Bytes. GB is read as GiB, which is what makers of memory mean by it."""
    match = _SIZE.fullmatch(str(text).strip())
    if not match:
        raise ValueError('expected a size with its unit, such as "64 GiB"')
    return round(float(match[1]) * _BYTES[(match[2] or "").lower()])


def parse_rate(text: str) -> float | None:
    """Bytes a second, from `10 Gbit/s`, `25GbE`, `8x400 Gbps` or `12 GB/s`. None if it holds no speed."""
    if not (match := _RATE.search(text)):
        return None
    return int(match[1] or 1) * float(match[2]) * _RATE_UNITS[match[3].lower()] / (1 if match[4] == "B" else 8)


def show_duration(seconds: float) -> str:
    amount, unit = next((seconds / size, unit) for least, size, unit in _DURATIONS if seconds >= least)
    return f"{amount:,.0f} {unit}" if amount >= 10 else f"{amount:.2g} {unit}"


def show_size(size: float) -> str:
    if size >= GIB:
        return f"{size / GIB:,.1f} GiB"
    return f"{size / MIB:.0f} MiB" if size >= 10 * MIB or size == 0 else f"{size / MIB:.1f} MiB"


def show_count(count: float) -> str:
    """Parameters and tokens: 1.07B, 220M, 8,192."""
    for unit, suffix in _COUNTS:
        if count >= unit:
            return f"{float(f'{count / unit:.3g}'):g}{suffix}"
    return f"{count:,.0f}"


def show(value: object, *, grouped: bool = True) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value:,}" if grouped else str(value)
    if isinstance(value, float) and 0 < abs(value) < 0.01:
        mantissa, exponent = f"{value:.2e}".split("e")
        mantissa = mantissa.rstrip("0")
        # PyYAML reads 3e-5 as text, so a value meant for a file keeps its decimal point.
        mantissa = mantissa.rstrip(".") if grouped else mantissa.ljust(3, "0")
        return f"{mantissa}e{int(exponent)}"
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, tuple):
        return ", ".join(map(show, value))
    return str(value)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
