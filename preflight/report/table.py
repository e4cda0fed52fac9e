"""Aligned columns."""

from collections.abc import Sequence

from preflight.report.safe_text import printable

_WIDEST_COLUMN = 36  # a longer cell pushes its own row along, not every row


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    widths = [min(_WIDEST_COLUMN, max(map(len, column))) for column in zip(*rows, strict=True)]
    cells = (zip(row, widths, strict=True) for row in rows)
    return [printable(indent + "  ".join(cell.ljust(width) for cell, width in row)).rstrip() for row in cells]
