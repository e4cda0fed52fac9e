"""This host."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from preflight.core.fact import Fact
from preflight.core.machine import Gpu, Machine, Mount
from preflight.machine import linux, mounts

# Signs of an accelerator that NVML cannot describe: ROCm, WSL, Jetson, a container without the library, TPU, Gaudi.
_OTHER_ACCELERATORS = ("kfd", "dxg", "nvgpu", "nvhost-gpu", "nvidia0", "accel", "accel0")


def probe_local(environ: Mapping[str, str]) -> Machine:
    machine = Machine("local", local=True)
    _record(machine, nodes=linux.slurm_nodes(environ), workdir=os.getcwd())
    system = sys.platform
    if system == "linux":
        describe_linux(machine, Path("/"), environ)
    else:
        _describe_with_psutil(machine)
    if system == "darwin":
        _describe_mac(machine)
    else:
        describe_nvidia(machine, Path("/"))
    return machine


def describe_linux(machine: Machine, root: Path, environ: Mapping[str, str]) -> None:
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    _record(machine, os="linux", cpus=linux.usable_cpus(root, environ, affinity))
    if ram := linux.usable_ram(root, environ):
        _record(machine, memory=ram.total, memory_used=ram.total - ram.available)
    with suppress(OSError):
        _record(machine, shm=mounts.disk_space(root / "dev/shm")[0])
    with suppress(OSError):
        table = (root / "proc/self/mountinfo").read_text(errors="replace")
        _record(machine, mounts=mounts.measure(mounts.parse_mountinfo(table)))


def describe_nvidia(machine: Machine, root: Path) -> None:
    gpus: tuple[Gpu, ...] | None = ()
    if _may_have_nvml():
        from preflight.machine.nvml import probe_nvml

        reading = probe_nvml()
        gpus = reading.gpus
        _record(machine, driver_fault=reading.fault)
    if gpus or not any((root / "dev" / name).exists() for name in _OTHER_ACCELERATORS):
        _record(machine, gpus=gpus)


def _may_have_nvml() -> bool:
    """Trying for the library is ten times quicker than importing its binding."""
    if sys.platform != "linux" or "pynvml" in sys.modules:
        return True
    import ctypes

    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return False
    return True


def _describe_with_psutil(machine: Machine) -> None:
    import psutil

    ram = psutil.virtual_memory()
    _record(machine, os={"darwin": "macos", "win32": "windows"}.get(sys.platform), cpus=os.cpu_count())
    _record(machine, memory=ram.total, memory_used=ram.total - ram.available)
    _record(machine, mounts=mounts.measure([Mount(p.mountpoint, p.fstype) for p in psutil.disk_partitions(all=True)]))


def _describe_mac(machine: Machine) -> None:
    import subprocess

    import psutil

    from preflight.machine import apple

    with suppress(OSError, subprocess.SubprocessError):
        apple.describe_mac(machine, subprocess.run(apple.SYSCTL, capture_output=True, text=True, timeout=5).stdout)
    infos = (process.info for process in psutil.process_iter(["pid", "ppid", "cmdline"]))
    processes = (apple.Process(info["pid"], info["ppid"], tuple(info["cmdline"] or ())) for info in infos)
    _record(machine, other_trainers=apple.count_trainers(processes, os.getpid()))


def _record(machine: Machine, **measured: object) -> None:
    for key, value in measured.items():
        if value is not None:
            machine.sheet[f"machine.{key}"] = Fact(value, "measured")
