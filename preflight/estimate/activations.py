"""What autograd saves in the layers, and what one layer needs while its backward pass runs."""

from preflight.core.records import dataclass
from preflight.estimate.linears import Linear, attention_linears, feed_forward_linears
from preflight.estimate.workload import BYTES, Workload


@dataclass(frozen=True)
class Activations:
    """Bytes on one device, for one forward pass."""

    saved: float  # from the forward pass until each layer's backward
    last_layer: float  # beyond those, while the last layer is rebuilt and differentiated
    first_layer: float  # all that is left when the backward pass reaches the first
    pinned: float  # never freed between passes


@dataclass(frozen=True)
class _Layer:
    """Bytes for each token."""

    saved: float
    by_operator: float  # what is saved when all but attention and every second matrix product are recomputed
    busiest: float  # at the worst point of its backward pass, with what it saved


def activations(work: Workload) -> Activations:
    shape = work.shape
    stacks = [(shape.layers, work.length, _layer(work, [work.length]))]
    if shape.decoder_layers:
        decoder = _layer(work, [work.target_length, work.length])
        stacks.append((shape.decoder_layers, work.target_length, decoder))
    stream = shape.hidden * work.stream_size * _stream_share(work)
    saved = last = first = boundaries = 0.0
    for layers, length, layer in stacks:
        tokens = work.rows * length / work.context
        kept = _kept(work, layer, stream)
        saved += tokens * layers / work.pipeline * kept
        boundaries += tokens * layers / work.pipeline * stream
        last = max(last, tokens * (layer.busiest - (kept if kept >= layer.saved else 0)))
        first = max(first, tokens * layer.busiest)
    tokens = work.rows * work.length / work.context
    if work.engine == "fsdp1" and work.lora_rank and work.sharding != "none" and work.checkpointing:
        # fms-acceleration's runs show a second tensor for each layer, which lasts through the backward pass.
        first += 2 * boundaries
    # The head's input is whole on every device of a tensor-parallel group.
    final = _norm(work, shape.hidden) * _stream_share(work) + shape.hidden * work.size * work.trains_base
    pinned = tokens * shape.depth * _pinned_inputs(work)
    return Activations(saved + tokens * final, last, first, pinned)


def _kept(work: Workload, layer: _Layer, stream: float) -> float:
    if work.activation_offload:
        return 0
    if not work.checkpointing:
        return layer.saved
    if work.by_operator:
        return stream + layer.by_operator
    return work.recomputed * stream + (1 - work.recomputed) * layer.saved


def _stream_share(work: Workload) -> float:
    return 1 / work.tensor if work.codebase.splits_sequence else 1


def _layer(work: Workload, key_lengths: list[int]) -> _Layer:
    """`key_lengths` has an entry for each attention block: a decoder layer after an encoder has two."""
    shape, size, blocks = work.shape, work.size, len(key_lengths)
    mask = _mask_size(work, size) if work.dropout else 0  # a model that drops attention drops its residuals too
    norms = (work.architecture.norms + blocks - 1) * _norm(work, shape.hidden) + (blocks + 1) * mask * shape.hidden
    whole = norms * _stream_share(work)
    kept_scores, busy_scores = _scores(work)
    pairs = [shape.heads * length / work.tensor for length in key_lengths]
    attention = blocks * _attention(work) / work.tensor + sum(pairs) * kept_scores
    if blocks > 1:  # its keys and values are as many as the encoder's tokens
        attention += 2 * shape.kv_width * size * (key_lengths[1] / key_lengths[0] - 1) / work.tensor
    feed_forward, busy_feed_forward = (each / work.tensor for each in _feed_forward(work))
    saved = whole + attention + feed_forward
    passing = 2 * shape.hidden * work.stream_size * _stream_share(work)  # the layer's output and its gradient
    in_attention = whole / 2 + attention + max(pairs) * (busy_scores - kept_scores)
    width = shape.ffn * max(1, shape.active_experts)
    products = 2 * shape.query_width + shape.kv_width + width + shape.hidden
    return _Layer(saved, size * products / work.tensor, passing + max(saved + busy_feed_forward, in_attention))


def _norm(work: Workload, width: int) -> float:
    """Written out, RMSNorm saves its input in fp32, and for its weight's gradient the normalised value."""
    if work.compiled or not work.architecture.rms_norm:
        return width * work.stream_size
    normalised = 4 if work.architecture.fp32_scale else work.stream_size
    return width * (4 + normalised * work.trains_base)


def _mask_size(work: Workload, size: int) -> int:
    """Only CUDA's dropout keeps its mask as booleans."""
    return 1 if work.device == "cuda" else size


