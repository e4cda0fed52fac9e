"""How PyTorch's MPS allocator limits itself (aten/src/ATen/mps/MPSAllocator.h and .mm, torch 2.3 to 2.13)."""

import math
import re

from preflight.core.environment import Environment
from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.machine import release
from preflight.core.units import GIB

HIGH = "PYTORCH_MPS_HIGH_WATERMARK_RATIO"
LOW = "PYTORCH_MPS_LOW_WATERMARK_RATIO"
DEFAULT_RATIO = {HIGH: 1.7, LOW: 1.4}
LARGEST_RATIO = 2.0

_C_NUMBER = regex(
    r"\s*([+-]?(?:0x[\da-f]+\.?[\da-f]*(?:p[+-]?\d{1,2})?|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan))",
    re.IGNORECASE | re.ASCII,
)

# recommendedMaxWorkingSetSize as a share of RAM, from published logs: (RAM in GiB from which it holds, share).
_SHARE_FROM_MACOS_26 = ((128, 0.84), (64, 0.81), (36, 0.78), (0, 0.74))
_SHARE_BEFORE = ((36, 3 / 4), (0, 2 / 3))


def strtod(text: str) -> tuple[float, str]:
    """The number that C reads from the start of the text, and the rest. It reads 0 when there is none."""
    match = _C_NUMBER.match(text)
    if not match:
        return 0.0, text
    try:
        value = float.fromhex(match[1]) if "x" in match[1].lower() else float(match[1])
    except OverflowError:
        value = math.inf
    return value, text[match.end() :]


def watermark(env: Environment, name: str) -> Fact[float]:
    """A ratio as PyTorch will read it."""
    variable = env.get(name)
    text = variable.get(None)
    ratio = DEFAULT_RATIO[name] if text is None else strtod(text)[0]
    about = f"the {'high' if name == HIGH else 'low'} watermark"
    return Fact(ratio, variable.origin, variable.span, key=name, name=variable.name, about=about)


def usual_working_set(memory: int, os_version: str | None) -> int:
    """What the ratios multiply. An unknown macOS is taken to be the newest."""
    shares = _SHARE_BEFORE if os_version and release(os_version)[0] < 26 else _SHARE_FROM_MACOS_26
    return round(memory * next(share for least, share in shares if memory >= least * GIB))
