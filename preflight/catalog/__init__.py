"""What is known about models and GPUs, as data files with their look-up."""

import csv
from pathlib import Path


def read_table(name: str) -> list[dict[str, str]]:
    with open(Path(__file__).parent / name, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
