"""The job's processes: finding them, weighing them, and ending them without their handlers."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

MARK = "PREFLIGHT_DRY_RUN"  # in the job's environment, with the scratch folder as its value
_TRACKER_SECONDS = 2
_MOST_SECONDS = 20  # a process that is stuck in a driver call cannot be killed


def descendants(pid: int) -> list[psutil.Process]:
    try:
        return [each for each in psutil.Process(pid).children(recursive=True) if _is_alive(each)]
    except psutil.Error:
        return []


def marked(scratch: str) -> list[psutil.Process]:
    """For where orphans do not come back to the keeper: on macOS, or once it has been killed."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.environ().get(MARK) == scratch and _is_alive(process):
                found += [process, *descendants(process.pid)]
    return found


def end_all(find: Callable[[], Iterable[psutil.Process]]) -> None:
    """All are frozen before any is killed, so that none sees another die and acts on it."""
    deadline = time.monotonic() + _MOST_SECONDS
    frozen: dict[psutil.Process, None] = {}
    while fresh := [each for each in find() if each not in frozen and not _is_tracker(each)]:
        _send(fresh, psutil.Process.suspend)
        frozen.update(dict.fromkeys(fresh))
        if time.monotonic() > deadline:
            break
    _send(frozen, psutil.Process.kill)
    # multiprocessing's resource tracker now frees the semaphores and shared memory of the dead, and leaves.
    patience = time.monotonic() + _TRACKER_SECONDS
    while (left := list(find())) and time.monotonic() < deadline:
        _send([each for each in left if time.monotonic() > patience or not _is_tracker(each)], psutil.Process.kill)
        time.sleep(0.005)


def resident_bytes(processes: Iterable[psutil.Process]) -> int:
    """Quick, but it counts what forked workers share once for each."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def private_bytes(processes: Iterable[psutil.Process]) -> int:
    """Shared pages count once, and mapped files not at all, since the system can drop those."""
    if sys.platform != "linux":
        return resident_bytes(processes)
    total = 0
    for process in processes:
        with suppress(OSError), open(f"/proc/{process.pid}/smaps_rollup") as file:
            sizes = {line.split(":")[0]: int(line.split()[1]) for line in file if line.startswith("Pss")}
            total += 1024 * (sizes.get("Pss", 0) - sizes.get("Pss_File", 0))
    return total


def _send(processes: Iterable[psutil.Process], signal: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            signal(process)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False


def _is_tracker(process: psutil.Process) -> bool:
    try:
        return any("resource_tracker import main" in word for word in process.cmdline())
    except psutil.Error:
        return False
