"""The bytes that grow with the model: weights, gradients, the optimizer's state, and working copies of them."""

from preflight.core.run import SHARDING_LEVELS
from preflight.estimate import constants
from preflight.estimate.linears import lora_params
from preflight.estimate.workload import BYTES, Workload

# State tensors of the weights' own type, and further bytes a parameter.
OPTIMIZER_STATE = {
    "adamw": (2, 0.0),
    "adamw-8bit": (0, 2 + 8 / 256),  # two fp32 scales for each block
    "adafactor": (0, 0.0),  # a row and a column for each matrix
    "lion": (1, 0.0),
    "muon": (1, 0.0),
    "sgd": (0, 0.0),
    "other": (0, 0.0),  # unless `optimizers.py` knows it
}


def trainable(work: Workload) -> tuple[float, int]:
    """How many parameters train, and the bytes of each. FSDP's master weights are the shards themselves."""
    count = lora_params(work) if work.lora_rank else work.params * work.trains_base
    if work.master and work.fsdp:
        return count, 4
    if work.lora_rank and work.engine != "deepspeed":  # which casts the adapters with the rest
        return count, BYTES[work.adapters]
    return count, BYTES[work.weights]


def weights(work: Workload) -> float:
    count, size = trainable(work)
    own = count * size + (0 if work.trains_base else _frozen_bytes(work))
    # With LoRA, the reference is the base model with its adapters switched off.
    others = _frozen_bytes(work) * (work.reference_model and not work.lora_rank)
    others += work.teacher_params * BYTES[work.weights]
    # FSDP stores shards at every level. At the lower one it keeps the gathered weights too, from forward to backward.
    share = _share(work, "gradients" if work.fsdp else "full")
    return 0 if work.weight_offload else (own + others) * share


def gradients(work: Workload) -> float:
    count, size = trainable(work)
    if work.in_backward or (work.offload and (work.engine != "deepspeed" or work.sharding != "optimizer")):
        return 0  # each is used or sent away as soon as it is made
    if work.defers_reduction:
        return count * size * _unsharded_share(work)
    return count * (4 if work.master and work.engine == "megatron" else size) * _share(work, "gradients")


def gradients_linger(work: Workload) -> bool:
    """Whether they exist before the backward pass: from an earlier pass, or in a buffer that is never freed."""
    return work.accumulates or work.engine == "megatron" or (work.engine == "deepspeed" and work.sharding == "full")


def optimizer(work: Workload) -> float:
    """The master weights and the state, wherever a paged optimizer's may be."""
    if work.offload:
        return 0
    count, size = trainable(work)
    tensors, extra = work.other_state or OPTIMIZER_STATE[work.optimizer]
    tensors += work.optimizer == "sgd" and work.momentum
    master = work.master and size < 4
    state_size = 4 if master or work.paged else size  # bitsandbytes' own AdamW is 32-bit
    total = count * (4 * master + tensors * state_size + extra)
    if work.trains_base and work.optimizer == "muon":  # the embeddings are left to AdamW
        total += _embeddings(work) * state_size
    if work.trains_base and work.optimizer == "adamw-8bit" and work.codebase.full_8bit_embeddings:
        total += min(count, work.shape.vocab * work.shape.hidden) * (8 - extra)
    return total * _share(work, "optimizer")


def step_temporaries(work: Workload) -> float:
    if work.offload:
        return 0
    count, size = trainable(work)
    share, largest = _share(work, "optimizer"), largest_gradient(work)
    stepped = largest if work.in_backward else count * share
    if work.engine == "deepspeed":  # it steps on one flat tensor, and at stage 3 on a piece at a time
        largest = stepped = min(stepped, constants.ZERO_STEP_PARAMS) if work.sharding == "full" else stepped
    fp32_gradients = 0.0
    if work.master and size < 4:
        size, fp32_gradients = 4, 4 * stepped * (work.engine != "megatron")
    if work.optimizer == "adafactor":  # the squared gradient and the update, and fp32 copies of what is 16-bit
        return fp32_gradients + (8 if size == 4 else 16) * largest
    if work.optimizer != "adamw" or work.fused or work.paged:
        return fp32_gradients
    # The foreach form holds the roots of all second moments at once. The plain loop holds two of one tensor.
    return fp32_gradients + size * (stepped if work.foreach else 2 * largest)


