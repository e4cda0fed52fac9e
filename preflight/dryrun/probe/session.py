"""What the probe was told, and how it answers."""

from __future__ import annotations

import json
import os
import time
from typing import Any, NamedTuple, NoReturn

_open = os.open  # as it was before the guard took its place


class Orders(NamedTuple):
    code: str  # the probe's own folder
    scratch: str
    free: list[str]  # the folders that are not guarded: the scratch folder and the libraries' caches
    variables: dict[str, str]  # those that switch trackers off
    path_was_empty: bool  # PYTHONPATH, before the probe was put on it
    steps: int
    memory: int | None
    save_folder: str | None


def post(scratch: str, event: str, **fields: Any) -> None:
    """A file for each process, since appending to a shared one is not atomic on every file system."""
    line = json.dumps({"event": event, "pid": os.getpid(), **fields}) + "\n"
    descriptor = _open(f"{scratch}/events/{os.getpid()}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(descriptor, line.encode())
    finally:
        os.close(descriptor)


class Session:
    def __init__(self, orders: Orders) -> None:
        self.orders = orders
        self.rank_pid = 0  # of the process that ran a backward pass. Its forked workers are no ranks
        self.rank_thread: object = None
        self.steps = 0

    @property
    def is_rank(self) -> bool:
        return self.rank_pid == os.getpid()

    def become_rank(self, thread: object) -> None:
        self.rank_pid, self.rank_thread = os.getpid(), thread
        os.mkdir(f"{self.orders.scratch}/ranks/{self.rank_pid}")

    def hold_if_a_rank_died(self) -> None:
        """A trainer that is killed by a signal cannot be held, so its wrapper goes on to the next command."""
        for name in os.listdir(f"{self.orders.scratch}/ranks"):
            try:
                os.kill(int(name), 0)
            except OSError:
                self.halt("held")

    def report(self, event: str, **fields: Any) -> None:
        try:
            post(self.orders.scratch, event, **fields)
        except FileNotFoundError:  # the dry run is over, and this process has been missed
            os._exit(1)

    def halt(self, event: str, **fields: Any) -> NoReturn:
        """Report, and wait to be killed. Raising or exiting would run handlers, and the wrapper's next command."""
        try:
            self.report(event, **fields)
        finally:
            while True:
                try:
                    time.sleep(0.1)
                    self.leave_if_orphaned()
                except BaseException:  # from one of the program's signal handlers
                    continue

    def refuse(self, action: str) -> NoReturn:
        self.halt("stopped", detail=f"it was about to {action}")

    def leave_if_orphaned(self) -> None:
        """The last resort, for when preflight and its keeper were both killed."""
        import fcntl

        try:
            with open(f"{self.orders.scratch}/keeper") as held:
                fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)  # the keeper holds it for as long as it lives
                group = int(held.read() or 0)
        except FileNotFoundError:
            group = 0
        except OSError:
            return
        try:
            if group and group != os.getpgrp():
                os.killpg(group, 9)  # the wrapper first, or it would go on
        finally:
            os.killpg(0, 9)
