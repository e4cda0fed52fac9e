"""What differs between CUDA, MPS and the CPU: capping memory, waiting for work, and reading the peak."""

from __future__ import annotations

import os
import sys

import torch

# Left for CUDA's own late allocations (cuBLAS handles, kernels), which the allocator's cap does not cover.
_CUDA_RESERVE = 256 * 2**20


class Cpu:
    name = "cpu"

    def cap(self, size: int, compute: torch.dtype) -> None:
        """On Linux the allocator then raises instead of swapping. Elsewhere only the parent's watch applies."""
        if sys.platform != "linux":
            return
        import resource

        # Thread stacks and library buffers count against the limit, so have them made first.
        square = torch.ones(512, 512, dtype=compute, requires_grad=True)
        (square @ square).sum().backward()
        with open("/proc/self/status") as status:
            held = next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmData"))
        limits = [limit for limit in resource.getrlimit(resource.RLIMIT_DATA) if limit != resource.RLIM_INFINITY]
        resource.setrlimit(resource.RLIMIT_DATA, (min([held + size, *limits]),) * 2)

    def wait(self) -> None:
        """Work on the CPU is done when the call returns."""

    def peak(self) -> int | None:
        return None


class Cuda(Cpu):
    name = "cuda"

    def cap(self, size: int, compute: torch.dtype) -> None:
        free, total = torch.cuda.mem_get_info()
        torch.cuda.set_per_process_memory_fraction(max(0, min(size, free - _CUDA_RESERVE)) / total)

    def wait(self) -> None:
        torch.cuda.synchronize()

    def peak(self) -> int | None:
        return torch.cuda.max_memory_reserved()


class Mps(Cpu):
    name = "mps"

    def __init__(self) -> None:
        self._peak = 0

    def cap(self, size: int, compute: torch.dtype) -> None:
        # Before torch 2.5 the working set cannot be asked for. The RAM is larger, so the cap errs on the safe side.
        ram = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        working_set = torch.mps.recommended_max_memory() if hasattr(torch.mps, "recommended_max_memory") else ram
        torch.mps.set_per_process_memory_fraction(min(2.0, max(1, size) / working_set))  # 0 would mean no cap

    def wait(self) -> None:
        torch.mps.synchronize()

    def peak(self) -> int | None:
        """MPS keeps no peak, but its pool keeps what was freed, so the pool's size follows the peak."""
        self._peak = max(self._peak, torch.mps.driver_allocated_memory())
        return self._peak


def open_device(name: str, gpu_index: int) -> Cpu:
    if (name == "cuda" and not torch.cuda.is_available()) or (name == "mps" and not torch.backends.mps.is_available()):
        raise RuntimeError(f"this machine has a {name} device, but torch {torch.__version__} cannot use it")
    if name == "cuda":
        torch.cuda.set_device(gpu_index)
    return {"cuda": Cuda, "mps": Mps, "cpu": Cpu}[name]()


def peak_host_bytes() -> int | None:
    if sys.platform == "linux":  # getrusage would count the parent's size at the fork
        with open("/proc/self/status") as status:
            return next((int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM")), None)
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None