def _attention(work: Workload) -> float:
    shape, size = work.shape, work.size
    *projections, output = attention_linears(work)
    repeated = work.codebase.repeats_kv or not _is_fused(work)
    keys = shape.query_width if repeated and shape.kv_heads > 1 else shape.kv_width
    saved: float = size * (2 * shape.query_width + 2 * keys) + 4 * shape.heads  # the last is the softmax's sums
    if work.architecture.qk_norm:
        saved += _norm(work, shape.query_width + shape.kv_width)
    if work.architecture.interleaved_qkv and _is_fused(work):
        saved += size * (shape.query_width + shape.kv_width + shape.query_width * work.trains_base)
    if work.codebase.packs_qkv:
        adapted = [linear for linear in projections if linear.adapted]
        if keys == shape.kv_width:  # the values are a view, which keeps the whole product alive
            saved += size * (shape.query_width + shape.kv_width)
        if len(adapted) < len(projections):
            saved += size * sum(linear.outputs for linear in adapted)
        projections = (adapted or projections)[:1]
    return saved + _inputs(work, projections, work.stream_size) + _inputs(work, [output], size, saved_anyway=True)


def _feed_forward(work: Workload) -> tuple[float, float]:
    """What it saves, and what its backward pass adds."""
    shape, size, architecture = work.shape, work.size, work.architecture
    *ups, down = feed_forward_linears(work)
    # Gated, it saves the gate before and after its activation, and the other half. A fused kernel redoes the second.
    wide = (2 if shape.gated else 1) if work.compiled else architecture.activation_saves + 2 * shape.gated
    saved = wide * size * shape.ffn + _inputs(work, ups, work.stream_size)
    saved += _inputs(work, [down], size)
    if architecture.inner_dropout and work.dropout:
        saved += _mask_size(work, size) * shape.ffn
    busy = size * shape.ffn * ((2 if work.trains_base else 3) if shape.gated else (1 if work.trains_base else 2))
    if ups[-1].adapted and _adapter_size(work) > size:  # the adapter's output, scaled, and its sum with the base's
        busy = max(busy, 2 * _adapter_size(work) * shape.ffn)
    if not shape.experts:
        return saved, busy
    # Each of a token's experts also saves its output, to be weighted by the router.
    router = size * shape.hidden + 4 * shape.experts
    return router + shape.active_experts * (saved + size * shape.hidden), shape.active_experts * busy


def _adapter_size(work: Workload) -> int:
    return work.size if work.autocast else max(work.size, BYTES[work.adapters])


def _inputs(work: Workload, linears: list[Linear], arrives: int, *, saved_anyway: bool = False) -> float:
    """Matrices that train save their input. Those that read the same one share it, unless each casts or drops it."""
    width = linears[0].inputs
    shared = 0 if saved_anyway else width * arrives
    if work.trains_base:
        return len(linears) * width * work.size if arrives > work.size else shared
    if not (adapted := sum(linear.adapted for linear in linears)):
        return 0
    size = _adapter_size(work)
    ranks = adapted * (work.lora_rank or 0) * size
    if work.lora_dropout:
        return ranks + adapted * width * (size + _mask_size(work, size))
    is_cast = not size == arrives == BYTES[work.adapters]
    return ranks + (adapted * width * size if is_cast and not work.compiled else shared)


def _pinned_inputs(work: Workload) -> float:
    """They hang on the graph and not in it, so the last pass's are still there during the next."""
    if not work.pins_inputs or work.checkpointing:
        return 0
    shape = work.shape
    return 2 * work.size * (2 * shape.hidden + shape.query_width + shape.ffn * max(1, shape.active_experts))


def _is_fused(work: Workload) -> bool:
    """SDPA has no fused kernel for training on MPS, nor for dropout on the CPU."""
    return work.attention != "eager" and work.device != "mps" and not (work.device == "cpu" and work.dropout)


def _scores(work: Workload) -> tuple[float, float]:
    """Bytes for each pair of positions: saved, and during the softmax's backward pass."""
    if _is_fused(work):
        return 0, 0
    size = work.size if work.attention == "eager" else 4
    is_autocast = work.device == "cuda" and work.stream_size > size  # CUDA's autocast runs softmax in fp32
    softmax = 4 if work.architecture.fp32_softmax or is_autocast else size
    capped = size * work.architecture.capped
    # Beside the softmax's output: dropout's mask and what it leaves, or else a copy in the type of the values.
    saved = softmax + (_mask_size(work, size) + size if work.dropout else size * (size < softmax))
    # The output, its gradient and the input's. CUDA also holds the product of the first two.
    busy = 3 * softmax
    if work.device == "cuda":
        busy += size if work.compute == "fp16" else softmax  # from fp16, its kernel does the cast itself
    return saved + capped, max(busy, saved + size) + capped
