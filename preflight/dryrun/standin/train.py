"""Builds the stand-in and trains it, reporting each step."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from .attention import Backend
from .device import open_device, peak_host_bytes
from .model import StandIn
from .optimizers import make_optimizers
from .plan import Plan

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# GradScaler starts at 65536 and skips steps until it has come down. We have too few steps to wait for that.
_LOSS_SCALE = 256.0


class Trainer:
    def __init__(self, plan: Plan, differs: Callable[[str], None]) -> None:
        self.plan = plan
        self.backend = Backend(plan, differs)
        torch.manual_seed(0)
        torch.set_default_dtype(DTYPES[plan.weights])  # so that no fp32 copy of a 16-bit model is ever made
        with torch.device(plan.device):
            self.model = StandIn(plan, self.backend)
        torch.set_default_dtype(torch.float32)
        self.weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        # Each weight, and what the optimizer steps for it: an fp32 master copy, or the weight itself.
        copied = plan.master and self.weights[0].dtype != torch.float32
        self.pairs = [(w, torch.nn.Parameter(w.detach().float()) if copied else w) for w in self.weights]
        stepped = [tensor for _, tensor in self.pairs]
        self.optimizers = make_optimizers(plan, stepped, differs)
        self.scale = _LOSS_SCALE if plan.compute == "fp16" and stepped[0].dtype == torch.float32 else 1.0

    def step(self, rows: int, length: int) -> str | None:
        """One optimizer step. Returns what was not finite, if anything."""
        plan = self.plan
        tokens = torch.randint(plan.vocab, (rows, length), device=plan.device)
        keep = None
        if plan.padded:  # rows run from the full length down to half of it
            lengths = torch.linspace(length, max(1, length // 2), rows, device=plan.device)
            keep = torch.arange(length, device=plan.device) < lengths[:, None]
        mixed = plan.compute not in ("fp32", plan.weights)
        precision: Any = torch.autocast(plan.device, DTYPES[plan.compute]) if mixed else nullcontext()
        with precision:
            loss = self.model(tokens, keep)
        (loss * self.scale).backward()
        found = {"the loss": _finite([loss.detach()]), "the gradients": self._hand_over_gradients()}
        for optimizer in self.optimizers:
            optimizer.step()
        with torch.no_grad():
            for weight, stepped in self.pairs:
                if stepped is not weight:
                    weight.copy_(stepped)
                stepped.grad = None
                if plan.accumulates:  # gradients are then alive during the next forward pass, which is the peak
                    weight.grad = torch.zeros_like(weight)
        found["the weights"] = _finite([weight.detach() for weight in self.weights])
        return next((what for what, finite in found.items() if not finite.item()), None)

    def _hand_over_gradients(self) -> torch.Tensor:
        """Unscaled, to the tensors that the optimizer steps. Returns whether all are finite."""
        for weight, stepped in self.pairs:
            if stepped is not weight and weight.grad is not None:
                stepped.grad, weight.grad = weight.grad.float(), None
        gradients = [stepped.grad for _, stepped in self.pairs if stepped.grad is not None]
        if self.scale != 1:
            for gradient in gradients:
                gradient.div_(self.scale)
        return _finite(gradients)


def _finite(tensors: list[torch.Tensor]) -> torch.Tensor:
    """The extremes carry any NaN or infinity, and finding them allocates nothing of a tensor's size."""
    extremes = [extreme.float() for tensor in tensors if tensor.numel() for extreme in (tensor.min(), tensor.max())]
    return torch.stack(extremes).isfinite().all()


def train(plan: Plan, report: Callable[..., None]) -> None:
    device = open_device(plan.device, plan.gpu_index)
    # The first optimizer imports much of torch, which must not count against the cap.
    torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=0.1).step()
    device.cap(plan.memory_cap, DTYPES[plan.compute])
    report("building")
    trainer = Trainer(plan, lambda difference: report("differs", detail=difference))
    report("built", parameters=sum(weight.numel() for weight in trainer.model.parameters()))
    # Each other shape runs twice: the difference is what seeing it for the first time cost.
    for rows, length in [plan.shapes[0]] * plan.steps + [shape for shape in plan.shapes[1:] for _ in range(2)]:
        device.wait()
        start = time.perf_counter()
        not_finite = trainer.step(rows, length)
        device.wait()
        report(
            "step",
            shape=[rows, length],
            seconds=time.perf_counter() - start,
            not_finite=not_finite,
            kernel=trainer.backend.kernel,
            peak_device=device.peak(),
            peak_host=peak_host_bytes(),
        )
        if not_finite:
            return
