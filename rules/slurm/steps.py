"""What a batch job starts, against the nodes and tasks that it has."""

import re

from preflight import Fact, Finding, Findings, Run, Script, rule
from preflight.core import values
from preflight.core.finding import Severity
from preflight.core.units import plural

_ONE_A_NODE = ("torchrun", "accelerate")  # DeepSpeed's and MPI's launchers reach the other nodes themselves
_LEAVE_IT_TO_SRUN = ("lightning", "litgpt")


@rule("error")
def launcher_without_srun(run: Run) -> Findings:
    """A batch script runs on its first node only, so without srun the other nodes never start and the first one waits.

    Where the command does not wait for them, they merely stand idle, and it is a warning.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --nodes=2 --ntasks-per-node=1 --gres=gpu:4
    - torchrun --nnodes=2 --nproc_per_node=4 \\
    + srun torchrun --nnodes=2 --nproc_per_node=4 \\
        --rdzv_backend=c10d --rdzv_endpoint="$(hostname):29500" train.py --lr 2e-4
    ```

        preflight check job.sbatch --target none

    Sources:
    - sbatch(1): "Slurm runs a single copy of the batch script on the first node".
    """
    job, nodes = run.job, run.parallel.nodes
    if job.nodes.get(1) < 2 or job.started_once.get(False) is False or job.launcher.get("") not in _ONE_A_NODE:
        return
    waits = nodes.value > 1
    yield Finding(
        f"{job.launcher} is started on one of the job's {job.nodes} nodes"
        + (", and waits for the others" if waits else ", so the others do nothing"),
        at=[job.launcher, nodes, job.nodes],
        help="put `srun` before it, with one task a node" + ("" if waits else f", and {nodes.set_to(job.nodes.value)}"),
        severity=None if waits else "warning",
    )


@rule("error")
def node_count_mismatch(run: Run) -> Findings:
    """The run counts on another number of nodes than SLURM gives it, so it waits for ranks that never come, or refuses.

    With too few, each node trains a copy of its own or is turned away, which is a warning except in Lightning.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
    - #SBATCH --nodes=1 --gres=gpu:4
    + #SBATCH --nodes=2 --gres=gpu:4
      srun torchrun --nnodes=2 --nproc_per_node=4 \\
        --rdzv_backend=c10d --rdzv_endpoint="$(hostname):29500" train.py --lr 2e-4
    ```

        preflight check job.sbatch --target none

    Sources:
    - Lightning 2.6, `fabric/plugins/environments/slurm.py`: `validate_settings`.
    - PyTorch, `torch/distributed/run.py`.
    """
    given, wanted = run.job.nodes, run.parallel.nodes
    is_lightning = run.dialect in _LEAVE_IT_TO_SRUN
    if not (given.known and wanted.known) or given.value == wanted.value:
        return
    if not is_lightning and run.job.launcher.get("") not in _ONE_A_NODE:
        return
    if wanted.value < given.value and run.job.started_once.get(True):
        return
    yield Finding(
        f"the run is set up for {plural(wanted.value, 'node')}, and SLURM gives it {given}",
        at=[wanted, given],
        help=f"{wanted.set_to(given.value)}, or {given.set_to(wanted.value)}",
        # A count that the script leaves open may be given when it is submitted.
        severity=None if given.span and (wanted.value > given.value or is_lightning) else "warning",
    )


@rule("error")
def task_count_mismatch(run: Run) -> Findings:
    """srun starts its command once for each task. Lightning needs a task for each GPU, and torchrun one for each node.

    Otherwise Lightning refuses to start, and several torchruns fight over one port and the same GPUs. Lightning also
    refuses `--ntasks` above 1 without `--ntasks-per-node`, even on one node. It counts as Lightning too when a Hydra
    config names its Trainer under `trainer._target_`. Torchruns that have GPUs enough for all, and may meet on a free
    port, are a warning.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
    - #SBATCH --nodes=1 --gres=gpu:4 --ntasks-per-node=4
    + #SBATCH --nodes=1 --gres=gpu:4 --ntasks-per-node=1
      srun torchrun --nproc_per_node=4 train.py --lr 2e-4
    ```

        preflight check job.sbatch --target none

    Sources:
    - Lightning 2.6, `fabric/plugins/environments/slurm.py`: `validate_settings` and `_validate_srun_variables`.
    - sbatch(1): SLURM_NTASKS_PER_NODE is set only with `--ntasks-per-node`.
    """
    job, processes = run.job, run.parallel.processes
    tasks, launcher = job.tasks, job.launcher.get("")
    if launcher in (*_ONE_A_NODE, "deepspeed"):
        if tasks.known and not job.started_once.get(True) and tasks.value > 1 and processes.get(1) > 1:
            yield Finding(
                f"srun starts {launcher} {tasks} times on a node, and each starts {processes} processes",
                at=[tasks, processes],
                help="set `--ntasks-per-node` to 1",
                severity="warning" if _may_share_node(run) else None,
            )
    elif launcher in ("srun", "python", "") and (devices := _lightning_devices(run)) is not None:
        yield from _lightning_tasks(run, devices)


