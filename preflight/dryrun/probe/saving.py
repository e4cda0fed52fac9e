"""`--try-save`: writes the model's and the optimizers' state beside the checkpoints, and reads it back."""

from __future__ import annotations

import gc
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from .ledger import Ledger


def try_save(optimizers: Sequence[Any], folder: str, made: Ledger) -> dict[str, Any]:
    path = os.path.join(folder, f".preflight-trial-{os.getpid()}")
    try:
        state = {"model": _weights(optimizers), "optimizers": [each.state_dict() for each in optimizers]}
        tensors = list(_tensors(state))
        need = sum({each.data_ptr(): each.numel() * each.element_size() for each in tensors}.values())
        if need > (free := shutil.disk_usage(folder).free):  # filling the disk could end other jobs
            return {"error": f"it takes {need:,} bytes, and {free:,} are free"}
        made.add(path)
        start = time.perf_counter()
        with open(path, "xb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        saved = time.perf_counter()
        back = list(_tensors(torch.load(path, map_location="cpu", mmap=True, weights_only=False)))
        if len(back) != len(tensors) or not all(_same(each, back[index]) for index, each in enumerate(tensors)):
            return {"error": "what was read back differs from what was saved"}
        return {"bytes": os.path.getsize(path), "seconds": saved - start, "load_seconds": time.perf_counter() - saved}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"[:300]}


def _weights(optimizers: Sequence[Any]) -> Any:
    """Of the largest module that holds a trained weight, since frozen weights and buffers are saved too."""
    trained = [weight for each in optimizers for group in each.param_groups for weight in group["params"]]
    known = set(map(id, trained))
    modules = [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Module)]
    owners = [each for each in modules if hasattr(each, "_modules") and known & set(map(id, each.parameters()))]
    if not owners:
        return trained
    model = max(owners, key=lambda each: len(list(each.modules())))
    if any(type(each).__name__ == "FullyShardedDataParallel" for each in model.modules()):
        return [weight.detach() for weight in model.parameters()]  # its state_dict would wait for the other ranks
    return model.state_dict()


def local(tensor: Any) -> Any:
    """This rank's part of a sharded tensor, or the values of a sparse one."""
    tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
    return tensor._values() if tensor.is_sparse else tensor


def _tensors(state: Any) -> Iterator[torch.Tensor]:
    if isinstance(state, torch.Tensor):
        yield local(state).detach()
    elif isinstance(state, (dict, list, tuple)):
        for part in state.values() if isinstance(state, dict) else state:
            yield from _tensors(part)


def _same(saved: torch.Tensor, read: torch.Tensor) -> bool:
    """Bit for bit, so that a NaN equals itself."""
    return torch.equal(*(each.cpu().contiguous().view(-1).view(torch.uint8) for each in (saved, read)))
