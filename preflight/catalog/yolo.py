"""YOLO models by name. scripts/trace_yolo.py made the table."""

import re
from functools import cache

from preflight.catalog import read_table
from preflight.core.lazy import regex
from preflight.core.records import dataclass

_NAME = regex(r"(?<![a-z])yolo[-_]?v?(\d+)[-_]?([a-z])(?:6?u|6)?(?![a-z])(?:.*?(-seg|-cls))?")


@dataclass(frozen=True)
class Yolo:
    name: str
    params: int
    saved_per_pixel: int  # numbers that autograd saves


@cache
def _models() -> dict[str, Yolo]:
    rows = read_table("yolo.csv")
    return {
        row["name"].replace("v", ""): Yolo(row["name"], int(row["params"]), int(row["saved_per_pixel"])) for row in rows
    }


def find_yolo(name: str) -> Yolo | None:
    """Poses, oriented boxes, and tasks that the table lacks for a family, are taken as its detector."""
    match = _NAME.search(re.split(r"[/\\]", name.lower())[-1])
    if not match:
        return None
    detector = f"yolo{match[1]}{match[2]}"
    return _models().get(detector + (match[3] or ""), _models().get(detector))
