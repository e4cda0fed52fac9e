"""Runs the user's command under the guards, and gives its Trial."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil

from preflight.core.machine import Machine
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.core.trial import Outcome, Trial
from preflight.core.units import show_size
from preflight.dryrun.planning import CannotDryRunError, Limits, host_margin
from preflight.dryrun.real.job import Job
from preflight.dryrun.real.scratch import Scratch
from preflight.dryrun.real.summary import measurements
from preflight.dryrun.real.vetting import vet
from preflight.dryrun.real.watch import PROBE_SECONDS, Watch

USUAL_STEPS = 8  # enough to see memory grow, shapes come back and a loader's first batches run out
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemory|MemoryError|can't allocate memory|not enough memory|bad_alloc|invalid buffer size|"
    r"ALLOC_FAILED|signal 9$|exit code 137$",
    re.IGNORECASE,
)
_DENIED = re.compile(r"Permission ?(denied|Error)|Invalid cross-device link|Operation not permitted|disk I/O error")


def dry_run_command(
    argv: Sequence[str], env: Mapping[str, str], run: Run, machine: Machine, limits: Limits, say: Callable[[str], None]
) -> Trial:
    """`machine` is this host. Raises CannotDryRunError, with nothing started, for a command that cannot be guarded."""
    if os.name != "posix":
        raise CannotDryRunError("the guards need Linux or macOS")
    counts = (env.get(name, "") for name in ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"))
    if run.parallel.nodes.get(1) > 1 or any(count not in ("", "0", "1") for count in counts):
        raise CannotDryRunError("it joins processes that are started elsewhere, out of the guards' reach")
    steps = limits.command_steps or USUAL_STEPS
    try:
        scratch = Scratch(env, steps, limits, run.checkpoint.location.get(""))
    except OSError as error:
        raise CannotDryRunError(f"there is no room for its scratch folder: {error}") from None
    try:
        vetting = vet(argv, scratch, run.job.program.get(""))
        for python in vetting.pythons:
            _ask_for_probe(python, scratch)
        for path in vetting.creates:
            scratch.made.add_with_parents(path)
        scratch.make_caches()
        return _supervise(argv, scratch, steps, machine, limits, say)
    finally:
        scratch.remove()


def _ask_for_probe(python: str, scratch: Scratch) -> None:
    """It may be a script that hides the environment, or too old."""
    question = [python, "-c", "import sys; sys.exit(7 * ('preflight_probe.start' in sys.modules))"]
    try:
        answer = subprocess.run(
            question, env=scratch.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=3 * PROBE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        raise CannotDryRunError(f"{python} would not start") from None
    if answer.returncode != 7:
        raise CannotDryRunError(f"{python} does not load the probe, which needs Python 3.8 or later and PYTHONPATH")
    for events in Path(scratch.folder, "events").iterdir():
        events.unlink()


def _supervise(
    argv: Sequence[str], scratch: Scratch, steps: int, machine: Machine, limits: Limits, say: Callable[[str], None]
) -> Trial:
    free = psutil.virtual_memory().available
    if machine.memory.known:  # a container's limit may be lower
        free = min(free, machine.memory.value - machine.memory_used.get(0))
    allowed = min(free - host_margin(free), limits.memory or free)
    say(f"starting the command for {steps} steps, with at most {show_size(allowed)} of RAM")
    job = Job(argv, scratch)
    try:
        watch = Watch(job, steps, not (limits.command_steps or limits.try_save), limits.seconds, allowed, say)
        outcome, detail = watch.until_the_end()
        output = job.output()
    finally:
        left = job.stop()
    kinds = {event["event"] for event in watch.events}
    outcome, detail = _reconsidered(outcome, detail, output, scratch)
    trial = Trial(outcome, "" if outcome == "completed" else detail, subject="command", **measurements(watch.events))
    peak = watch.peak or None
    if trial.device == "cpu":
        trial = replace(trial, needed_bytes=peak, capacity_bytes=min(free, limits.memory or free))
    elif trial.capacity_bytes and limits.memory:
        trial = replace(trial, capacity_bytes=min(trial.capacity_bytes, limits.memory))
    ends_at = scratch.env.get("SLURM_JOB_END_TIME", "")
    return replace(
        trial,
        peak_host_bytes=peak,
        saw_torch="torch" in kinds,
        output=() if outcome == "completed" else output,
        guards=_guards(scratch, probed="started" in kinds),
        diverted=tuple(dict.fromkeys(event["path"] for event in watch.events if event["event"] == "diverted")),
        left_behind=tuple(path for path in left if not _holds_cache(path, scratch)),
        seconds_left=max(1, int(ends_at) - time.time()) if ends_at.isdecimal() else None,
    )


def _reconsidered(outcome: Outcome, detail: str, output: Sequence[str], scratch: Scratch) -> tuple[Outcome, str]:
    """A crash that the dry run itself may have caused says nothing about the run."""
    if outcome == "ended" and output and re.match(r"[\w.]+(Error|Exception)(:|$)", output[-1]):
        outcome, detail = "crashed", output[-1].strip()  # the program has printed it, and ended
    if outcome != "crashed":
        return outcome, detail
    if _OUT_OF_MEMORY.search(detail) or any(re.search(r"\d+ Killed |OutOfMemoryError", line) for line in output[-3:]):
        return "out-of-memory", detail
    if detail.startswith("EOFError: EOF when reading"):
        return "stopped", "it asks for input, and a dry run has none to give"
    if scratch.landlock and (denied := next(filter(_DENIED.search, [detail, *output[-3:]]), None)):
        return "stopped", f"it was denied something, perhaps by a guard ({denied.strip()})"
    return outcome, detail


def _guards(scratch: Scratch, *, probed: bool) -> tuple[str, ...]:
    active = {"script-reading": True, "python-files": probed, "landlock": scratch.landlock, "trackers-off": True}
    return (*(name for name, is_on in active.items() if is_on), "memory-watch", "process-sweep")


def _holds_cache(path: str, scratch: Scratch) -> bool:
    return any(Path(cache).is_relative_to(path) for cache in scratch.caches)
