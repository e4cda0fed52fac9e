"""CUDA_VISIBLE_DEVICES, which CUDA cuts short without a word."""

import re

from preflight import Environment, Finding, Findings, Fix, Machine, Run, SetValue, rule
from preflight.core.fact import UnknownFactError
from preflight.core.lazy import regex
from preflight.core.run import NO_DIALECT
from preflight.core.units import plural
from preflight.machine.visible import VISIBLE_DEVICES, listed_indices
from preflight_rules.environment import value_of

_INDICES = regex(r"\s*\d{1,9}\s*(,\s*\d{1,9}\s*)*,?")
_HIDES_ALL = regex(r"\s*|-1|(?i:none|cpu|void|nodevfiles)")
_LONGEST_RANGE = 64


def _indices(text: str) -> list[int]:
    """Those that were meant, however they are written: `0-3`, `[0, 1]`, `cuda:0`."""
    found: list[int] = []
    for first, last in re.findall(r"(\d{1,9})(?:(?:-|\.\.)(\d{1,9}))?", text):
        found += range(int(first), min(int(last or first), int(first) + _LONGEST_RANGE) + 1)
    return found


def _is_on_cpu_by_choice(run: Run) -> bool:
    device = run.hardware.device
    return device.firm and device.value != "cuda" and device.origin != "derived"


@rule("warning")
def visible_devices_malformed(env: Environment, run: Run) -> Findings:
    """CUDA reads CUDA_VISIBLE_DEVICES only up to the first thing that it does not understand, and reports nothing.

    So the job runs on fewer GPUs than were meant, or on the CPU. `0 1`, `0-3` and `0;1` give GPU 0 alone. `all`,
    `[0,1]`, `cuda:0`, quotes that were kept and a repeated index give none. An empty value and -1 are taken as meant.

    Example, bad (-) and good (+):

    ```diff gpu.env
    - CUDA_VISIBLE_DEVICES=0-3
    + CUDA_VISIBLE_DEVICES=0,1,2,3
    ```

        preflight check gpu.env --target none

    Sources:
    - PyTorch, `torch/cuda/__init__.py`: `_parse_visible_devices`.
    """
    variable = env.get(VISIBLE_DEVICES)
    text = value_of(variable)
    if text is None or _HIDES_ALL.fullmatch(text) or text.startswith(("GPU-", "MIG-")) or _is_on_cpu_by_choice(run):
        return
    meant, read = _indices(text), listed_indices(text)
    if meant and meant == read:
        return
    is_clear = bool(meant) and len(set(meant)) == len(meant)
    listed = ",".join(map(str, dict.fromkeys(meant)))
    seen = f"only GPU {', '.join(map(str, read))}" if read else "no GPU"
    yield Finding(
        f"{VISIBLE_DEVICES} is {text[:40]!r}, so the job sees {seen}",
        at=[variable],
        help=variable.set_to(listed) if meant else f"list indices such as 0,1, or unset {VISIBLE_DEVICES} for all GPUs",
        fix=Fix(SetValue(variable, listed), safe=False) if is_clear else None,  # more GPUs make a larger batch
    )


@rule("warning")
def visible_device_absent(env: Environment, run: Run, machine: Machine) -> Findings:
    """CUDA stops at the first listed GPU that the machine lacks, and many trainers then quietly use the CPU.

    Indices start at 0. It is a note when the list is merely too long, so that every GPU is still visible.

    Example, bad (-) and good (+):

    ```diff train.sh
    - export CUDA_VISIBLE_DEVICES=2
    + export CUDA_VISIBLE_DEVICES=1
      python train.py --lr 1e-4 --batch_size 32 --epochs 10
    ```

        preflight check train.sh --target 2xA100

    Sources:
    - https://github.com/thuml/Autoformer/issues/25
    """
    variable, device = env.get(VISIBLE_DEVICES), run.hardware.device
    if (text := value_of(variable)) is None or _is_on_cpu_by_choice(run) or run.job.gpus.known:
        return
    is_emptied = not text.strip() and run.dialect != NO_DIALECT
    if not (is_emptied or _INDICES.fullmatch(text)):
        return
    cards = [card for card in machine.all_gpus.value if card.device == "cuda"]
    if not cards and not machine.final:
        raise UnknownFactError("machine.gpus")
    absent = [index for index in _indices(text) if index >= len(cards)]
    left = len(listed_indices(text, len(cards)))
    is_reported = not left and machine.final and device.firm and device.value == "cuda"  # by `device-missing`
    if not cards or not (absent or is_emptied) or is_reported:
        return
    cause = f"names GPU {absent[0]}, but the machine has {plural(len(cards), 'GPU')}" if absent else "is empty"
    yield Finding(
        f"{VISIBLE_DEVICES} {cause}, so the job sees {left or 'none'}",
        at=[variable, machine.all_gpus],
        help=f"list indices from 0 to {len(cards) - 1}" if len(cards) > 1 else variable.set_to(0),
        severity="note" if left == len(cards) else None,
    )


@rule("warning")
def visible_devices_beyond_allocation(env: Environment, run: Run) -> Findings:
    """SLURM and Docker number the GPUs that they give a job from 0, so a script's own indices can hide them.

    Where the cluster does not confine devices, the script takes another job's GPUs instead. For that reason it is a
    note to set the variable at all in a SLURM job that has fewer than four GPUs a node.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --gres=gpu:1
    - export CUDA_VISIBLE_DEVICES=3
      python train.py --lr 1e-4 --batch_size 32 --epochs 10
    ```

        preflight check job.sbatch --target none

    Sources:
    - https://github.com/AMD-AGI/Hyperloom/pull/1582
    """
    variable, given = env.get(VISIBLE_DEVICES), run.job.gpus
    if not variable.span or not given.known or not _INDICES.fullmatch(text := value_of(variable) or ""):
        return
    advice = f"do not set {VISIBLE_DEVICES}: the job sees only its own GPUs already"
    if 0 < given.value <= (highest := max(_indices(text))):
        yield Finding(
            f"{VISIBLE_DEVICES} names GPU {highest}, but the job has {plural(given.value, 'GPU')}, numbered from 0",
            at=[variable, given],
            help=advice,
        )
    elif run.job.nodes.known and 0 < given.value < 4 and len(_indices(text)) == given.value:
        yield Finding(
            f"{VISIBLE_DEVICES} replaces the list that SLURM sets", at=[variable, given], help=advice, severity="note"
        )
