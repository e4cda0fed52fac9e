"""Every figure that is not tensor arithmetic. docs/estimate.md gives the errors that they leave."""

from preflight.core.records import dataclass
from preflight.core.units import GIB, MIB


@dataclass(frozen=True)
class Overheads:
    """What the caching allocator and the driver hold beyond the live tensors."""

    logit_holes: float  # a share of the logits: their blocks are the largest, so no freed block can take them
    activation_holes: float  # a share of the activations: split blocks whose rest is too small to use
    idle_blocks: float  # a share of what only other moments of the step need, and the peak cannot reuse
    context_gib: float  # the CUDA context: kernels and library handles
    collectives_gib: float  # with several GPUs, NCCL's buffers and the pools of its streams


# By scripts/fit_memory.py, on the reserved and device figures of fms-acceleration, fitcheck, torchtitan and the
# transformers documentation. No figure of allocated memory depends on them.
FITTED = Overheads(logit_holes=0.04, activation_holes=0.16, idle_blocks=0.55, context_gib=0.3, collectives_gib=0.4)
# What YOLO's loss takes for each pixel, which grows with the objects in an image: the median and the most that five
# training logs in ultralytics/notebooks leave unexplained.
YOLO_LOSS_BYTES, YOLO_MOST_LOSS_BYTES = 90, 230

# The rest are set by judgement.

# The lower bound's share of activations and logits: kernels that we were not shown may keep fewer.
LEANEST_ACTIVATIONS = 0.5
# The upper bound's margin on the weights, gradients and optimizer state, and on all else.
STATE_MARGIN, TRANSIENT_MARGIN = 1.03, 1.15
# Its margin on the runtime: the driver keeps some of the card, and older CUDA loads every kernel at the start.
RUNTIME_MARGIN_BYTES = GIB // 2
# torch itself, off CUDA.
RUNTIME_BYTES = {"mps": GIB // 2, "cpu": GIB // 4}
# A loader worker, which on macOS is a fresh interpreter that imports torch.
WORKER_BYTES = 300 * MIB

# These are the libraries' own defaults.

LOSS_CHUNK_TOKENS = 256  # TRL's `chunked_nll`; Liger's chunks are smaller
LOSS_CHUNKS = 8  # torchtune's `num_output_chunks`
ZERO_BUCKET_PARAMS = 5 * 10**8  # DeepSpeed's `reduce_bucket_size`
ZERO_STEP_PARAMS = 10**9  # DeepSpeed's `sub_group_size`
# A 4-bit weight's share of its block's scale, in bytes: an fp32 for 64 weights, or nested, a byte for them.
SCALE_BYTES, NESTED_SCALE_BYTES = 4 / 64, 1 / 64 + 4 / (64 * 256)
