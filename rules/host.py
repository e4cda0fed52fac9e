"""Whether the run fits the node's RAM, /dev/shm and disk."""

import math

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core.budget import Demand
from preflight.core.fact import UnknownFactError
from preflight.core.fix import Fix, SetValue
from preflight.core.units import GIB, MIB, show_size
from preflight.estimate.disk import free_disk
from preflight.estimate.evidence import ranks_on_node
from preflight.estimate.host import on_training_host

DOCKER_SHM = 64 * MIB
TIME_TO_TIDY = 2 * 86_400  # seconds until the disk is full, in which someone may remove checkpoints by hand
LESS_RAM = {
    "offloaded state": "offload less or to NVMe, spread it over more nodes, or train adapters",
    "model while loading": "load the weights in 16 bits, or only once (FSDP's `cpu_ram_efficient_loading`, ZeRO-3)",
    "cached data": "cache the data on disk: in RAM it is either skipped or ends the run",
    "data files": "use fewer workers or smaller files, since each worker decodes a whole one",
    "batches": "use fewer workers, or prefetch less",
    "workers": "use fewer workers",
}


def _shortfall(demand: Demand) -> str:
    is_certain = demand.verdict == "oom"
    return f"at least {show_size(demand.size.low)}" if is_certain else f"about {show_size(demand.size.likely)}"


def _largest(demand: Demand) -> str:
    return max(demand.parts, key=lambda name: demand.parts[name].likely)


@rule("error")
def host_out_of_memory(run: Run, machine: Machine) -> Findings:
    """A node that runs out of RAM kills the trainer with signal 9 and no traceback, or swaps to a standstill.

    The estimate counts offloaded state, one copy of the model a process while it loads, workers and their batches, and
    cached data. It is an error when the lower bound is above the RAM, and a warning when the likely size is.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --gres=gpu:4
    - #SBATCH --mem=64G
    + #SBATCH --mem=256G
      torchrun --nproc_per_node 4 -m trl.scripts.sft --model_name_or_path Qwen/Qwen2.5-7B --bf16 --deepspeed zero.json
    ```

    ```diff zero.json
      {"bf16": {"enabled": "auto"}, "train_batch_size": "auto", "train_micro_batch_size_per_gpu": "auto",
       "zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu"}}}
    ```

        preflight check job.sbatch --target none

    Sources:
    - https://github.com/deepspeedai/DeepSpeed/issues/4239
    - https://github.com/huggingface/transformers/pull/25107
    - DeepSpeed, `estimate_zero2_model_states_mem_needs`.
    """
    if run.hardware.device.get("cuda") in ("cpu", "mps"):
        return  # there the RAM is the device's, and `out-of-memory` judges it
    room = on_training_host(machine.memory, machine).value
    demand = run.budget.host.value
    if demand.verdict == "fits":
        return
    part = _largest(demand)
    more = f"{show_size(math.ceil(demand.size.likely * 1.1 / GIB) * GIB)} of RAM"
    more = f"ask for {more} ({demand.room.spelling})" if run.job.memory.known else f"use a node with {more}"
    causes: dict[str, list[Fact[object]]] = {
        "offloaded state": [run.memory.offload, run.model.name],
        "model while loading": [run.model.name, run.parallel.processes, run.parallel.sharding],
        "cached data": [run.data.cached],
        "processes": [],
    }
    yield Finding(
        f"a node needs {_shortfall(demand)} of RAM, most of it for the {part}, and has {show_size(room)}",
        at=[*causes.get(part, [run.data.workers, run.data.prefetch, *run.batch.forward_pass]), demand.room],
        help=f"{more}, or {LESS_RAM[part]}" if part in LESS_RAM else more,
        severity=None if demand.verdict == "oom" else "warning",
    )


