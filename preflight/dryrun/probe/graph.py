"""Reads the autograd graph of a loss. Replacing torch's functions instead would break TorchScript and compilation."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.nn import functional

# By the name of the node. SDPA's own softmax shows that it fell back on the math path.
_KERNELS = {
    "ScaledDotProductCudnn": "cudnn",
    "ScaledDotProductEfficient": "efficient",
    "ScaledDotProductFlash": "flash",
    "SafeSoftmax": "math",
    "FlashAttn": "flash-attn",
    "FlexAttention": "flex",
}
_SHAPED = re.compile("|".join([*_KERNELS, "^Convolution", "^Embedding", "^CompiledFunction"]))
_BACKENDS = {"cudnn": "CUDNN_ATTENTION", "efficient": "EFFICIENT_ATTENTION", "flash": "FLASH_ATTENTION"}
_NEAR_THE_LOSS = 40  # nodes


class Operation(NamedTuple):
    kernel: str | None  # None where it is no attention
    shape: tuple[int, ...]  # of its output
    dtype: torch.dtype


def _nodes(outputs: Iterable[torch.Tensor]) -> Iterator[Any]:
    waiting = deque(output.grad_fn for output in outputs if output.grad_fn is not None)
    seen = set(waiting)
    while waiting:
        yield (node := waiting.popleft())
        for parent, _ in node.next_functions:
            if parent is not None and parent not in seen:
                seen.add(parent)
                waiting.append(parent)


def operations(outputs: Iterable[torch.Tensor]) -> set[Operation]:
    """Those whose kernels are chosen or built for each shape."""
    found = set()
    for node in _nodes(outputs):
        if match := _SHAPED.search(node.name()):
            for output in node._input_metadata[:1]:
                found.add(Operation(_KERNELS.get(match[0]), tuple(output.shape), output.dtype))
    return found


def cross_entropy(loss: torch.Tensor) -> tuple[float, int] | None:
    """Its mean, and the number of classes. The loss itself may have been scaled, summed or divided."""
    for node in islice(_nodes([loss]), _NEAR_THE_LOSS):
        # Reading what is packed would set off a recomputation, or a copy from the host.
        if node.name().startswith("NllLoss") and getattr(node._raw_saved_self, "unpack_hook", None) is None:
            with torch.no_grad():
                scores, targets = node._saved_self, node._saved_target
                if any("LogSoftmax" in each.name() for each in islice(_nodes([scores]), 3)):
                    each = functional.nll_loss(scores, targets, ignore_index=_signed(node), reduction="none")
                    return float(each.float().sum() / (targets != _signed(node)).sum()), scores.shape[1]
    return None


def _signed(node: Any) -> int:
    index: int = node._saved_ignore_index
    return index - 2**64 if index >= 2**63 else index


def new_shape_seconds(seen: Iterable[Operation], device: torch.device, wait: Callable[[], None]) -> float | None:
    """Runs the job's attention kernel twice at each of two new lengths, for a job in which no shape came twice."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    attended = [each for each in seen if each.kernel in _BACKENDS and len(each.shape) == 4]
    lengths = {each.shape[2] for each in attended}
    if len(lengths) < 2:
        return None
    kernel, (rows, heads, shortest, width), dtype = min(attended, key=lambda each: each.shape[2])

    def seconds(length: int) -> float:
        query = torch.zeros(rows, heads, length, width, dtype=dtype, device=device, requires_grad=True)
        wait()
        start = time.perf_counter()
        with torch.enable_grad(), sdpa_kernel(getattr(SDPBackend, _BACKENDS[str(kernel)])):
            torch.autograd.grad(functional.scaled_dot_product_attention(query, query, query).sum(), query)
        wait()
        return time.perf_counter() - start

    unseen = (length for length in range(shortest + 8, 2**31, 8) if length not in lengths)
    return max(0.0, min(seconds(length) - seconds(length) for length in islice(unseen, 2)))
