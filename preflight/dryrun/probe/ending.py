"""Holds a trainer that ends by itself, before its exit handlers and the wrapper's next command can run."""

from __future__ import annotations

import builtins
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .imports import wrap
from .session import Session


def install(session: Session) -> None:
    failure: dict[str, str] = {}

    def uncaught(event: str, arguments: tuple[Any, ...]) -> None:
        # An audit event, since many libraries replace sys.excepthook. A helper may fail, and the job go on.
        if event != "sys.excepthook":
            return
        if not session.is_rank and ("torch" not in sys.modules or sys.argv[:1] == ["-c"]):
            session.report("failed", detail=_said(arguments[2]))
        else:
            import traceback

            traceback.print_exception(*arguments[1:])
            _flush()
            session.halt("raised", detail=_said(arguments[2]))

    def exiting(original: Callable[..., None], code: object = None) -> None:
        failure.clear()
        if code:
            error = sys.exc_info()[1]
            failure["detail"] = _said(error) if isinstance(error, Exception) else f"it called exit({code!r})"
        original(code)

    def shutting_down(original: Callable[[], None]) -> None:
        if session.is_rank and (failure or session.rank_thread is threading.current_thread()):
            _flush()
            session.halt("raised" if failure else "ended", **failure)
        original()  # waits for the other threads
        if session.is_rank:
            _flush()
            session.halt("ended")

    sys.addaudithook(uncaught)
    for owner, name in ((sys, "exit"), (builtins, "exit"), (builtins, "quit")):
        wrap(owner, name, exiting)
    wrap(threading, "_shutdown", shutting_down)  # Python calls it just before the exit handlers


def die_with_keeper(session: Session) -> None:
    def watch() -> None:
        while True:
            time.sleep(0.5)
            session.leave_if_orphaned()

    threading.Thread(target=watch, daemon=True, name="preflight").start()


def _said(error: BaseException) -> str:
    """A worker's error comes wrapped in another, whose last line is the one that matters."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    return lines[-1][:500] if "Traceback" in str(error) else f"{type(error).__name__}: {lines[0]}"[:500].rstrip(": ")


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
