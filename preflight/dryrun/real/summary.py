"""From the probes' events to measurements. Where a busy machine could inflate one, the smaller reading is taken."""

import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from preflight.core.trial import Save
from preflight.dryrun.supervisor import Event

_SETTLING_STEPS = 2  # the optimizer's state, and the gradients beside it, are there from then on
_GROWING_STEPS = 4
_KERNELS = ("cudnn", "math", "efficient", "flash", "flash-attn", "flex")  # of several, the first is named


def measurements(events: Sequence[Event]) -> dict[str, Any]:
    """Fields of a Trial. Times are those of the first rank, and memory that of the fullest."""

    def named(kind: str) -> list[Event]:
        return [event for event in events if event["event"] == kind]

    ranks = sorted(named("training"), key=lambda event: event["rank"])
    if not ranks:
        return {"device": "unknown"}
    steps = [step for step in named("step") if step["pid"] == ranks[0]["pid"]]
    found = {
        "device": ranks[0]["device"],
        "processes": len(ranks),
        "steps": len(steps),
        "skipped_steps": sum(event["pid"] == ranks[0]["pid"] for event in named("skipped")),
        "not_finite": next((event["detail"] for event in named("not-finite")), None),
    }
    if losses := named("loss"):
        least = min(losses, key=lambda event: event["value"])
        found |= {"initial_loss": least["value"], "classes": least["classes"]}
    for saved in named("saved")[:1]:
        found["save"] = Save(saved.get("bytes"), saved.get("seconds"), saved.get("load_seconds"), saved.get("error"))
    if steps:
        replayed = next((event["seconds"] for event in named("replayed")), None)
        found |= _times(steps, replayed) | _memory(steps, named("step")) | _attention(steps)
        found["parameters"] = steps[-1]["parameters"]
    return found


def _times(steps: Sequence[Event], replayed: float | None) -> dict[str, Any]:
    by_shapes: dict[str, list[Event]] = {}
    for step in steps:
        by_shapes.setdefault(str(step["operations"]), []).append(step)
    repeats = [step["seconds"] for same in by_shapes.values() for step in same[1:]]
    # The first step also warms up. One costly shape is no habit: torch.compile compiles twice, then stops.
    costs = [_work(same[0]) - _work(same[1]) for same in list(by_shapes.values())[1:] if same[1:]]
    waits = sorted(step["waited"] for step in steps[1:] if step["waited"] is not None)
    return {
        "step_seconds": statistics.median(repeats or [step["seconds"] for step in steps[1:] or steps]),
        "new_shape_seconds": max(0.0, min(costs)) if len(costs) > 1 else replayed,
        "includes_new_shapes": not repeats and len(steps) > 1,
        # Workers deliver in bursts, so a median would miss the waits. The longest may be a hiccup.
        "data_wait_seconds": statistics.mean(waits[:-1] or waits) if waits else None,
    }


def _work(step: Event) -> float:
    return float(step["seconds"] - (step["waited"] or 0))


def _memory(own: Sequence[Event], every: Sequence[Event]) -> dict[str, Any]:
    live = [step["live"] for step in own[_SETTLING_STEPS - 1 :] if step.get("live")]
    growth = [after - before for before, after in pairwise(live)]
    on_device = [step for step in every if step.get("room")]
    fullest = max(on_device, key=lambda step: step["needed"] / step["room"], default={})
    return {
        "peak_device_bytes": max((step["peak"] for step in every if step.get("peak")), default=None),
        "needed_bytes": fullest.get("needed"),
        "capacity_bytes": fullest.get("room"),
        "growth_bytes": max(0, min(growth)) if len(growth) >= _GROWING_STEPS else None,
    }


def _attention(steps: Sequence[Event]) -> dict[str, Any]:
    seen = [(kernel, shape) for step in steps for kernel, shape in step["operations"] if kernel]
    # flash-attn puts the length before the heads.
    shapes = {(shape[0], shape[1 if kernel == "flash-attn" else 2]) for kernel, shape in seen if len(shape) == 4}
    return {
        "attention_kernel": next((kernel for kernel in _KERNELS if kernel in dict(seen)), None),
        "shapes": tuple(sorted(shapes, key=lambda shape: -shape[0] * shape[1])),
    }
