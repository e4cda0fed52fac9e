"""The config's optimizer, or the nearest that this Python has."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch.optim import Optimizer

from .plan import Plan

# Adam's update is far larger than that of optimizers with another scale of rate, so their rate is not carried over.
_SAFE_LR = 1e-4


def make_optimizers(plan: Plan, weights: list[torch.nn.Parameter], differs: Callable[[str], None]) -> list[Optimizer]:
    name, lr = plan.optimizer, plan.lr
    if name == "adamw":
        fused = True if plan.fused and (plan.device == "cuda" or torch.__version__ >= "2.4") else None
        return [torch.optim.AdamW(weights, lr=lr, eps=plan.eps, fused=fused)]
    if name == "sgd":
        return [torch.optim.SGD(weights, lr=lr)]
    if name == "adafactor" and hasattr(torch.optim, "Adafactor"):
        return [torch.optim.Adafactor(weights, lr=lr)]
    if name == "muon" and hasattr(torch.optim, "Muon"):  # it takes matrices only
        vectors = [weight for weight in weights if weight.ndim != 2]
        muon = torch.optim.Muon([weight for weight in weights if weight.ndim == 2], lr=lr)
        return [muon, torch.optim.AdamW(vectors, lr=_SAFE_LR)] if vectors else [muon]
    if name == "adamw-8bit" and plan.device == "cuda":
        try:
            from bitsandbytes.optim import AdamW8bit

            return [AdamW8bit(weights, lr=lr, eps=plan.eps)]
        except ImportError:
            pass
    if name == "other":
        differs("AdamW stands in for the optimizer")
        return [torch.optim.AdamW(weights, lr=_SAFE_LR, eps=1e-4)]
    # The stand-in must not need more memory than the real optimizer, or it would raise a false alarm.
    momentum = 0.0 if name == "adafactor" or (name == "adamw-8bit" and weights[0].element_size() > 2) else 0.9
    differs(f"SGD, which keeps no more state, stands in for {name}")
    return [torch.optim.SGD(weights, lr=_SAFE_LR, momentum=momentum)]
