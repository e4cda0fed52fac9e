"""Runs the stand-in, and turns its events into a Trial."""

import statistics
import time
from collections.abc import Callable
from contextlib import closing

from preflight.core.machine import Machine
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.core.trial import Trial
from preflight.core.units import show_count, show_size
from preflight.dryrun.planning import CannotDryRunError, Limits, prepare
from preflight.dryrun.standin.plan import Plan
from preflight.dryrun.supervisor import Event, supervise

Progress = Callable[[str], None]

_HEARTBEAT_SECONDS = 5


def dry_run(run: Run, machine: Machine, python: str, limits: Limits, progress: Progress) -> Trial:
    """`machine` is this host. Raises CannotDryRunError when no stand-in can be built."""
    prepared = prepare(run, machine, limits)
    plan, differences = prepared.plan, prepared.differences
    if prepared.refusal:
        return Trial("refused", prepared.refusal, plan.device, differences=differences)
    progress(f"starting a stand-in on {plan.device}, capped at {show_size(plan.memory_cap)}")
    events = _collect(plan, python, run, limits, progress)
    if events[-1]["event"] == "no-torch":
        raise CannotDryRunError(
            f"{python} has no torch. Install it there (pip install torch), or name the job's interpreter with --python"
        )
    trial = summarise(plan, events)
    return replace(trial, differences=differences + trial.differences)


def _collect(plan: Plan, python: str, run: Run, limits: Limits, progress: Progress) -> list[Event]:
    events: list[Event] = []
    total, done = plan.steps + 2 * (len(plan.shapes) - 1), 0
    started = last_word = time.monotonic()
    with closing(supervise(plan, python, run.env.exported(), limits.seconds)) as stream:
        for event in stream:
            now, kind = time.monotonic(), event["event"]
            if kind == "built":
                progress(f"built {show_count(event['parameters'])} parameters")
            elif kind == "step":
                done += 1
                progress(f"step {done}/{total}: {event['shape'][0]} x {event['shape'][1]} in {event['seconds']:.2f} s")
            elif kind == "tick":
                if now - last_word < _HEARTBEAT_SECONDS:
                    continue
                progress(f"still working ({now - started:.0f} s of at most {limits.seconds:g})")
            last_word = now
            events.append(event)
    return events


def summarise(plan: Plan, events: list[Event]) -> Trial:
    steps = [event for event in events if event["event"] == "step"]
    seconds: dict[tuple[int, int], list[float]] = {}
    for step in steps:
        seconds.setdefault(tuple(step["shape"]), []).append(step["seconds"])
    largest, *others = list(seconds.values()) or [[]]
    first_time_costs = [max(0.0, times[0] - times[1]) for times in others if len(times) == 2]
    faults = (f"{step['not_finite']} in step {number}" for number, step in enumerate(steps, 1) if step["not_finite"])
    last_step, end = steps[-1] if steps else {}, events[-1]
    return Trial(
        outcome="completed" if end["event"] == "done" else end["event"],
        detail=end.get("detail", ""),
        device=plan.device,
        steps=len(steps),
        step_seconds=statistics.median(largest[1:] or largest) if largest else None,  # the first also warms up
        new_shape_seconds=statistics.median(first_time_costs) if first_time_costs else None,
        peak_host_bytes=last_step.get("peak_host"),
        peak_device_bytes=last_step.get("peak_device"),
        parameters=next((event["parameters"] for event in events if event["event"] == "built"), None),
        shapes=tuple(seconds),
        attention_kernel=last_step.get("kernel"),
        not_finite=next(faults, None),
        differences=tuple(event["detail"] for event in events if event["event"] == "differs"),
    )
