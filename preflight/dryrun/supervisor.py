"""Starts the child, watches its time and the machine's memory, and leaves nothing running."""

import json
import queue
import subprocess
import tempfile
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import IO, Any

import psutil

from preflight.core.units import show_size
from preflight.dryrun.child import child_command
from preflight.dryrun.planning import CannotDryRunError, host_margin
from preflight.dryrun.standin.plan import Plan

Event = dict[str, Any]

POLL_SECONDS = 0.05
_LAST_EVENTS = ("done", "no-torch", "out-of-memory", "crashed")


def supervise(plan: Plan, python: str, env: Mapping[str, str], seconds: float) -> Generator[Event, None, None]:
    """The child's events, with a `tick` for each quiet poll. The last event says how it ended."""
    with tempfile.TemporaryFile() as log:
        try:
            child = subprocess.Popen(
                child_command(python, "main"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=env,
                start_new_session=True,  # Ctrl-C is ours to handle
            )
        except OSError as error:
            raise CannotDryRunError(f"{python} would not start: {error.strerror}") from None
        assert child.stdin is not None
        try:
            with suppress(OSError):  # a child that died at once is reported below
                child.stdin.write(json.dumps(asdict(plan)).encode() + b"\n")
                child.stdin.flush()
            yield from _watch(child, plan, seconds, log)
        finally:
            _kill(child)
            with suppress(OSError):
                child.stdin.close()


def _watch(child: "subprocess.Popen[bytes]", plan: Plan, seconds: float, log: IO[bytes]) -> Iterator[Event]:
    events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
    threading.Thread(target=_read_events, args=(child.stdout, events), daemon=True).start()
    deadline = time.monotonic() + seconds
    floor = host_margin(psutil.virtual_memory().available) // 2
    ceiling = None
    while True:
        try:
            event = events.get(timeout=POLL_SECONDS)
        except queue.Empty:
            event = {"event": "tick"}
        if event is None:
            yield _death(child, log)
            return
        yield event
        if event["event"] in _LAST_EVENTS:
            return
        resident = _resident(child.pid)
        if event["event"] == "building" and plan.device == "cpu":
            ceiling = resident + plan.memory_cap  # torch itself is loaded by now, and does not count
        if (available := psutil.virtual_memory().available) < floor:
            yield {"event": "out-of-memory", "detail": f"it was stopped with {show_size(available)} of RAM left"}
            return
        if ceiling is not None and resident > ceiling:
            yield {"event": "out-of-memory", "detail": f"it was stopped at {show_size(resident)}"}
            return
        if time.monotonic() > deadline:
            yield {"event": "timed-out", "detail": f"it was stopped after {seconds:g} s"}
            return


def _read_events(stream: IO[bytes], events: "queue.SimpleQueue[Event | None]") -> None:
    with stream:
        for line in stream:
            if line.startswith(b'{"event"'):  # a sitecustomize may print before the child takes over stdout
                with suppress(ValueError):
                    events.put(json.loads(line))
    events.put(None)


def _resident(pid: int) -> int:
    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0


def _death(child: "subprocess.Popen[bytes]", log: IO[bytes]) -> Event:
    """The child went without a word: a signal, or an abort in native code."""
    with suppress(subprocess.TimeoutExpired):
        child.wait(timeout=5)
    log.seek(max(0, log.seek(0, 2) - 2000))
    last_words = " ".join(log.read().decode(errors="replace").strip().splitlines()[-3:])
    code = child.returncode
    if code == -9:
        return {"event": "out-of-memory", "detail": "it was killed, as the system does when memory runs out"}
    how = f"signal {-code}" if code and code < 0 else f"exit code {code}"
    return {"event": "crashed", "detail": f"it ended with {how}" + (f": {last_words}" if last_words else "")}


def _kill(child: "subprocess.Popen[bytes]") -> None:
    family = []
    with suppress(psutil.Error):
        family = psutil.Process(child.pid).children(recursive=True) if child.poll() is None else []
    child.kill()
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    with suppress(subprocess.TimeoutExpired):  # a process stuck in a driver call cannot be killed
        child.wait(timeout=10)
