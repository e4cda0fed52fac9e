"""The attention backends. Each takes and gives [rows, heads, length, head width]."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .plan import Plan

# The autograd node of SDPA's output names the kernel that PyTorch chose.
_KERNELS = {"Cudnn": "cudnn", "Efficient": "efficient", "Flash": "flash"}


class Backend:
    def __init__(self, plan: Plan, differs: Callable[[str], None]) -> None:
        self.name, self.dropout = plan.attention, plan.dropout
        self.kernel: str | None = None  # the one that really ran
        if self.name == "flash" and plan.device == "cuda" and plan.compute != "fp32":
            try:
                from flash_attn import flash_attn_func

                self._flash_attn = flash_attn_func
                return
            except ImportError:
                pass
        if self.name not in ("sdpa", "eager"):
            differs(f"PyTorch's SDPA without cuDNN stands in for {self.name} attention")
            self.name = "unmasked"
        if plan.device == "cuda" and (self.name == "unmasked" or not plan.cudnn):
            torch.backends.cuda.enable_cudnn_sdp(False)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, keep: Tensor | None, causal: bool) -> Tensor:
        """`keep` marks the key positions that are not padding. Variable-length kernels need no mask for it."""
        query, key = query.to(value.dtype), key.to(value.dtype)
        if self.name == "flash":
            self.kernel = "flash-attn"
            rows_first = (tensor.transpose(1, 2) for tensor in (query, key, value))
            output: Tensor = self._flash_attn(*rows_first, dropout_p=self.dropout, causal=causal)
            return output.transpose(1, 2)
        if (groups := query.shape[1] // key.shape[1]) > 1:
            key, value = key.repeat_interleave(groups, dim=1), value.repeat_interleave(groups, dim=1)
        mask = None if keep is None or self.name == "unmasked" else keep[:, None, None, :]
        if causal and (mask is not None or self.name == "eager"):
            earlier = torch.ones(query.shape[2], key.shape[2], dtype=torch.bool, device=query.device).tril()
            mask, causal = earlier if mask is None else mask & earlier, False
        if self.name == "eager":
            return self._eager(query, key, value, mask)
        output = functional.scaled_dot_product_attention(query, key, value, mask, self.dropout, is_causal=causal)
        if output.grad_fn is not None:
            self.kernel = _kernel_of(output.grad_fn)
        return output

    def _eager(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        self.kernel = "eager"
        scores: Tensor = query @ key.transpose(2, 3) * query.shape[-1] ** -0.5
        if mask is not None:
            scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
        weights = scores.softmax(-1, dtype=torch.float32).to(value.dtype)
        return functional.dropout(weights, self.dropout) @ value


def _kernel_of(node: torch.autograd.graph.Node) -> str:
    # A head width that had to be padded puts a slice on top of the kernel's node.
    names = " ".join([node.name(), *(parent.name() for parent, _ in node.next_functions if parent is not None)])
    return next((kernel for sign, kernel in _KERNELS.items() if sign in names), "math")
