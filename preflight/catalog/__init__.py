"""What is known about models and GPUs, as data files with their look-up."""

import csv
import os
from functools import lru_cache


def read_cells(name: str) -> list[list[str]]:
    """The heads first."""
    return list(csv.reader(_text(name).splitlines()))


def read_table(name: str) -> list[dict[str, str]]:
    heads, *rows = read_cells(name)
    return [dict(zip(heads, row, strict=True)) for row in rows]


def find_row(name: str, first_cell: str) -> dict[str, str] | None:
    """One row of a long table, without parsing the others."""
    text = _text(name)
    if "," in first_cell or not (start := text.find(f"\n{first_cell},") + 1):
        return None
    return dict(zip(*csv.reader(text[at : text.index("\n", at)] for at in (0, start)), strict=True))


@lru_cache(maxsize=4)
def _text(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return file.read()
