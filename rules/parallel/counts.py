"""Counts of processes and numbers of GPUs that are given in the wrong terms."""

import re
from typing import Any

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.lazy import regex
from preflight.core.units import plural
from preflight.machine.visible import VISIBLE_DEVICES, listed_count

# A bare `gpu` or `gpus` is as often a count.
_NAMES_GPUS = regex(r"(gpu|cuda|device)_?(ids?|idx|index)|cuda_device")


@rule("error")
def accelerate_process_count(run: Run) -> Findings:
    """accelerate's `num_processes` is the total over all machines, which it divides among them, rounding down.

    With fewer processes than machines none starts, and `--multi_gpu` is refused with one process. A remainder is a
    warning, as is a file for several GPUs with one process, since the others only stay idle.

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
        advice = "remove `--multi_gpu`, or start more processes"
        yield Finding("`--multi_gpu` needs two processes or more", at=[total, keys.get("multi_gpu")], help=advice)
    elif total.value == 1 and not total.spelling.startswith("`--") and kind.get("") in ("MULTI_GPU", "FSDP"):
        message = f"{kind.spelling} is {kind}, but one process starts, on one GPU"
        yield Finding(message, at=[total, kind], help=f"set {total.spelling} to the number of GPUs", severity="warning")


@rule("warning")
def gpu_index_not_visible(run: Run, machine: Machine) -> Findings:
    """A process numbers the GPUs that it can see from 0, so a higher index fails with "invalid device ordinal".

    It is a warning, since some trainers copy such a key into CUDA_VISIBLE_DEVICES.

    Example, bad (-) and good (+):

    ```diff train.sh
    - CUDA_VISIBLE_DEVICES=1 python train.py --lr 1e-4 --batch_size 32 --gpu_id 1
    + CUDA_VISIBLE_DEVICES=1 python train.py --lr 1e-4 --batch_size 32 --gpu_id 0
    ```

        preflight check train.sh --target none

    Sources:
    - https://github.com/OpenNMT/OpenNMT-py/issues/609
    """
    named = [
        (max(map(int, re.findall(r"\d+", text))), node.span)
        for path, node in run.keys("generic")
        if path
        and _NAMES_GPUS.fullmatch(str(path[-1]).lower())
        and re.fullmatch(r"[\[' ]*\d{1,3}([,' ]+\d{1,3})*[\],' ]*", text := str(node.plain()))
    ]
    index = run.hardware.index
    if index.span and index.known and not (machine.final and machine.gpus.known):  # there, `device-missing` reports it
        named.append((index.value, index.span))
    highest, place = max(named, key=lambda each: each[0], default=(0, None))
    if not highest:
        return
    listed = listed_count(run.env)
    limit: Fact[Any]
    if listed.known and listed.span is not None:
        seen, limit, cause = listed.value, listed, f"{VISIBLE_DEVICES} leaves"
    elif run.job.gpus.known:
        seen, limit, cause = run.job.gpus.value, run.job.gpus, "the job has"
    elif machine.final:
        seen, limit, cause = len(machine.all_gpus.value), machine.all_gpus, "the machine has"
    else:
        return
    if 0 < seen <= highest:
        yield Finding(
            f"the run asks for GPU {highest}, and {cause} {plural(seen, 'GPU')}, numbered from 0",
            at=[place, limit],
            help=f"give indices from 0 to {seen - 1}" if seen > 1 else "give the index 0",
        )
