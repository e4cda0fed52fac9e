"""Fit the overheads of preflight/estimate/constants.py, and show how far they travel to a source that is left out.

    python scripts/fit_memory.py ROWS.jsonl

A row is a published run: `group` (its source), `target`, `metric`, `measured_gib`, `also` (its other metrics), and its
config, as a path in `config` or as `text` to be written there. Rows that are not `exact` and `clean` are passed over.
"""

import json
import math
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from preflight.core.units import GIB
from preflight.engine.api import entries
from preflight.engine.entry import Entry
from preflight.engine.workspace import Options, Workspace
from preflight.estimate.constants import FITTED, Overheads
from preflight.estimate.device_memory import estimate_memory

START = Overheads(logit_holes=0.2, activation_holes=0.1, idle_blocks=0.2, context_gib=0.5, collectives_gib=0.5)
STEPS = {"logit_holes": 0.02, "activation_holes": 0.02, "idle_blocks": 0.05, "context_gib": 0.1, "collectives_gib": 0.1}


@dataclass(frozen=True, eq=False)
class Measurement:
    source: str
    entry: Entry
    metric: str
    gib: float


def read_measurements(path: Path, scratch: Path) -> Iterator[Measurement]:
    for row in map(json.loads, path.read_text().splitlines()):
        if not (row.get("exact", True) and row.get("clean", True) and row["measured_gib"]):
            continue
        config = (scratch if "text" in row else path.parent) / row["config"]
        if "text" in row:
            config.write_text(row["text"])
        ((entry,),) = entries([str(config)], Workspace(Options(target=row["target"])), [])
        for metric, gib in {row["metric"]: row["measured_gib"], **(row.get("also") or {})}.items():
            yield Measurement(row["group"], entry, metric, gib)


@cache
def ratio(measurement: Measurement, overheads: Overheads) -> float:
    estimate = estimate_memory(measurement.entry.run, measurement.entry.machine, overheads).value
    return getattr(estimate, measurement.metric) / GIB / measurement.gib


def by_source(measurements: list[Measurement]) -> dict[str, list[Measurement]]:
    sources = dict.fromkeys(each.source for each in measurements)
    return {source: [each for each in measurements if each.source == source] for source in sources}


def fit(measurements: list[Measurement]) -> Overheads:
    """Descends a step at a time on the mean log error, in which each source weighs the same."""
    sources = by_source(measurements).values()

    def loss(overheads: Overheads) -> float:
        return sum(statistics.mean(abs(math.log(ratio(each, overheads))) for each in source) for source in sources)

    best = START
    while True:
        moves = ((name, getattr(best, name) + sign * step) for name, step in STEPS.items() for sign in (1, -1))
        nearby = (replace(best, **{name: round(value, 2)}) for name, value in moves if round(value, 2) >= 0)
        if (better := min([best, *nearby], key=loss)) == best:
            return best
        best = better


def summary(measurements: list[Measurement], overheads: Overheads) -> str:
    errors = sorted(abs(ratio(each, overheads) - 1) for each in measurements)
    return f"{len(errors):3} figures, median {statistics.median(errors):5.1%}, worst {errors[-1]:5.1%}"


def main(path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        measurements = list(read_measurements(path, Path(scratch)))
    print("Allocated memory, which no fitted constant touches")
    for source, own in by_source([each for each in measurements if each.metric == "allocated"]).items():
        print(f"  {source:13} {summary(own, FITTED)}")
    pooled = [each for each in measurements if each.metric != "allocated"]
    print(f"Reserved and device memory\n  in use: {FITTED}\n  fitted: {fit(pooled)}")
    for source, own in by_source(pooled).items():
        without = fit([each for each in pooled if each.source != source])
        print(
            f"  {source:13} {summary(own, FITTED)}; left out: {summary(own, without)} {list(asdict(without).values())}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
