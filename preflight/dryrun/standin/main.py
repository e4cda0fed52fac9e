"""The child's entry point: reads the plan, reports events as lines of JSON, and dies with its parent."""

from __future__ import annotations

import json
import os
import sys
import threading
import traceback
from contextlib import suppress

from .plan import Plan

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc", "invalid buffer size")


def main() -> None:
    plan = Plan(**json.loads(sys.stdin.readline()))
    # Whatever a library prints goes to stderr, so that stdout carries events alone.
    events = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def report(event: str, **fields: object) -> None:
        events.write("\n" + json.dumps({"event": event, **fields}) + "\n")
        events.flush()

    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # if the kernel must kill something, let it be this
    try:
        from .train import train

        train(plan, report)
        report("done")
    except Exception as error:
        said = traceback.format_exception_only(type(error), error)[-1].strip()
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            report("no-torch")
        elif isinstance(error, MemoryError) or any(sign in said.lower() for sign in _OUT_OF_MEMORY):
            report("out-of-memory", detail=said)
        else:
            report("crashed", detail=said)
    os._exit(0)  # tearing down a device context can take seconds


def _die_with_parent() -> None:
    """The parent holds our stdin open for as long as it lives."""
    while os.read(0, 1024):
        pass
    os._exit(1)
