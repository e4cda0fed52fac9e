"""Runs that other people measured and no constant was fitted on. A figure of null is a run that ran out of memory.

Each config is a model-labelled retelling of the row's source.
"""

import json
import statistics
from pathlib import Path

from helpers import estimate, write
from preflight.core.units import GIB

ROWS = [json.loads(line) for line in Path(__file__).with_name("published.jsonl").read_text().splitlines()]


def test_published_runs():
    errors = []
    for row in ROWS:
        result = estimate(write(row["config"], row["text"]), target=row["target"])
        if row["measured_gib"] is None:
            assert result["verdict"] in ("tight", "oom"), row["config"]
            continue
        assert result["verdict"] != "oom", row["config"]
        assert result["low_bytes"] < row["measured_gib"] * GIB, row["config"]
        errors.append(abs(result[f"{row['metric']}_bytes"] / GIB / row["measured_gib"] - 1))
    assert statistics.median(errors) < 0.05
    assert statistics.quantiles(errors, n=10)[-1] < 0.25
