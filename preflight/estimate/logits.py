"""The scores over the vocabulary, which with a large one outweigh all the layers."""

from preflight.core.records import dataclass
from preflight.estimate.constants import LOSS_CHUNK_TOKENS, LOSS_CHUNKS
from preflight.estimate.workload import Workload

# Cross-entropy's backward pass holds the log-probabilities, their gradient and that of the logits, all in fp32.
_FP32_LOSS = 12


@dataclass(frozen=True)
class Logits:
    """Bytes on one device."""

    forward: float  # when the loss has been computed
    backward: float  # during its backward pass
    held: float  # from then until the step ends


def logits(work: Workload) -> Logits:
    tokens = work.rows * work.target_length / work.context
    count = tokens * work.shape.vocab * work.predicts_tokens / (work.tensor if work.codebase.splits_sequence else 1)
    forward, backward, held = _bytes_each(work, tokens)
    if work.teacher_params:  # its logits, and their probabilities in fp32
        forward, backward = forward + work.size + 4, backward + work.size + 4
    return Logits(forward * count, backward * count, held * count)


def _bytes_each(work: Workload, tokens: float) -> tuple[float, float, float]:
    size, codebase = work.size, work.codebase
    if work.chunked_loss and codebase.keeps_loss_chunks:
        # Compiled, a chunk keeps its logits; otherwise its log-probabilities too.
        kept, chunk = (size, size) if work.compiled_loss else (size + 4, 8)
        return kept + chunk / LOSS_CHUNKS, kept + chunk / LOSS_CHUNKS, 0
    if work.chunked_loss:
        chunk_only = (size + _FP32_LOSS) * min(1, LOSS_CHUNK_TOKENS / tokens)
        return chunk_only, chunk_only, 0
    held = size * codebase.holds_logits
    if codebase.returns_fp32_logits:
        # The last pass's outlive the next forward. With LoRA the head runs in chunks, so no gradient is ever whole.
        return size + 2 * 4, 4 + (_FP32_LOSS if work.trains_base else 4), 4
    if work.compiled_loss and codebase.compiled_loss_is_lean:
        return size, 2 * size, held
    capped = size * work.architecture.capped
    return size + 4 * (size < 4) + 4 + capped, held + _FP32_LOSS + capped, held
