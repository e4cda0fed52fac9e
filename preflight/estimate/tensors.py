"""The live tensors of one training step, in bytes. The peak is the larger of two moments, not their sum."""

import re

from preflight.estimate.constants import LOSS_CHUNK_TOKENS, QUANTIZATION_OVERHEAD
from preflight.estimate.workload import Workload

Parts = dict[str, float]

BYTES = {"fp32": 4, "bf16": 2, "fp16": 2}
SHARDING_LEVELS = ("none", "optimizer", "gradients", "full")

# State tensors of the weights' own type, and further bytes a parameter.
OPTIMIZER_STATE = {
    "adamw": (2, 0),
    "adamw-8bit": (0, 2),
    "adafactor": (0, 0),
    "lion": (1, 0),
    "muon": (1, 0),
    "sgd": (0, 0),
    "other": (2, 0),
}


def peak(work: Workload, activation_share: float = 1.0) -> Parts:
    state = _state(work)
    # Gradients exist before backward only when an earlier pass, or DDP's buckets, left them there.
    lingering = work.accumulates or (work.gpus > 1 and work.sharding in ("none", "optimizer"))
    backward = state | {
        "gradients": state["gradients"] if lingering else 0,
        "activations": _activations(work) * activation_share,
        "logits": _logits(work) * activation_share,
        "buffers": _weight_copies(work) * activation_share,
    }
    step = state | {"activations": 0, "logits": 0, "buffers": _step_temporaries(work) * activation_share}
    return max(backward, step, key=lambda parts: sum(parts.values()))


def lora_params(work: Workload) -> int:
    shape = work.shape
    modules = {
        r"q|query|q_proj|wq|c_attn|query_key_value|qkv_proj": shape.hidden + shape.query_width,
        r"k|key|k_proj|wk|c_attn|query_key_value|qkv_proj": shape.hidden + shape.kv_width,
        r"v|value|v_proj|wv|c_attn|query_key_value|qkv_proj": shape.hidden + shape.kv_width,
        r"o|o_proj|out_proj|wo|c_proj|dense": shape.hidden + shape.query_width,
        r"up_proj|gate_up_proj|w1|wi|fc1|c_fc|dense_h_to_4h": shape.hidden + shape.ffn,
        r"down_proj|fc2|c_proj|dense_4h_to_h": shape.hidden + shape.ffn,
        r"gate_proj|gate_up_proj|w2|w3": (shape.hidden + shape.ffn) * shape.gated,
    }
    adapted = (
        width
        for names, width in modules.items()
        if any(re.fullmatch(f"{names}|all|all-linear", target) for target in work.lora_targets)
    )
    return (work.lora_rank or 0) * sum(adapted) * shape.depth


def _trainable(work: Workload) -> tuple[float, int]:
    """How many parameters train, and the bytes of each."""
    if work.lora_rank:
        return lora_params(work), BYTES[work.adapters]
    return 0 if work.frozen or work.quantized_bits else work.params, BYTES[work.weights]


def _share(work: Workload, sharded_from: str) -> float:
    """The share that one device holds of something that is sharded from this level on."""
    is_sharded = SHARDING_LEVELS.index(work.sharding) >= SHARDING_LEVELS.index(sharded_from)
    if is_sharded:
        return 1 / work.shard_group
    # Context parallelism splits the tokens and not the weights. Experts are taken to be nearly all of the weights.
    return work.context / work.model_split / work.expert


def _largest_tensor(work: Workload) -> float:
    return min(_trainable(work)[0], work.shape.hidden * max(work.shape.vocab, work.shape.ffn))


def _state(work: Workload) -> Parts:
    trainable, size = _trainable(work)
    base: float = work.params * BYTES[work.weights]
    if work.quantized_bits:  # embeddings are not quantised
        embeddings = min(work.params, work.shape.embedding_params)
        packed = work.quantized_bits / 8 + QUANTIZATION_OVERHEAD
        base = embeddings * BYTES[work.weights] + (work.params - embeddings) * packed
    # With LoRA, the reference is the base model with its adapters switched off.
    weights = base + (trainable * size if work.lora_rank else base * work.reference_model)
    weights += work.teacher_params * BYTES[work.weights]
    # A step in the backward pass frees each gradient as soon as it is made.
    gradients = _largest_tensor(work) if work.in_backward else trainable
    tensors, extra = OPTIMIZER_STATE[work.optimizer]
    optimizer = 4 + 4 * tensors if work.master and size < 4 else size * tensors
    on_device = 0 if work.offload else 1
    return {
        "weights": weights * _share(work, "full") * (on_device if work.sharding == "full" or work.gpus == 1 else 1),
        "gradients": gradients * size * _share(work, "gradients") * on_device,
        "optimizer": trainable * (optimizer + extra) * _share(work, "optimizer") * (0 if work.paged else on_device),
    }


