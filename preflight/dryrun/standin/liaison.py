"""A rank's way to the others: a child that answers its parent's requests, a line of JSON each, from torch's store.

It is apart from the stand-in, so that it can still tell rank 0 when that has run out of memory or crashed.
"""

from __future__ import annotations

import itertools
import json
import os
import queue
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import IO, Any

_BEAT_SECONDS = 0.25
_FAREWELL_SECONDS = 2
# The store may be torchrun's, in which the real job will meet. Nothing outside this prefix is touched.
_PREFIX = "preflight"


class Liaison:
    def __init__(self) -> None:
        self._farewell: tuple[str, str] | None = None

    def open(self, host: str, port: int, serves: bool, seconds: float) -> str:
        """Returns this Python's version."""
        distributed = _distributed()

        def connect(as_server: bool) -> Any:
            # With no world size, the store keeps no count of workers for the real job to find already raised.
            patience = timedelta(seconds=seconds)
            store = distributed.TCPStore(host, port, is_master=as_server, timeout=patience, wait_for_workers=False)
            return distributed.PrefixStore(_PREFIX, store)

        self._connect, self._store = connect, connect(serves)
        return sys.version.split()[0]

    def put(self, key: str, value: Any) -> None:
        self._store.set(key, json.dumps(value))

    def get(self, keys: list[str]) -> dict[str, Any]:
        """Those that are there. It never waits."""
        return {key: json.loads(self._store.get(key)) for key in keys if self._store.check([key])}

    def attend(self, beat_key: str, farewell_key: str, farewell: str) -> None:
        """From now on, show that this rank lives, and leave word if the parent goes."""
        self._farewell = farewell_key, farewell
        threading.Thread(target=self._beat, args=(beat_key,), daemon=True).start()

    def all_reduce(self, key: str, group: str, order: dict[str, Any]) -> None:
        """Puts the result under `key`. A collective can hang for good, so it has its own thread and connection."""

        def work() -> None:
            try:
                from .collective import time_all_reduce

                result = time_all_reduce(_distributed().PrefixStore(group, self._connect(False)), **order)
            except Exception as error:
                result = {"fault": _in_words(error)}
            self.put(key, result)

        threading.Thread(target=work, daemon=True).start()

    def leave(self) -> None:
        if self._farewell and not self.get([self._farewell[0]]):
            self.put(*self._farewell)
            self.get([self._farewell[0]])  # only an answer shows that it has got there

    def _beat(self, key: str) -> None:
        with suppress(RuntimeError):  # the store has closed
            for count in itertools.count():
                self.put(key, count)
                time.sleep(_BEAT_SECONDS)


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints
    liaison = Liaison()
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    listener = threading.Thread(target=_listen, args=(liaison, requests), daemon=True)
    listener.start()
    with suppress(BrokenPipeError):
        _answer(liaison, requests, answers)
    listener.join()  # the parent has died before its answer, and word of that must still go out


def _answer(liaison: Liaison, requests: queue.SimpleQueue[str], answers: IO[str]) -> None:
    while True:
        verb, arguments = json.loads(requests.get())
        try:
            answer = {"answer": getattr(liaison, verb)(*arguments)}
        except Exception as error:
            lacks_torch = isinstance(error, ModuleNotFoundError) and error.name == "torch"
            answer = {"answer": None, "fault": _in_words(error), "lacks_torch": lacks_torch}
        answers.write("\n" + json.dumps(answer) + "\n")
        answers.flush()


def _listen(liaison: Liaison, requests: queue.SimpleQueue[str]) -> None:
    """The parent holds our stdin open for as long as it lives."""
    for line in sys.stdin:
        requests.put(line)
    threading.Timer(_FAREWELL_SECONDS, os._exit, [0]).start()
    with suppress(RuntimeError):
        liaison.leave()
    os._exit(0)


def _distributed() -> Any:
    """Imported on need, so that a Python without torch can still answer."""
    import torch.distributed

    return torch.distributed


def _in_words(error: Exception) -> str:
    """Without the C++ stack that torch appends."""
    text = str(error).partition("Exception raised from")[0]
    return " ".join(text.split()) or type(error).__name__
