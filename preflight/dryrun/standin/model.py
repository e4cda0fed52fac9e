"""A plain pre-norm transformer of any shape: decoder, encoder or both, dense or with experts, with or without LoRA."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .attention import Backend
from .plan import Plan

_INIT_STD = 0.02
_CLASSES = 2


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, lora_rank: int | None = None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs).normal_(std=_INIT_STD))
        self.adapted = bool(lora_rank)
        if lora_rank:  # in fp32 whatever the base is in, as PEFT keeps them
            self.lora_a = nn.Parameter(torch.empty(lora_rank, inputs, dtype=torch.float32).normal_(std=_INIT_STD))
            self.lora_b = nn.Parameter(torch.zeros(outputs, lora_rank, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        y = functional.linear(x, self.weight)
        if self.adapted:
            y = y + functional.linear(functional.linear(x.float(), self.lora_a), self.lora_b).to(y.dtype)
        return y


class RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        exact = x.float()
        return self.weight * (exact * torch.rsqrt(exact.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def _norm(plan: Plan) -> nn.Module:
    return RmsNorm(plan.hidden) if plan.gated else nn.LayerNorm(plan.hidden)


class Attention(nn.Module):
    def __init__(self, plan: Plan, backend: Backend) -> None:
        super().__init__()
        rank, other_rank = plan.lora_rank, plan.lora_rank if plan.lora_everywhere else None
        self.backend, self.head_dim = backend, plan.head_dim
        self.norm = _norm(plan)
        self.query = Linear(plan.hidden, plan.heads * plan.head_dim, rank)
        self.key = Linear(plan.hidden, plan.kv_heads * plan.head_dim, other_rank)
        self.value = Linear(plan.hidden, plan.kv_heads * plan.head_dim, rank)
        self.output = Linear(plan.heads * plan.head_dim, plan.hidden, other_rank)
        self.query_norm, self.key_norm = (RmsNorm(plan.head_dim) if plan.qk_norm else nn.Identity() for _ in "qk")

    def forward(self, x: Tensor, keep: Tensor | None, causal: bool, memory: Tensor | None = None) -> Tensor:
        x = self.norm(x)
        source = x if memory is None else memory
        query, key, value = (
            projected.unflatten(-1, (-1, self.head_dim)).transpose(1, 2)
            for projected in (self.query(x), self.key(source), self.value(source))
        )
        mixed = self.backend(self.query_norm(query), self.key_norm(key), value, keep, causal)
        output: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return output


class Expert(nn.Module):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        rank = plan.lora_rank if plan.lora_everywhere else None
        self.up = Linear(plan.hidden, plan.ffn, rank)
        self.gate = Linear(plan.hidden, plan.ffn, rank) if plan.gated else None
        self.down = Linear(plan.ffn, plan.hidden, rank)

    def forward(self, x: Tensor) -> Tensor:
        wide = functional.gelu(self.up(x)) if self.gate is None else functional.silu(self.gate(x)) * self.up(x)
        output: Tensor = self.down(wide)
        return output


class FeedForward(nn.Module):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.norm = _norm(plan)
        self.experts = nn.ModuleList(Expert(plan) for _ in range(max(1, plan.experts)))
        self.active = max(1, plan.active_experts)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        if len(self.experts) == 1:
            dense: Tensor = self.experts[0](x)
            return dense
        # Tokens are dealt out evenly, as a balanced router would deal them.
        routed = x.flatten(0, 1).repeat(self.active, 1).tensor_split(len(self.experts))
        outputs = torch.cat([self.experts[index](tokens) for index, tokens in enumerate(routed)])
        return outputs.view(self.active, *x.shape).mean(0)


class Layer(nn.Module):
    def __init__(self, plan: Plan, backend: Backend, causal: bool, cross: bool) -> None:
        super().__init__()
        self.causal = causal
        self.attention = Attention(plan, backend)
        self.cross_attention = Attention(plan, backend) if cross else None
        self.feed_forward = FeedForward(plan)

    def forward(self, x: Tensor, keep: Tensor | None, memory: Tensor | None) -> Tensor:
        x = x + self.attention(x, keep, self.causal)
        if self.cross_attention is not None:
            x = x + self.cross_attention(x, keep, False, memory)
        output: Tensor = x + self.feed_forward(x)
        return output


class Stack(nn.Module):
    def __init__(self, plan: Plan, backend: Backend, depth: int, causal: bool, cross: bool = False) -> None:
        super().__init__()
        self.depth, self.checkpointing = depth, plan.checkpointing
        distinct = math.ceil(depth * plan.layer_share)
        self.layers = nn.ModuleList(Layer(plan, backend, causal, cross) for _ in range(distinct))
        self.norm = _norm(plan)

    def forward(self, x: Tensor, keep: Tensor | None, memory: Tensor | None = None) -> Tensor:
        for index in range(self.depth):
            layer = self.layers[index % len(self.layers)]
            x = (
                checkpoint(layer, x, keep, memory, use_reentrant=False)
                if self.checkpointing
                else layer(x, keep, memory)
            )
        output: Tensor = self.norm(x)
        return output


class StandIn(nn.Module):
    def __init__(self, plan: Plan, backend: Backend) -> None:
        super().__init__()
        self.plan = plan
        own_rows = math.ceil(plan.vocab * plan.vocab_share)
        self.embedding = Linear(plan.hidden, own_rows)
        self.stack = Stack(plan, backend, plan.layers, causal=plan.kind == "decoder")
        self.decoder = Stack(plan, backend, plan.decoder_layers, True, True) if plan.decoder_layers else None
        outputs = _CLASSES if plan.kind == "encoder" else own_rows
        self.head = self.embedding if plan.tied and outputs == own_rows else Linear(plan.hidden, outputs)
        for name, parameter in self.named_parameters():
            parameter.requires_grad_("lora_" in name if plan.lora_rank else not plan.frozen or "norm" in name)

    def forward(self, tokens: Tensor, keep: Tensor | None) -> Tensor:
        """The loss."""
        embedded = functional.embedding(tokens % len(self.embedding.weight), self.embedding.weight)
        x = self.stack(embedded, keep)
        if self.decoder is not None:
            x = self.decoder(embedded, keep, x)
        if self.plan.kind == "encoder":
            return self._summed_loss(x[:, 0], tokens[:, 0] % _CLASSES) / len(tokens)
        x, labels = x.flatten(0, 1), tokens.roll(-1, dims=1).flatten()
        if self.plan.loss_chunk is None:
            return self._summed_loss(x, labels) / len(labels)
        parts = (slice(start, start + self.plan.loss_chunk) for start in range(0, len(labels), self.plan.loss_chunk))
        losses = [checkpoint(self._summed_loss, x[part], labels[part], use_reentrant=False) for part in parts]
        return torch.stack(losses).sum() / len(labels)

    def _summed_loss(self, x: Tensor, labels: Tensor) -> Tensor:
        weight: Tensor = self.head.weight
        if self.plan.kind != "encoder" and len(weight) < self.plan.vocab:  # gathered, as FSDP gathers a shard
            weight = weight.repeat(math.ceil(self.plan.vocab / len(weight)), 1)[: self.plan.vocab]
        return functional.cross_entropy(functional.linear(x, weight).float(), labels, reduction="sum")