def _step_temporaries(work: Workload) -> float:
    """Adam's foreach form, the default on CUDA, holds one more tensor for each parameter."""
    if work.optimizer != "adamw" or work.fused or work.offload or work.paged:
        return 0
    trainable, size = _trainable(work)
    if work.in_backward:
        return size * _largest_tensor(work) * _share(work, "optimizer")
    if work.device != "cuda":  # the plain loop holds two of the largest tensor
        return 2 * size * _largest_tensor(work)
    return trainable * size * _share(work, "optimizer")


def _is_mixed(work: Workload) -> bool:
    return BYTES[work.compute] < BYTES[work.weights]


def _weight_copies(work: Workload) -> float:
    """Weights in the form that the matrix products take them: cast by autocast, or gathered from their shards."""
    shape, size = work.shape, BYTES[work.compute]
    layer = max(0, work.params - shape.embedding_params) / shape.depth / work.expert
    if work.sharding == "full":
        return (2 * layer + min(work.params, shape.embedding_params)) * size / work.model_split
    if not _is_mixed(work) or work.quantized_bits:
        return 0
    kept = layer if work.checkpointing else layer * shape.depth
    return (kept + shape.vocab * shape.hidden) * size / work.model_split


def _activations(work: Workload) -> float:
    """What autograd saves for backward. For Llama this is the closed form of a tensor-by-tensor trace."""
    shape, size = work.shape, BYTES[work.compute]
    stream = max(size, BYTES[work.weights])  # under autocast, the residual stream stays in the weights' type
    # Gated models write RMSNorm out by hand, which saves an fp32 input and the normalised value. LayerNorm is fused.
    norm = shape.hidden * (4 + stream if shape.gated else stream)
    # A block's linear layers share their input, unless autocast makes a copy for each.
    inputs = (3, 2 if shape.gated else 1) if _is_mixed(work) else (1, 1)
    attention = norm + size * (inputs[0] * shape.hidden + 2 * shape.query_width + 2 * shape.kv_width)
    attention += shape.heads * (4 + work.length * _score_bytes(work))
    width = shape.ffn * max(1, shape.active_experts)
    feed_forward = norm + size * (inputs[1] * shape.hidden + (4 if shape.gated else 2) * width)
    layers: float = shape.attention_blocks * attention + shape.depth * feed_forward
    # One layer at a time is rebuilt, or fetched from the host, after the logits are freed.
    rebuilt = max(0, 1.5 * layers / shape.depth - _logits(work) / (work.rows * work.length))
    if work.activation_offload:
        layers = rebuilt
    elif work.checkpointing:  # each layer's input is kept
        layers = work.recomputed * (shape.depth * shape.hidden * stream + rebuilt) + (1 - work.recomputed) * layers
    return work.rows * work.length * (layers + norm + size * shape.hidden) / work.model_split


def _score_bytes(work: Workload) -> int:
    """Bytes kept for each pair of positions. Fused kernels keep none."""
    # SDPA has no fused kernel for training on MPS, nor for dropout on the CPU.
    unfused_sdpa = work.device == "mps" or (work.device == "cpu" and work.dropout > 0)
    if work.attention != "eager" and not unfused_sdpa:
        return 0
    size = BYTES[work.compute] if work.attention == "eager" else 4
    if work.dropout:  # the fp32 softmax, the mask, and what is left
        return 4 + 1 + size
    return 4 if size == 4 else 4 + size


def _logits(work: Workload) -> float:
    """The log-probabilities and two gradients, all in fp32. An encoder is taken to have a small head."""
    if work.shape.kind == "encoder":
        return 0
    tokens = work.rows * work.length
    return 12 * work.shape.vocab * (min(tokens, LOSS_CHUNK_TOKENS) if work.chunked_loss else tokens) / work.model_split
