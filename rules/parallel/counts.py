"""Counts of processes and numbers of GPUs that are given in the wrong terms."""

import re
from collections.abc import Iterator
from typing import Any

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.fact import UnknownFactError, restate
from preflight.core.keys import Keys, node_fact
from preflight.core.units import plural
from preflight.machine.visible import VISIBLE_DEVICES, listed_count
from preflight_rules.software import is_before
from preflight_rules.trainer_keys import glance, lowered, reaches_lightning

_NAMES_GPUS = r"(gpu|cuda|device)_?(ids?|idx|index)|(cuda_)?device"
_COUNTS_GPUS = r"gpus?|devices"  # unless they hold a list
_YOLO = ("ultralytics", "yolov5")
_ON_THE_MACHINE = "the machine has"
_BY_THE_VARIABLE = f"{VISIBLE_DEVICES} leaves"


@rule("error")
def accelerate_process_count(run: Run, machine: Machine) -> Findings:
    """accelerate's `num_processes` is the total over all machines, which it divides among them, rounding down.

    With fewer processes than machines none starts, and since 0.16 `--multi_gpu` is refused with one process. That is a
    warning while the release is unknown. So is a remainder, and a file for several GPUs with one process, since the
    others only stay idle.

    Example, bad (-) and good (+):

    ```diff train.sh
    - accelerate launch --multi_gpu --num_machines 2 --num_processes 1 \\
    + accelerate launch --multi_gpu --num_machines 2 --num_processes 2 \\
        --machine_rank 0 --main_process_ip 10.0.0.1 train.py --lr 1e-4 --batch_size 8
    ```

        preflight check train.sh --target none

    Sources:
    - accelerate 0.30 to 1.16, `commands/launch.py` and `utils/launch.py`.
    - https://github.com/huggingface/accelerate/issues/2818
    """
    keys = run.keys("accelerate")
    total, machines = (keys.get(key, values.count) for key in ("num_processes", "num_machines"))
    if not total.known or not run.job.launcher.known:  # a file alone is often completed by flags
        return
    is_flagged = keys.get("multi_gpu", values.flag).get(False)
    kind = keys.get("distributed_type", str)
    is_divided = is_flagged or kind.get("") in ("MULTI_GPU", "FSDP")
    if is_divided and total.value % machines.get(1):
        yield Finding(
            f"{total.spelling} is {total}, which does not divide among {machines} machines",
            at=[total, machines],
            help=f"set {total.spelling} to the GPUs of all {machines} machines together",
            severity=None if total.value < machines.value else "warning",
        )
    elif is_flagged and total.value == 1 and total.spelling.startswith("`--"):
        if not is_before(machine, "accelerate", 0, 16):
            yield Finding(
                "`--multi_gpu` needs two processes or more, since accelerate 0.16",
                at=[total, keys.get("multi_gpu")],
                help="remove `--multi_gpu`, or start more processes",
                severity=None if machine.packages.release("accelerate") else "warning",
            )
    elif total.value == 1 and not total.spelling.startswith("`--") and kind.get("") in ("MULTI_GPU", "FSDP"):
        message = f"{kind.spelling} is {kind}, but one process starts, on one GPU"
        yield Finding(message, at=[total, kind], help=f"set {total.spelling} to the number of GPUs", severity="warning")


def _indices(raw: object) -> tuple[int, ...]:
    is_plain = re.fullmatch(r"[\[(' ]*\d{1,3}([,' ]+\d{1,3})*[\]),' ]*", str(raw))
    return tuple(map(int, re.findall(r"\d+", str(raw)))) if is_plain else ()


def _listed(raw: object) -> tuple[int, ...]:
    """For a key whose bare number is a count."""
    return () if str(raw).strip().isdecimal() else _indices(raw)


def _lightning_indices(raw: object) -> tuple[int, ...]:
    """A count takes the first ones. Only the last of those can be at fault."""
    return _listed(raw) or (values.count(raw) - 1,)


def _is_on_gpus(keys: Keys) -> bool:
    accelerator = keys.document.find("trainer.accelerator")  # as a fact, auto is unknown
    return accelerator is None or lowered(accelerator.value) in ("auto", "gpu", "cuda", "mps")


