"""Takes files a few at a time, in one process or several."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TypeVar

from preflight.engine.discovery import Candidate

T = TypeVar("T")

_BATCH_FILES, _BATCH_BYTES = 16, 2**16
_LEAST_BATCHES = 3  # for another process to be worth starting


def in_batches(
    read: Callable[[list[Candidate]], list[T]], items: Iterable[Candidate], processes: int, is_run: Callable[[T], bool]
) -> Iterator[T]:
    """What `read` makes of each item, in their order."""
    waiting = iter(items)
    for item in waiting:
        yield (outcome := read([item])[0])
        if is_run(outcome):  # the rules are loaded and the machine is probed, so no worker has to
            break
    batches = list(_batches(waiting))
    if (processes := min(processes, len(batches) // _LEAST_BATCHES)) < 2:
        yield from chain.from_iterable(map(read, batches))
    else:
        from preflight.engine.workers import shared_out

        yield from chain.from_iterable(shared_out(read, batches, processes))


def _batches(items: Iterable[Candidate]) -> Iterator[list[Candidate]]:
    """A few small files, or one large one."""
    batch: list[Candidate] = []
    held = 0
    for item in items:
        size = _BATCH_BYTES // _BATCH_FILES
        with suppress(OSError, ValueError):
            size = max(size, os.path.getsize(item.path))
        if batch and held + size > _BATCH_BYTES:
            yield batch
            batch, held = [], 0
        batch.append(item)
        held += size
    yield from [batch] if batch else []
