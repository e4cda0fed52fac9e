"""What differs between CUDA, MPS and the CPU, for a process that is not ours: nothing here may reset or free."""

from __future__ import annotations

import ctypes
import os
import sys

import torch


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


class Host:
    """The CPU, and any device that we have no counters for."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def cap(self, size: int) -> None:
        """The supervisor watches the host's memory."""

    def wait(self) -> None:
        """Work on the CPU is done when the call returns."""

    def memory(self) -> dict[str, int | None]:
        """`live` is what is in use now. The resident size would also grow while the allocator settles."""
        read = getattr(ctypes.CDLL(None), "mallinfo2", None)  # glibc 2.33 and later
        if read is None:
            return {}
        read.restype = _MallocInfo
        info = read()
        return {"live": info.uordblks + info.hblkhd}


class Cuda(Host):
    def cap(self, size: int) -> None:
        total = torch.cuda.mem_get_info(self.device)[1]
        torch.cuda.set_per_process_memory_fraction(min(1.0, size / total), self.device)

    def wait(self) -> None:
        torch.cuda.synchronize(self.device)

    def memory(self) -> dict[str, int | None]:
        free = torch.cuda.mem_get_info(self.device)[0]
        return {
            "live": torch.cuda.memory_allocated(self.device),
            "peak": torch.cuda.max_memory_reserved(self.device),
            "needed": torch.cuda.max_memory_allocated(self.device),  # the cache gives the rest back under pressure
            "room": free + torch.cuda.memory_reserved(self.device),
        }


class Mps(Host):
    def cap(self, size: int) -> None:
        """Never above the job's own watermark. Before torch 2.5 only the supervisor's watch applies."""
        own = float(os.environ.get("PYTORCH_MPS_HIGH_WATERMARK_RATIO", 1.7)) or 2.0  # 0 means no cap
        torch.mps.set_per_process_memory_fraction(min(own, size / torch.mps.recommended_max_memory()))

    def wait(self) -> None:
        torch.mps.synchronize()

    def memory(self) -> dict[str, int | None]:
        """MPS keeps no peak, but its pool keeps what was freed. The working set can be asked for from torch 2.5."""
        pool = torch.mps.driver_allocated_memory()
        room = torch.mps.recommended_max_memory() if hasattr(torch.mps, "recommended_max_memory") else None
        return {"live": torch.mps.current_allocated_memory(), "peak": pool, "needed": pool, "room": room}


def device_of(device: torch.device) -> Host:
    return {"cuda": Cuda, "mps": Mps}.get(device.type, Host)(device)


def peak_private_bytes() -> int | None:
    """The process's peak, less the files that it has mapped. The supervisor's samples can miss a short one."""
    if sys.platform != "linux":
        return None
    with open("/proc/self/status") as status:
        sizes = {line.split(":")[0]: int(line.split()[1]) * 1024 for line in status if line.endswith("kB\n")}
    return sizes["VmHWM"] - sizes["RssFile"] if "RssFile" in sizes else None