def _own_indices(run: Run, machine: Machine) -> Fact[tuple[int, ...]]:
    """The highest that a home-grown trainer names."""
    named = [
        node_fact(".".join(path), node, parse)
        for names, parse in ((_NAMES_GPUS, _indices), (_COUNTS_GPUS, _listed))
        for path, node in run.keys("generic").document.named(names)
        if path[0] != "trainer" or "lightning" not in run.configs
    ]
    index = run.hardware.index
    if index.span and index.known and not (machine.final and machine.gpus.known):  # there, `device-missing` reports it
        named.append(restate(index, (index.value,)))
    return max(named, key=lambda each: max(glance(each, ()), default=0), default=Fact.unknown())


def _named_gpus(run: Run, machine: Machine) -> Iterator[tuple[Fact[tuple[int, ...]], bool]]:
    """Each with whether a framework reads the key, and so refuses an index that the machine lacks."""
    if run.dialect in _YOLO and not run.hardware.index.known:  # `device-missing` judges a single one
        yield run.keys(*_YOLO).get("device", _indices), True
    if "lightning" in run.configs and _is_on_gpus(keys := run.keys("lightning")):
        yield keys.get("trainer.devices trainer.gpus", _lightning_indices), True
    if run.dialect == "generic":
        yield _own_indices(run, machine), False


def _limits(run: Run, machine: Machine) -> list[tuple[int, Fact[Any], str]]:
    """The GPUs there are to choose from, each with its cause. The most certain comes first."""
    cards, given, listed = machine.all_gpus, run.job.gpus, listed_count(run.env)
    limits: list[tuple[int, Fact[Any], str]] = []
    if machine.final and cards.known and len(cards.value) != given.get(None):  # a job's share may not be enforced
        limits.append((len(cards.value), cards, _ON_THE_MACHINE))
    if listed.known and listed.span is not None:
        if run.dialect not in _YOLO:  # most of its releases overwrite the variable
            limits.append((listed.value, listed, _BY_THE_VARIABLE))
    elif given.known:
        limits.append((given.value, given, "the job has"))
    if not limits and machine.final and not cards.known:
        raise UnknownFactError("machine.gpus")
    return limits


def _is_counted_elsewhere(run: Run, seen: int) -> bool:
    """`more-ranks-than-gpus` reports too many processes."""
    asked = run.parallel.gpus if run.dialect in _YOLO else run.parallel.processes
    return run.dialect != "generic" and glance(asked, 0) > seen and glance(run.hardware.device, "cuda") == "cuda"


def _is_strict(run: Run) -> bool:
    """Whether Lightning gets the indices as written. Under torchrun it lets a process see fewer."""
    return reaches_lightning(run.keys("lightning").document) and run.job.launcher.get("") != "torchrun"


@rule("error")
def gpu_index_not_visible(run: Run, machine: Machine) -> Findings:
    """A process numbers the GPUs that it can see from 0, so a higher index fails with "invalid device ordinal".

    Lightning and YOLO refuse an index that the machine lacks. Lightning also refuses one that CUDA_VISIBLE_DEVICES
    hides. Otherwise it is a warning, since some trainers copy such a key into that variable.

    Example, bad (-) and good (+):

    ```diff train.sh
    - CUDA_VISIBLE_DEVICES=2,3 python main.py fit --trainer.max_epochs 10 --trainer.devices 2,3
    + CUDA_VISIBLE_DEVICES=2,3 python main.py fit --trainer.max_epochs 10 --trainer.devices 0,1
    ```

        preflight check train.sh --target none

    Sources:
    - Lightning 2.6, `fabric/utilities/device_parser.py`; Ultralytics 8.2 and 8.4, `utils/torch_utils.py`.
    - https://github.com/OpenNMT/OpenNMT-py/issues/609
    - https://github.com/bene-ges/nemo_compatible/issues/16
    """
    for named, is_framework in _named_gpus(run, machine):
        if not (highest := max(glance(named, ()), default=0)):
            continue
        for seen, limit, cause in _limits(run, machine):
            if not 0 < seen <= highest:
                continue
            if _is_counted_elsewhere(run, seen):
                return
            is_certain = is_framework and (cause == _ON_THE_MACHINE or (cause == _BY_THE_VARIABLE and _is_strict(run)))
            yield Finding(
                f"the run needs GPU {max(named.value)}, and {cause} {plural(seen, 'GPU')}, numbered from 0",
                at=[named, limit],
                help=f"ask only for GPUs 0 to {seen - 1}" if seen > 1 else "ask only for GPU 0",
                severity=None if is_certain else "warning",
            )
            return
