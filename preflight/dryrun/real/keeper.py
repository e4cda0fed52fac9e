"""The job's parent, a process of its own. When preflight closes its pipe or dies, it ends the job and cleans up.

It imports none of the rest of preflight, so that it starts at once.
"""

import errno
import fcntl
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ..probe.ledger import Ledger, is_within
from ..probe.session import post
from . import family, landlock

_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER
_ACTIONS: dict[str, Callable[..., None]] = {
    "remove": os.remove,
    "unlink": os.remove,
    "rename": os.replace,
    "replace": os.replace,
    "rmdir": os.rmdir,
    "empty": lambda path: os.truncate(path, 0),
}


def main() -> None:
    job = json.loads(sys.stdin.readline())
    scratch, signals = job["scratch"], list[int]()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    if sys.platform == "linux":
        landlock.set_option(_ADOPT_ORPHANS)
    with open(f"{scratch}/keeper", "w") as held:
        with suppress(OSError):
            fcntl.flock(held, fcntl.LOCK_EX)
        try:
            requests = _listen(scratch) if job["landlock"] else None
            child = _start(job)
            print(child.pid, file=held, flush=True)
            _attend(child.pid, job, requests, signals)
        except (OSError, subprocess.SubprocessError) as error:
            post(scratch, "unstarted", detail=str(error))
            sys.stdin.read()
        finally:
            family.end_all(
                lambda: family.descendants(os.getpid()) if sys.platform == "linux" else family.marked(scratch)
            )
            left = Ledger(scratch).undo()
            shutil.rmtree(scratch, ignore_errors=True)
            with suppress(OSError):
                os.write(1, json.dumps(left).encode())
    _reap(0)
    os._exit(0)


def _start(job: dict[str, Any]) -> "subprocess.Popen[bytes]":
    def guard() -> None:
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")  # if the kernel must kill something, let it be this
        if job["landlock"]:
            landlock.restrict([*job["free"], "/dev", "/proc"])

    with open(f"{job['scratch']}/output", "ab") as output:
        return subprocess.Popen(
            job["argv"],
            env=job["env"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=guard,
        )


def _listen(scratch: str) -> socket.socket:
    requests, folder = socket.socket(socket.AF_UNIX), os.open(scratch, os.O_RDONLY)
    requests.bind(f"/proc/self/fd/{folder}/requests")  # the path of a socket must be short
    requests.listen(128)
    return requests


def _attend(pid: int, job: dict[str, Any], requests: socket.socket | None, signals: Sequence[int]) -> None:
    code, has_ended = None, False
    while not signals:
        ready, _, _ = select.select([0, requests.fileno()] if requests else [0], [], [], 0.02)
        if 0 in ready:
            return
        if requests and ready:
            with suppress(OSError, ValueError), requests.accept()[0] as asker, asker.makefile() as lines:
                asker.settimeout(5)
                asker.sendall(b"%d" % _grant(job, *json.loads(lines.readline())))
        found, is_empty = _reap(pid)
        code = code if found is None else found
        if is_empty and not has_ended:  # only now: a wrapper may leave its trainer in the background
            has_ended = True
            post(job["scratch"], "over", code=code)


def _reap(pid: int) -> tuple[int | None, bool]:
    """The exit code of `pid`, if it has just ended, and whether no child is left."""
    code = None
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(ended[1]) if ended[0] == pid else code
    except ChildProcessError:
        return code, True
    return code, False


def _grant(job: dict[str, Any], action: str, *paths: str) -> int:
    """Does what Landlock denies to the job, but only to the job's own files. Gives an errno."""
    made = Ledger(job["scratch"])
    if not all(path in made or is_within(path, job["free"]) for path in paths):
        return errno.EACCES
    try:
        _ACTIONS[action](*paths)
    except OSError as error:
        return error.errno or errno.EIO
    return 0
