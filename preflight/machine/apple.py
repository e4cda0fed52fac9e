"""A Mac, from `sysctl` and its process list."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.machine import Gpu, Machine
from preflight.core.records import dataclass
from preflight.core.units import MIB

SYSCTL = (
    "/usr/sbin/sysctl", "-i",  # -i passes over names that this macOS lacks
    "machdep.cpu.brand_string", "hw.optional.arm64", "hw.memsize", "hw.logicalcpu", "kern.osproductversion",
    "iogpu.wired_limit_mb",
)  # fmt: skip

_TRAINING = regex(r"(?<![a-z])((pre|re)?train(er|ing)?|fine[-_]?tune|sft|dpo|grpo|lora|run_[cm]lm)(?![a-z])")
_LAUNCHERS = frozenset({"torchrun", "torch.distributed.run", "deepspeed"})
_FRAMEWORKS = frozenset({"accelerate", "axolotl", "litgpt", "llamafactory-cli", "trl", "tune", "yolo"})


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    command: tuple[str, ...]


def describe_mac(machine: Machine, sysctl_output: str) -> None:
    said = dict(re.findall(r"(?m)^([\w.]+): *(.*?) *$", sysctl_output))
    numbers = {name: int(value) for name, value in said.items() if value.isdigit()}
    measured = {
        "os_version": said.get("kern.osproductversion"),
        "cpus": numbers.get("hw.logicalcpu"),
        "memory": numbers.get("hw.memsize"),
        "working_set": numbers.get("iogpu.wired_limit_mb", 0) * MIB,  # 0 leaves it to Metal
    }
    for key, value in measured.items():
        if value:
            machine.sheet[f"machine.{key}"] = Fact(value, "measured")
    chip = said.get("machdep.cpu.brand_string", "")
    if chip.startswith("Apple") or numbers.get("hw.optional.arm64"):  # under Rosetta the brand is VirtualApple
        name = chip if chip.startswith("Apple") else "Apple Silicon"
        machine.gpus = Fact((Gpu(name, "apple", unified=True),), "measured")


def count_trainers(processes: Iterable[Process], own_pid: int) -> int:
    """Training jobs other than the one that started us. A launcher, its ranks and their workers count once."""
    by_pid = {process.pid: process for process in processes}

    def lineage(pid: int) -> set[int]:
        seen: set[int] = set()
        while pid in by_pid and pid not in seen:
            seen.add(pid)
            pid = by_pid[pid].parent
        return seen

    trainers = {pid for pid, process in by_pid.items() if _is_trainer(process.command)}
    ours = lineage(own_pid)
    return sum(lineage(pid) & trainers == {pid} for pid in trainers - ours)


def _is_trainer(command: tuple[str, ...]) -> bool:
    """Goes by the script's name, never by its arguments: `tensorboard --logdir train` trains nothing."""
    if not command or not PurePosixPath(command[0]).name.lower().startswith("python"):
        return False
    words = [PurePosixPath(word).name.lower() for word in command[1:] if not word.startswith("-")]
    if not words or "-c" in command[1:3]:
        return False
    if words[0] in _FRAMEWORKS:
        return any(word in ("launch", "run") or _TRAINING.fullmatch(word) for word in words[1:3])
    return words[0] in _LAUNCHERS or bool(_TRAINING.search(words[0]))
