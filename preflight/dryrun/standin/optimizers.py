"""The config's optimizer, or the nearest that this Python has."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch.optim import Optimizer

from .plan import Plan

# Optimizers have different scales of rate, so one that stands in for another does not take its rate.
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
        matrices = [weight for weight in weights if weight.ndim == 2]
        vectors = [weight for weight in weights if weight.ndim != 2]
        muon: list[Optimizer] = [torch.optim.Muon(matrices, lr=lr)] if matrices else []
        return [*muon, torch.optim.AdamW(vectors, lr=_SAFE_LR)] if vectors else muon
    if name == "adamw-8bit" and plan.device == "cuda":
        try:
            from bitsandbytes.optim import AdamW8bit

            return [AdamW8bit(weights, lr=lr, eps=plan.eps)]
        except ImportError:
            pass
    # The stand-in must not need more memory than the real optimizer, or it would raise a false alarm.
    keeps_a_tensor = name in ("lion", "muon") or (name == "adamw-8bit" and weights[0].element_size() == 2)
    differs(f"SGD, which keeps no more state, stands in for {'the optimizer' if name == 'other' else name}")
    return [torch.optim.SGD(weights, lr=_SAFE_LR, momentum=0.9 if keeps_a_tensor else 0.0)]
