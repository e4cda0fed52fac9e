"""The figures that are not tensor arithmetic. They are rules of thumb, not fitted; docs/estimate.md gives the error."""

from preflight.core.units import GIB

# What the caching allocator holds beyond live tensors.
ALLOCATOR_SLACK = 0.08
# Kernels, cuBLAS workspaces and NCCL buffers on CUDA; torch itself elsewhere.
RUNTIME_BYTES = {"cuda": GIB // 2, "mps": GIB // 2, "cpu": GIB // 4}
# The lower bound's share of activations and logits: fused kernels and torch.compile keep fewer tensors.
LEANEST_ACTIVATIONS = 0.5
# The upper bound's margin on live tensors, for dropout masks, extra norms and fragmentation.
UPPER_MARGIN = 1.1
# Tokens whose logits a chunked loss holds at once.
LOSS_CHUNK_TOKENS = 1024
# A 4-bit or 8-bit weight's share of its block's scales, in bytes.
QUANTIZATION_OVERHEAD = 0.016
