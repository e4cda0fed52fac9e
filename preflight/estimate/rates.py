"""The figures behind the estimates of RAM, disk and time that are not arithmetic."""

from preflight.core.budget import Range
from preflight.core.units import GIB, MIB

GIGA = 1e9

# RAM. Python, torch and the CUDA libraries; and what a forked worker does not share with its parent.
PROCESS_BYTES = Range(0.2 * GIB, 2 * GIB, 5 * GIB)
WORKER_BYTES = Range(0, 100 * MIB, 1 * GIB)
# Pinned buffers and the step's temporaries, over the offloaded state. DeepSpeed's own estimator takes 1.5.
OFFLOAD_MARGIN = Range(1, 1.1, 1.5)
ZERO_OFFLOAD_MARGIN = Range(1, 1.35, 1.75)
PREFETCH = 2  # PyTorch's default
DECODED_PARQUET = Range(1, 2, 4)  # over the size of the file
USUAL_PARQUET_BYTES = Range(0, 0.25 * GIB, 2.5 * GIB)
IMAGE_FILL = Range(0.3, 0.75, 1)  # of a square, by a cached image whose longer side fits it
NCCL_SHM_BYTES = Range(0, 4 * 9_637_888, 256 * MIB)  # a rank: four segments, of the size that its errors name

# Time. The share of the GPU's peak that it reaches while it computes, recomputation included.
UTILISATION = Range(0.15, 0.5, 0.8)
FP32_SPEED = Range(1 / 16, 1 / 8, 1 / 2)  # over that of 16-bit tensor cores; the last is with TF32
QUANTIZED_SPEED = Range(0.5, 0.75, 1)
ROW_FILL = Range(0.05, 0.5, 1)  # of a length that is only a cap
LAYER_SECONDS = Range(20e-6, 300e-6, 2e-3)  # to launch one layer's kernels, forward and backward
HOST_STEP_PARAMS = Range(0.3 * GIGA, 1 * GIGA, 4 * GIGA)  # a second, by a node's offloaded optimizer

# Bytes a second, one way.
PCIE = Range(4 * GIGA, 12 * GIGA, 50 * GIGA)
LINK_EFFICIENCY = Range(0.5, 0.8, 1)
USUAL_NETWORK = Range(25 * GIGA / 8, 800 * GIGA / 8, 3200 * GIGA / 8)  # a node
UNHIDDEN = Range(0, 0.3, 1)  # of the shorter of computing and communicating, which the longer does not hide