def _may_share_node(run: Run) -> bool:
    """Several torchruns can work side by side, with enough GPUs for all and a rendezvous that is not static."""
    job = run.job
    is_dynamic = job.launcher.value == "torchrun" and not job.node_rank.known and job.node_rank.span is None
    return is_dynamic and job.tasks.value * run.parallel.processes.value <= job.gpus.get(0)


def _lightning_devices(run: Run) -> Fact[int] | None:
    """Those of a node. None where Lightning does not take its processes from SLURM."""
    name = run.env.get("SLURM_JOB_NAME")
    if run.env.get("SLURM_NTASKS").span is None or (name.span and name.get("") in ("bash", "interactive")):
        return None
    keys = run.keys(*_LEAVE_IT_TO_SRUN)  # a Hydra config offers its Trainer's section too
    plugins = "".join(str(node.plain()) for path, node in keys if "plugins" in path[-1])
    if "Environment" in plugins.replace("SLURMEnvironment", ""):
        return None
    if run.dialect in _LEAVE_IT_TO_SRUN:
        return run.parallel.processes
    return keys.get("trainer.devices", lambda raw: values.count(len(raw) if isinstance(raw, list) else raw))


def _lightning_tasks(run: Run, devices: Fact[int]) -> Findings:
    job, tasks = run.job, run.job.tasks
    total, each = run.env.get("SLURM_NTASKS"), run.env.get("SLURM_NTASKS_PER_NODE")
    listed = "" if each.span or each.origin == "measured" else total.get("") or ""
    if listed.isdecimal() and listed != "1" and each.value is None:
        yield Finding(
            f"the job has {total} tasks and no `--ntasks-per-node`, which Lightning refuses",
            at=[total, devices],
            help=f"write `--ntasks-per-node={devices.get('DEVICES')}` in place of `--ntasks`",
        )
    elif tasks.known and devices.get(1) > 1 and not _starts_own_processes(run):
        severity: Severity | None = "warning" if total.origin == "assumed" else None  # the script may have unset it
        if tasks.value != devices.value:
            message = f"Lightning is to use {devices} devices, and SLURM has {plural(tasks.value, 'task')} on a node"
            advice = f"set `--ntasks-per-node` to {devices}, and start it with srun"
            yield Finding(message, at=[tasks, devices], help=advice, severity=severity)
        elif job.started_once.get(False):
            message = f"under SLURM, Lightning starts no processes itself, and waits for {devices} of them"
            advice = "put `srun` before the command"
            yield Finding(message, at=[job.program, tasks, devices], help=advice, severity=severity)


def _starts_own_processes(run: Run) -> bool:
    """Lightning compares the counts only where it would otherwise start the script again for each device."""
    document = run.keys(*_LEAVE_IT_TO_SRUN).document
    chosen = filter(None, map(document.find, ("trainer.strategy", "trainer.accelerator")))
    return any(re.fullmatch(r"dp|ddp_(spawn|fork|notebook)\w*", str(node.value)) for node in chosen)


@rule("error")
def same_node_rank(run: Run) -> Findings:
    """srun starts the same command on every node, so with a fixed node rank they all claim it and none goes on.

    `$SLURM_PROCID` and `$SLURM_NODEID` are 0 in the batch script. They differ only if a shell on each node expands
    them, as in `srun bash -c '... $SLURM_NODEID'`.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --nodes=2 --ntasks-per-node=1 --gres=gpu:4
      srun torchrun --nnodes=2 --nproc_per_node=4 \\
    -   --node_rank=$SLURM_NODEID --master_addr="$(hostname)" \\
    +   --rdzv_backend=c10d --rdzv_endpoint="$(hostname):29500" \\
        train.py --lr 2e-4
    ```

        preflight check job.sbatch --target none

    Sources:
    - PyTorch, `torch/distributed/run.py`: the static rendezvous takes its rank from `--node_rank`.
    """
    rank = run.job.node_rank
    is_spread = not run.job.started_once.get(True) and run.job.nodes.get(1) > 1 and run.parallel.nodes.get(1) > 1
    if is_spread and rank.firm:
        yield Finding(
            f"all {run.job.nodes} nodes are given the node rank {rank}",
            at=[rank, run.parallel.nodes],
            help="use `--rdzv_backend c10d`, which hands out the ranks, or expand $SLURM_NODEID on each node",
        )


@rule("warning")
def batch_job_ends_early(script: Script) -> Findings:
    """A SLURM job ends with its script, and takes down whatever is still running in the background.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --gres=gpu:1
    - nohup python train.py --lr 2e-4 --batch_size 64 > train.log &
    + python train.py --lr 2e-4 --batch_size 64 > train.log
    ```

        preflight check job.sbatch --target none

    Sources:
    - sbatch(1), "Description".
    """
    if lost := [place for place in script.abandoned if place in script.runs]:
        yield Finding(
            "the script ends while this run is in the background", at=lost, help="drop the `&`, or end with `wait`"
        )
