"""What the caching allocator reserves beyond the live tensors."""

from collections.abc import Collection, Iterable

from preflight.core.run import Run
from preflight.estimate import state
from preflight.estimate.constants import Overheads
from preflight.estimate.tensors import Parts, total
from preflight.estimate.workload import Workload


def has_expandable_segments(run: Run) -> bool:
    """They grow in place, which leaves next to no holes."""
    settings: Iterable[str] = (
        run.env.get(name).get("") or "" for name in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
    )
    return "expandable_segments:True" in next(filter(None, settings), "").replace(" ", "")


def holes(moments: Collection[Parts], overheads: Overheads) -> float:
    """Gaps between live blocks. The allocator cannot give these back, even when the device is full."""
    top = max(map(total, moments))
    return max(
        total(parts) + overheads.logit_holes * parts["logits"] + overheads.activation_holes * parts["activations"] - top
        for parts in moments
    )


def idle_blocks(work: Workload, moments: Collection[Parts], overheads: Overheads) -> float:
    """Blocks that are cached for another moment of the step. They are released before an allocation fails."""
    top = max(moments, key=total)
    elsewhere = {part: max(parts[part] for parts in moments) - size for part, size in top.items()}
    # FSDP reduces gradients on a stream of its own, and streams share no blocks.
    apart = elsewhere.pop("gradients") if work.fsdp and state.gradients(work) and work.sharding != "none" else 0
    return apart + overheads.idle_blocks * total(elsewhere)
