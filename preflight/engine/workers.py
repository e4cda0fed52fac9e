"""Shares the files of a large folder among forked processes, which start with all that is loaded by then."""

import mmap
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO, TypeVar

from preflight.core.secrets import note_all, noted

Item = TypeVar("Item")
Result = TypeVar("Result")


def shared_out(work: Callable[[Item], Result], items: Sequence[Item], processes: int) -> Iterator[Result]:
    """As `map`. Whatever a worker did not hand in is done here, so its errors are raised here too, in their order."""
    done: dict[int, Result] = {}
    with mmap.mmap(-1, len(items)) as taken, ExitStack() as workers:

        def share(number: int) -> dict[int, Result]:
            """Its own stretch, where files are alike, and then what is left. A race only does an item twice."""
            results = {}
            start, end = (len(items) * each // processes for each in (number, number + 1))
            with suppress(Exception):
                for index in (*range(start, end), *reversed(range(len(items)))):
                    if not taken[index]:
                        taken[index] = 1
                        results[index] = work(items[index])
            return results

        pipes = []
        with suppress(OSError):  # a limit on processes or files
            for number in range(1, processes if threading.active_count() == 1 else 1):
                pipes.append(_fork(share, number, workers))
        done |= share(0)
        for pipe in pipes:
            with suppress(EOFError, pickle.UnpicklingError):
                results, secrets = pickle.load(pipe)
                note_all(secrets)
                done |= results
    for index, item in enumerate(items):
        yield done.pop(index) if index in done else work(item)


def _fork(share: Callable[[int], object], number: int, workers: ExitStack) -> BinaryIO:
    """The pipe on which it answers. It is ended with `workers`."""
    reading, writing = os.pipe()
    answer = workers.enter_context(open(reading, "rb"))  # noqa: SIM115
    with open(writing, "wb") as pipe:
        if (pid := os.fork()) == 0:
            try:
                answer.close()
                pickle.dump((share(number), noted()), pipe)
                pipe.flush()
            finally:
                os._exit(0)
    workers.callback(_end, pid)
    return answer


def _end(pid: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        if os.waitpid(pid, os.WNOHANG) == (0, 0):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
