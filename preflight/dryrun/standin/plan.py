"""What the parent asks the child to do. It travels as one line of JSON."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    device: str
    gpu_index: int
    memory_cap: int  # bytes
    steps: int
    shapes: list[tuple[int, int]]  # rows and length, the largest first
    padded: bool
    accumulates: bool

    kind: str
    layers: int
    decoder_layers: int
    layer_share: float  # the share of layers that have weights of their own; the others reuse those
    vocab_share: float  # likewise for the rows of the embedding and the head
    frozen: bool
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn: int
    gated: bool
    experts: int
    active_experts: int
    vocab: int
    tied: bool
    qk_norm: bool
    lora_rank: int | None
    lora_everywhere: bool

    compute: str
    weights: str
    master: bool
    attention: str
    cudnn: bool
    dropout: float
    checkpointing: bool
    loss_chunk: int | None
    optimizer: str
    fused: bool
    lr: float
    eps: float
