"""A machine as the file that `--target` reads."""

import json
from itertools import groupby
from typing import Any

from preflight.core.machine import Gpu, Machine
from preflight.core.records import replace
from preflight.core.sheet import SLOTS
from preflight.core.units import MIB, parse_size

# What training runs depend on. The rest of an environment is nobody's business in a file that gets shared.
PACKAGES = (
    "torch", "transformers", "trl", "peft", "accelerate", "deepspeed", "bitsandbytes", "flash-attn", "kernels",
    "liger-kernel", "lightning", "axolotl", "llamafactory", "torchtune", "torchtitan", "litgpt", "ultralytics", "vllm",
    "omegaconf",
)  # fmt: skip


def machine_table(machine: Machine) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for fact in machine.sheet.known():
        key = fact.name.removeprefix("machine.")
        if key not in ("gpus", "mounts"):
            table[key] = _size(fact.value) if SLOTS[fact.name].parse is parse_size else fact.value
    if machine.gpus.known:
        alike = groupby(machine.gpus.value, key=lambda gpu: replace(gpu, uuid=None))
        table["gpus"] = [_gpu_table(gpu, len(list(cards))) for gpu, cards in alike]
    if versions := {name: fact.value for name in PACKAGES if (fact := machine.packages.get(name)).known}:
        table["packages"] = versions
    if machine.mounts.known:
        table["mounts"] = [_known(path=m.path, type=m.type, free=_size(m.free)) for m in machine.mounts.value]
    return table


def machine_toml(machine: Machine) -> str:
    table = machine_table(machine)
    nested = {key: value for key, value in table.items() if value and isinstance(value, list | dict)}
    blocks = [_pairs({key: value for key, value in table.items() if key not in nested})]
    for key, value in nested.items():
        if isinstance(value, dict):
            blocks.append(f"[{key}]\n{_pairs(value)}")
        else:
            blocks += [f"[[{key}]]\n{_pairs(item)}" for item in value]
    return "\n\n".join(blocks)


def _gpu_table(gpu: Gpu, count: int) -> dict[str, Any]:
    return _known(
        name=gpu.name,
        count=count,
        memory=_size(gpu.memory),
        used=None if gpu.unified else _size(gpu.used),
        capability=gpu.capability and ".".join(map(str, gpu.capability)),
        driver=gpu.driver,
    )


def _known(**pairs: Any) -> dict[str, Any]:
    return {key: value for key, value in pairs.items() if value is not None}


def _size(size: int | None) -> str | None:
    if size is None:
        return None
    mib = size // MIB
    return f"{mib // 1024} GiB" if mib % 1024 == 0 else f"{mib} MiB"


def _pairs(table: dict[str, Any]) -> str:
    # A JSON string, number or empty list is valid TOML too.
    return "\n".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items())
