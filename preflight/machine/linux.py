"""CPUs and RAM on Linux, under the limits of cgroups and SLURM. `root` is `/`, or a sample tree."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from preflight.core.records import dataclass
from preflight.core.units import KIB, MIB


@dataclass(frozen=True)
class Ram:
    total: int
    available: int


def usable_cpus(root: Path, environ: Mapping[str, str], affinity: int) -> int:
    limits = [affinity, _slurm(environ, "CPUS_ON_NODE")]
    for folder in _cgroups(root, "cpu"):
        version_1 = [_read(folder / "cpu.cfs_quota_us"), _read(folder / "cpu.cfs_period_us")]
        match _read(folder / "cpu.max").split() or version_1:
            case [quota, period] if quota.isdigit() and period.isdigit() and int(period):
                limits.append(math.ceil(int(quota) / int(period)))
    return min(filter(None, limits))


def usable_ram(root: Path, environ: Mapping[str, str]) -> Ram | None:
    meminfo = _figures(root / "proc/meminfo")
    if "MemTotal" not in meminfo:
        return None
    total = meminfo["MemTotal"] * KIB
    available = meminfo.get("MemAvailable", meminfo["MemTotal"]) * KIB
    for folder in _cgroups(root, "memory"):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        if limit.isdigit():
            total = min(total, int(limit))
            available = min(available, int(limit) - _held(folder))
    if granted := _slurm_memory(environ):
        total = min(total, granted)
    return Ram(total, max(0, min(available, total)))


def slurm_nodes(environ: Mapping[str, str]) -> int:
    return _slurm(environ, "JOB_NUM_NODES") or 1


def _held(folder: Path) -> int:
    """A cgroup's usage counts the page cache, which the kernel gives back under pressure."""
    usage = _read(folder / "memory.current") or _read(folder / "memory.usage_in_bytes")
    stat = _figures(folder / "memory.stat")
    cache = sum(stat.get(f"total_{kind}", stat.get(kind, 0)) for kind in ("inactive_file", "active_file"))
    return max(0, int(usage) - cache) if usage.isdigit() else 0


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and all its parents, whose limits bind too. A hybrid host has both versions."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            for mount in {controllers, controller} if controllers else {""}:
                yield from (root / "sys/fs/cgroup" / mount / level for level in (own, *own.parents))


def _slurm(environ: Mapping[str, str], name: str) -> int:
    value = environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _slurm_memory(environ: Mapping[str, str]) -> int:
    """The three options exclude each other. 0 means the whole node."""
    by_cpu = _slurm(environ, "MEM_PER_CPU") * _slurm(environ, "CPUS_ON_NODE")
    by_gpu = _slurm(environ, "MEM_PER_GPU") * _slurm(environ, "GPUS_ON_NODE")
    return (_slurm(environ, "MEM_PER_NODE") or by_cpu or by_gpu) * MIB


def _figures(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(?m)^(\w+):?\s+(\d+)", _read(path))}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
