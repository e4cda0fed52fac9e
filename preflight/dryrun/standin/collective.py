"""Times an all-reduce of a model's gradients, through one bucket that is used again and again."""

from __future__ import annotations

import math
import os
import statistics
import time
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from .device import open_device

_ROUNDS = 3
_FLOAT_BYTES = 4


def time_all_reduce(
    store: Any,
    rank: int,
    world_size: int,
    gpu_index: int | None,
    size: int,
    bucket_size: int,
    budget: float,
    seconds: float,
) -> dict[str, Any]:
    """Sends `size` bytes, or as many as fit in `budget` seconds. It fails after `seconds`."""
    uses_nccl = gpu_index is not None and distributed.is_nccl_available()
    backend, device = "nccl" if uses_nccl else "gloo", open_device("cuda" if uses_nccl else "cpu", gpu_index or 0)
    if uses_nccl:  # torchrun's setting has NCCL's watchdog abort the process. Mode 2 only cleans up
        os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "2"
    distributed.init_process_group(
        backend, store=store, rank=rank, world_size=world_size, timeout=timedelta(seconds=seconds)
    )
    # The current device is this thread's own, which is how NCCL learns the rank's GPU.
    bucket = torch.ones(max(1, bucket_size // _FLOAT_BYTES), dtype=torch.float32, device=device.name)
    distributed.all_reduce(bucket)  # the first also makes the connections
    if not bucket.min().item() == bucket.max().item() == world_size:
        raise RuntimeError(f"the sum of {world_size} ones came back wrong")
    bucket.zero_()

    def timed(buckets: int) -> float:
        """The slowest rank's time. Every rank gets that figure, so all decide alike, and leave together."""
        device.wait()
        start = time.perf_counter()
        for _ in range(buckets):
            distributed.all_reduce(bucket)
        device.wait()
        elapsed = torch.tensor([time.perf_counter() - start], device=device.name)
        distributed.all_reduce(elapsed, distributed.ReduceOp.MAX)
        return max(elapsed.item(), 1e-9)

    bucket_size = bucket.numel() * _FLOAT_BYTES
    affordable = int(budget / _ROUNDS / min(timed(1), timed(1)))
    buckets = max(1, min(math.ceil(size / bucket_size), affordable))
    elapsed = statistics.median(timed(buckets) for _ in range(_ROUNDS))
    return {"backend": backend, "timed_bytes": buckets * bucket_size, "seconds": elapsed}
