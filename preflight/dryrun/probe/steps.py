"""Watches backward passes, optimizer steps and loaders. A fault in here must never become the job's."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data.dataloader import _BaseDataLoaderIter

from . import graph
from .devices import Host, device_of, peak_private_bytes
from .imports import wrap
from .ledger import Ledger
from .saving import local, try_save
from .session import Session

MOST_PASSES = 1024  # without a step
MOST_SKIPS = 20  # GradScaler halves 65536 at each, so after 16 it scales nothing up


class Steps:
    def __init__(self, session: Session) -> None:
        self.session, self.orders = session, session.orders
        self.device = Host(torch.device("cpu"))
        self.optimizers: list[Any] = []
        self.seen: set[graph.Operation] = set()
        self.depth = 0  # checkpointing calls backward inside backward
        self.rank = 0
        self.has_scaler = False
        self.skips = 0
        self._begin_step()

    def install(self) -> None:
        wrap(torch.autograd, "backward", self._backward)
        wrap(_BaseDataLoaderIter, "__next__", self._next_batch)
        scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
        wrap(scaler, "scale", self._scale)
        wrap(scaler, "update", self._update_scale)
        register_optimizer_step_post_hook(self._after_step)

    def _begin_step(self) -> None:
        self.started = time.perf_counter()
        self.passes = 0
        self.waited: float | None = None  # unknown, rather than zero, without a DataLoader
        self.operations: set[graph.Operation] = set()

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Our own work, which is kept out of the step's time. The device's queue is the job's work."""
        with suppress(Exception):
            self.device.wait()
        start = time.perf_counter()
        with suppress(Exception):
            yield
        self.started += time.perf_counter() - start

    def _backward(self, original: Callable[..., None], tensors: Any, *args: Any, **kwargs: Any) -> None:
        outputs = [tensors] if isinstance(tensors, torch.Tensor) else tensors
        if not self.depth:
            self.passes += 1
            with self._aside():
                self._see_loss(outputs[0])
            if self.passes > MOST_PASSES:
                self.session.halt("stopped", detail=f"{MOST_PASSES:,} backward passes led to no optimizer step")
        with self._aside():
            self.operations |= graph.operations(outputs if isinstance(outputs, (list, tuple)) else ())
        self.depth += 1
        try:
            original(tensors, *args, **kwargs)
        finally:
            self.depth -= 1

    def _see_loss(self, loss: torch.Tensor) -> None:
        is_first = not self.session.is_rank
        if is_first:
            self.session.become_rank(threading.current_thread())
            self.device, self.started = device_of(loss.device), time.perf_counter()  # not from torch's import
            is_joined = torch.distributed.is_available() and torch.distributed.is_initialized()
            self.rank, ranks = (
                (torch.distributed.get_rank(), torch.distributed.get_world_size()) if is_joined else (0, 1)
            )
            self.session.report("training", device=loss.device.type, rank=self.rank, ranks=ranks)
            if self.orders.memory:
                self.device.cap(self.orders.memory)
        # A scaled loss may overflow with nothing wrong.
        if not self.has_scaler and loss.dtype != torch.float16 and not _all_finite([loss.detach()]):
            self._not_finite("the loss")
        if is_first and (found := graph.cross_entropy(loss)) and math.isfinite(found[0]):
            self.session.report("loss", value=found[0], classes=found[1])

    def _not_finite(self, what: str) -> NoReturn:
        self.session.halt("not-finite", detail=f"{what} in step {self.session.steps + 1}")

    def _next_batch(self, original: Callable[[Any], Any], loader: Any) -> Any:
        # Each worker's first batch also pays for its start. Evaluation and threads that load ahead hold no step up.
        is_warm = getattr(loader, "_num_yielded", 0) >= getattr(loader, "_num_workers", 0)
        if not (is_warm and torch.is_grad_enabled() and threading.current_thread() is self.session.rank_thread):
            return original(loader)
        with suppress(Exception):
            self.device.wait()  # the device is not starved while it still has work
        start = time.perf_counter()
        batch = original(loader)
        self.waited = (self.waited or 0) + time.perf_counter() - start
        return batch

    def _scale(self, original: Callable[..., Any], scaler: Any, *args: Any, **kwargs: Any) -> Any:
        self.has_scaler |= scaler.is_enabled()
        return original(scaler, *args, **kwargs)

    def _update_scale(self, original: Callable[..., None], scaler: Any, *args: Any, **kwargs: Any) -> None:
        before = scaler.get_scale()
        original(scaler, *args, **kwargs)
        if scaler.get_scale() < before:
            self.skips += 1
            self.session.report("skipped")
            if self.skips >= MOST_SKIPS:
                self._not_finite(f"the gradients, at each of {self.skips} loss scales,")
            self._begin_step()

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        """Not before it: Lightning runs the backward pass inside the step. Several may follow one backward pass."""
        with self._aside():
            if not any(optimizer is known for known in self.optimizers):
                self.optimizers.append(optimizer)
            if getattr(optimizer, "found_inf", 0):  # a fused optimizer is called even for a step that it skips
                return
            seconds = time.perf_counter() - self.started
            with suppress(Exception):  # the step counts, even if its gradients are of a kind that we cannot read
                if not _all_finite([weight.grad for weight in _weights([optimizer]) if weight.grad is not None]):
                    self.session.steps -= not self.passes  # a second optimizer, in a step that is counted already
                    self._not_finite("the gradients")
            if self.passes:
                self._count(seconds)
        if self.session.steps >= self.orders.steps:
            self._finish()
        if self.passes:
            self._begin_step()

    def _count(self, seconds: float) -> None:
        self.session.steps += 1
        self.skips = 0
        self.seen |= self.operations
        memory: dict[str, int | None] = {}
        with suppress(Exception):
            memory = {**self.device.memory(), "host": peak_private_bytes()}
        self.session.report(
            "step",
            seconds=seconds,
            waited=self.waited,
            operations=sorted([each.kernel or "", each.shape] for each in self.operations),
            parameters=sum(weight.numel() for weight in _weights(self.optimizers)),
            **memory,
        )

    def _finish(self) -> NoReturn:
        with suppress(Exception):
            self.session.report(
                "replayed", seconds=graph.new_shape_seconds(self.seen, self.device.device, self.device.wait)
            )
        if self.orders.save_folder and not self.rank:
            self.session.report("saving")
            self.session.report(
                "saved", **try_save(self.optimizers, self.orders.save_folder, Ledger(self.orders.scratch))
            )
        self.session.halt("done")


def _weights(optimizers: list[Any]) -> list[Any]:
    """Once each, though one optimizer may wrap another."""
    groups = (group for optimizer in optimizers for group in optimizer.param_groups)
    return list({id(weight): weight for group in groups for weight in group["params"]}.values())


def _all_finite(tensors: list[Any]) -> bool:
    """The extremes carry any NaN or infinity. Finding them takes no memory, and one wait for each device."""
    extremes: dict[torch.device, list[torch.Tensor]] = {}
    with torch.no_grad():
        for tensor in map(local, tensors):
            if tensor.numel() and tensor.is_floating_point():
                extremes.setdefault(tensor.device, []).extend(each.isfinite() for each in (tensor.min(), tensor.max()))
        return all(bool(torch.stack(found).all()) for found in extremes.values())