def largest_gradient(work: Workload) -> float:
    """In parameters."""
    shape = work.shape
    widest = (work.lora_rank or shape.hidden) * (shape.ffn if work.lora_rank else max(shape.vocab, shape.ffn))
    return min(trainable(work)[0], widest) / work.tensor


def head_gradient(work: Workload) -> float:
    """Fresh from the output layer's backward, before it is added to another or sharded."""
    return largest_gradient(work) * work.stream_size if work.trains_base and work.predicts_tokens else 0


def communication_buffers(work: Workload) -> float:
    """DDP's buckets are a second copy of the gradients. DeepSpeed's have a fixed size, and two may be under way."""
    count, size = trainable(work)
    if work.engine == "deepspeed" and work.sharding in ("gradients", "full"):
        return 2 * size * min(count, constants.ZERO_BUCKET_PARAMS)
    is_ddp = work.engine == "none" and work.sharding == "none" and work.gpus > work.model_split
    return count * size * _unsharded_share(work) if is_ddp else 0


def gathered_weights(work: Workload) -> float:
    """The embeddings and two layers, one in use and one fetched ahead; or all that is not resharded after forward."""
    if work.fsdp and work.sharding == "gradients":
        return _frozen_bytes(work, work.size) * _unsharded_share(work)
    if work.sharding != "full" and not work.weight_offload:
        return 0
    packed = work.quantized_bits / 8 if work.quantized_bits else work.size
    layer = _layer_params(work) * packed
    if work.shards_embeddings:  # they take their turn, like a layer
        return (layer + max(layer, work.shape.vocab * work.shape.hidden * work.size)) / work.tensor
    return (2 * layer + _embeddings(work) * work.size) / work.tensor


def unreduced_gradients(work: Workload) -> float:
    """One layer's, whole, and the copy that FSDP reduces."""
    if not (work.fsdp and work.sharding != "none" and work.trains_base):
        return 0
    return _layer_params(work) * (work.size + trainable(work)[1]) / work.tensor


def cast_weights(work: Workload, *, all_layers: bool) -> float:
    """Weights in the form that the matrix products take them: cast by autocast, or dequantised one at a time."""
    shape = work.shape
    head = shape.vocab * shape.hidden * work.predicts_tokens
    is_cast = work.stream_size > work.size
    if work.quantized_bits:
        return max(shape.hidden * shape.ffn, head * (is_cast or work.codebase.quantizes_head)) * work.size
    layers = shape.depth / work.pipeline if all_layers else 1
    return (_layer_params(work) * layers + head) * work.size / work.tensor if is_cast else 0


def _embeddings(work: Workload) -> int:
    return min(work.params, work.shape.embedding_params)


def _expert_params(work: Workload) -> int:
    shape = work.shape
    return min(work.params, shape.depth * shape.experts * (3 if shape.gated else 2) * shape.hidden * shape.ffn)


def _local_params(work: Workload) -> float:
    """Without the experts that expert parallelism puts on other devices."""
    return work.params - _expert_params(work) * (1 - 1 / work.expert)


def _layer_params(work: Workload) -> float:
    return max(0, _local_params(work) - _embeddings(work)) / work.shape.depth


def _frozen_bytes(work: Workload, size: int | None = None) -> float:
    size = size or BYTES[work.weights]
    if not work.quantized_bits:
        return work.params * size
    plain = _embeddings(work) / (2 if work.codebase.quantizes_head and not work.shape.tied else 1)
    scales = constants.NESTED_SCALE_BYTES if work.nested_scales else constants.SCALE_BYTES
    return plain * size + (work.params - plain) * (work.quantized_bits / 8 + scales * (work.quantized_bits < 8))


def _unsharded_share(work: Workload) -> float:
    """Context parallelism splits the tokens and not the weights."""
    return _local_params(work) / work.params / work.tensor / work.pipeline


def _share(work: Workload, sharded_from: str) -> float:
    """The share that one device holds of something that is sharded from this level on."""
    is_sharded = SHARDING_LEVELS.index(work.sharding) >= SHARDING_LEVELS.index(sharded_from)
    return min(1 / work.shard_group, _unsharded_share(work)) if is_sharded else _unsharded_share(work)
