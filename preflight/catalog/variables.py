"""Environment variables that bear on training. Only these ever have their values shown, since others may be secrets."""

from preflight.core.finding import Severity
from preflight.core.records import dataclass


@dataclass(frozen=True)
class DebugSwitch:
    name: str
    on: str  # a pattern for the values that switch it on
    cost: str
    severity: Severity = "warning"


@dataclass(frozen=True)
class Format:
    names: str  # apart by spaces
    accepted: str  # a pattern
    expects: str
    effect: str
    severity: Severity = "warning"


DEBUG_SWITCHES = (
    DebugSwitch("CUDA_LAUNCH_BLOCKING", "1", "makes every kernel launch wait, and can hang NCCL"),
    DebugSwitch("HIP_LAUNCH_BLOCKING", "1", "makes every kernel launch wait"),
    DebugSwitch("AMD_SERIALIZE_KERNEL", "[123]", "makes every kernel launch wait"),
    DebugSwitch("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", "asks the driver for every tensor's memory"),
    DebugSwitch("TORCH_CUDA_SANITIZER", ".*", "traces every kernel in Python, whatever its value"),
    DebugSwitch("TRITON_INTERPRET", "1", "runs Triton's kernels in Python, on the CPU"),
    DebugSwitch("TORCH_DISTRIBUTED_DEBUG", "(?i:detail)", "adds a barrier and a check to every collective"),
    DebugSwitch("TORCH_NCCL_NAN_CHECK", "1", "scans the input of every collective", "note"),
    DebugSwitch("NCCL_DEBUG", "(?i:trace)", "may log every collective", "note"),
)

FORMATS = (
    Format("TORCH_DISTRIBUTED_DEBUG", "(?i:off|info|detail)", "OFF, INFO or DETAIL", "`import torch` raises", "error"),
    Format(
        "NCCL_P2P_DISABLE NCCL_IB_DISABLE NCCL_SHM_DISABLE",
        r"\s*-?\d.*|(?i:false|no|off|)",
        "0 or 1",
        "NCCL leaves the transport on",
    ),
    Format("CUDA_DEVICE_ORDER", "PCI_BUS_ID|FASTEST_FIRST|", "PCI_BUS_ID or FASTEST_FIRST", "CUDA may not start"),
    Format("CUBLAS_WORKSPACE_CONFIG", r"(:\d+:\d+)*", ":4096:8 or :16:8", "it does not make cuBLAS deterministic"),
    Format("OMP_NUM_THREADS", r"\s*0*[1-9]\d*(,\d+)*\s*", "a count, 1 or more", "each process takes every CPU"),
    Format("PYTORCH_ENABLE_MPS_FALLBACK", r"\s*\d.*", "0 or 1", "some releases of torch raise on a Mac"),
)

# Variables that advice on the web still sets, with what to do instead.
UNREAD: dict[str, tuple[str, str, Severity]] = {
    "NCCL_TIMEOUT": (
        "neither NCCL nor PyTorch reads it, so collectives keep their timeout",
        "pass `timeout=` to init_process_group, or set the Trainer's `ddp_timeout`",
        "warning",
    ),
    "TORCH_USE_CUDA_DSA": ("it is an option for compiling PyTorch", "remove it", "note"),
}

# Names worth spelling right. Those one word from another, such as PYTORCH_NPU_ALLOC_CONF, need not be listed.
NAMES = frozenset(
    """CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_LAUNCH_BLOCKING CUDA_DEVICE_MAX_CONNECTIONS CUBLAS_WORKSPACE_CONFIG
    HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES
    PYTORCH_CUDA_ALLOC_CONF PYTORCH_HIP_ALLOC_CONF PYTORCH_ALLOC_CONF PYTORCH_ENABLE_MPS_FALLBACK
    PYTORCH_MPS_HIGH_WATERMARK_RATIO PYTORCH_MPS_LOW_WATERMARK_RATIO TORCH_CUDNN_SDPA_DEPRIORITIZED
    TORCH_DISTRIBUTED_DEBUG TORCH_NCCL_ASYNC_ERROR_HANDLING TORCH_NCCL_BLOCKING_WAIT TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC
    NCCL_ASYNC_ERROR_HANDLING NCCL_BLOCKING_WAIT NCCL_P2P_DISABLE NCCL_IB_DISABLE NCCL_SHM_DISABLE NCCL_P2P_LEVEL
    NCCL_SOCKET_IFNAME NCCL_IB_GID_INDEX NCCL_IB_TIMEOUT NCCL_NET_GDR_LEVEL NCCL_DEBUG_SUBSYS GLOO_SOCKET_IFNAME
    OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS TOKENIZERS_PARALLELISM
    HF_HUB_OFFLINE HF_DATASETS_OFFLINE HF_DATASETS_CACHE TRANSFORMERS_OFFLINE WANDB_DISABLED WANDB_API_KEY
    """.split()  # noqa: SIM905
)
