"""GPUs, by the names that people and drivers give them."""

import re
from functools import cache

from preflight.catalog import read_table
from preflight.core.lazy import regex
from preflight.core.machine import Gpu
from preflight.core.records import dataclass
from preflight.core.units import GIB, MIB

_SIZE = regex(r"(?<![a-z\d.])(\d{1,4}(?:\.\d+)?)\s*gi?b?\b", re.IGNORECASE)
_NOISE = regex(r"\b(nvidia|geforce|tesla|amd|instinct|radeon|apple|generation|sxm\d?|hbm\de?)\b|\brtx")
_APPLE = regex(r"(apple\s*)?m\d(\b|pro|max|ultra).*|apple .*", re.IGNORECASE)
_USABLE_SHARE = 0.995  # of the nominal size, where the driver's figure is not on record


@dataclass(frozen=True)
class Speed:
    operations: float  # a second: dense and in 16 bits, where it has matrix units
    has_matrix_units: bool
    link: float  # NVLink's bytes a second, one way; 0 without it


def _key(name: str) -> str:
    return re.sub(r"[^a-z\d]", "", _NOISE.sub("", _SIZE.sub("", name).lower()))


@cache
def _rows() -> list[dict[str, str]]:
    return read_table("gpus.csv")


def gpu_names() -> list[str]:
    return [row["name"] for row in _rows()]


def size_in(name: str) -> int | None:
    match = _SIZE.search(name)
    return (round(float(match[1]) * GIB) or None) if match else None


def is_unified(name: str) -> bool:
    """NVIDIA chips that have no memory of their own."""
    return bool(re.search(r"\b(gb10|jetson|orin|thor|tegra)\b", name.lower()))


def _exact(name: str) -> list[dict[str, str]]:
    return [row for row in _rows() if row["nvml_name"] == name]


def _family(name: str) -> list[dict[str, str]]:
    """The rows of one chip, which differ in memory."""
    key = _key(name)
    family = _exact(name) or [row for row in _rows() if _key(row["name"]) == key]
    return family or [row for row in _rows() if _key(row["name"]) == key.removesuffix("pcie")]


@cache
def speed_of(name: str) -> Speed | None:
    row = next((row for row in _family(name) if row["tflops"]), None)
    if row is None:
        return None
    link = 0 if "pcie" in name.lower() else float(row["nvlink_gb_s"] or 0) * 1e9 / 2  # the maker's figure is both ways
    return Speed(float(row["tflops"]) * 1e12, row["matrix_units"] == "yes", link)


def find_gpu(name: str) -> Gpu | None:
    """A GPU that the catalogue lacks is accepted when its size is given. Without a size, the largest is meant."""
    if _APPLE.fullmatch(name.strip()):
        chip = re.sub(r"(?i)^apple\s*", "", _SIZE.sub("", name).strip())
        return Gpu(f"Apple {chip.title()}", "apple", unified=True)
    key, size = _key(name), size_in(name)
    exact, family = _exact(name), _family(name)
    sized = [row for row in family if exact or size is None or int(row["nominal_gb"]) * GIB == size]
    if not family:
        return Gpu(name, memory=round(size * _USABLE_SHARE), unified=is_unified(name)) if size and key else None
    row = max(sized or family, key=lambda row: int(row["nominal_gb"]))
    nominal = int(row["nominal_gb"]) * GIB if sized or size is None else size
    major, _, minor = row["compute_capability"].partition(".")
    return Gpu(
        row["name"] if sized else name,
        "amd" if row["arch"].startswith("gfx") else "nvidia",
        int(row["total_mib"]) * MIB if sized and row["total_mib"] else round(nominal * _USABLE_SHARE),
        capability=(int(major), int(minor)) if major else None,
        unified=is_unified(name),
    )