@rule("warning")
def shm_too_small(run: Run, machine: Machine) -> Findings:
    """Loader workers and NCCL pass data through /dev/shm. When it fills, the run dies of a bus error.

    Docker gives a container 64 MiB unless it is told otherwise. Each process holds up to workers x prefetch + 1 batches
    there, and NCCL a few segments of 9 MiB for each GPU. How full the queues get depends on timing, so this is never
    an error. Under `docker run` with that default, a trainer whose workers are unknown is taken to have some.

    Example, bad (-) and good (+):

    ```diff train.sh
    - docker run --gpus all trainer \\
    + docker run --gpus all --shm-size 8g trainer \\
        python train.py --lr 1e-3 --batch_size 64 --image_size 224 --num_workers 8
    ```

        preflight check train.sh --target none

    Sources:
    - https://github.com/fastai/docker-containers/issues/21
    - https://github.com/NVIDIA/nccl/issues/342
    """
    workers = run.data.workers
    if machine.os.get("linux") != "linux":
        return
    if not (workers.get(0) or ranks_on_node(run) > 1):
        # A run of text has small batches, and one that names no workers may well have some in its code.
        shm = run.job.shm
        if shm.origin == "default" and not (workers.known or run.data.seq_len.known) and run.dialect == "generic":
            message = f"the container has {show_size(shm.value)} of /dev/shm, too little if the loader has workers"
            yield Finding(message, at=[shm], help="start the container with --shm-size=8g or --ipc=host")
        return
    estimate = run.budget.shm
    room = on_training_host(machine.shm, machine)
    is_tiny = room.value <= DOCKER_SHM
    if not estimate.known and is_tiny and workers.get(0) > 1 and not run.data.seq_len.known:
        need, gibibytes = f"{workers} loader workers pass their batches through /dev/shm", 8
    elif (demand := estimate.value).verdict != "fits":
        who = "NCCL takes" if _largest(demand) == "NCCL" else "the workers' batches take"
        need = f"{who} about {show_size(demand.size.likely)} of /dev/shm"
        gibibytes = math.ceil(2 * demand.size.likely / GIB)
    else:
        return
    is_loader = not estimate.known or _largest(estimate.value) != "NCCL"
    causes = [workers, *run.batch.forward_pass, run.data.prefetch] if is_loader else [run.parallel.gpus]
    yield Finding(
        f"{need}, which has {show_size(room.value)}",
        at=[*causes, room],
        help=f"start the container with --shm-size={gibibytes}g or --ipc=host, or mount a memory volume there",
    )


@rule("error")
def checkpoints_fill_disk(run: Run, machine: Machine) -> Findings:
    """The checkpoints that the run keeps are larger than the free disk, so it dies while saving one.

    A checkpoint that can be resumed holds the optimizer's state too: 12 to 14 bytes a parameter with AdamW in mixed
    precision. A new one is written before the oldest is removed. It is an error when the lower bound is above the free
    space, unless that takes two days or more; and a warning when the likely size is.

    Example, bad (-) and good (+):

    ```diff train.sh
      trl sft --model_name_or_path Qwen/Qwen2.5-7B --max_steps 10000 --save_steps 500 \\
    -   --save_total_limit 20 \\
    +   --save_total_limit 2 \\
        --save_strategy steps --output_dir /data/sft --dtype bfloat16
    ```

    ```diff box.toml
      mounts = [{ path = "/data", type = "ext4", free = "200 GiB" }]
    ```

        preflight check train.sh --target box.toml

    Sources:
    - https://github.com/databrickslabs/dolly/issues/139
    - https://github.com/mlfoundations/open_lm/issues/154
    """
    checkpoint = run.checkpoint
    if not checkpoint.enabled.get(True) or "://" in checkpoint.dir.get(""):
        return
    if not (room := free_disk(run, machine)).known:
        raise UnknownFactError(room.needs)
    demand = run.budget.disk.value
    if demand.verdict == "fits":
        return
    wall = run.budget.wall_seconds.get(None)
    is_soon = wall is None or wall.low * room.value < demand.size.low * TIME_TO_TIDY
    fitting = int(room.value // demand.checkpoint.likely) - 1
    elsewhere = f"set {checkpoint.dir.spelling} to a folder on a larger disk"
    yield Finding(
        f"checkpoints need {_shortfall(demand)} ({demand.copies.likely:,.0f} of about"
        f" {show_size(demand.checkpoint.likely)} at a time), and {room.about} has {show_size(room.value)} free",
        at=[checkpoint.keep, checkpoint.interval, checkpoint.dir, run.schedule.steps, room],
        help=f"{checkpoint.keep.set_to(fitting)} or less, or {elsewhere}" if fitting > 0 else elsewhere,
        # It deletes checkpoints that the user may have wanted.
        fix=Fix(SetValue(checkpoint.keep, fitting), safe=False) if fitting > 0 and checkpoint.keep.key else None,
        severity=None if demand.verdict == "oom" and is_soon else "warning",
    )
