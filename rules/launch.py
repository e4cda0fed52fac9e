"""The processes that a launcher starts, against the GPUs and nodes that there are."""

import re
from collections import defaultdict

from preflight import Finding, Findings, Machine, Overlap, Run, rule
from preflight.core.fact import UnknownFactError, restate
from preflight.core.finding import Severity
from preflight.core.lazy import regex
from preflight.core.overlap import Member
from preflight.core.units import plural
from preflight.core.values import whole
from preflight.machine.visible import VISIBLE_DEVICES, listed_count

_THIS_HOST = regex(r"localhost|127\.[\d.]+|0\.0\.0\.0|\[?::1\]?")
_LAST_PORT = 65535


@rule("error")
def more_ranks_than_gpus(run: Run, machine: Machine) -> Findings:
    """Each process takes the GPU of its own number, so the run stops, most often with "invalid device ordinal".

    The GPUs are those that CUDA_VISIBLE_DEVICES lists, that the job asks for, or that the machine has. This host's
    count only under `preflight run`, since a script is often checked far from its hardware.

    Example, bad (-) and good (+):

    ```diff train.sh
      export CUDA_VISIBLE_DEVICES=2,3
    - torchrun --nproc_per_node 4 train.py --lr 2e-4
    + torchrun --nproc_per_node 2 train.py --lr 2e-4
    ```

        preflight check train.sh --target 4xA100

    Sources:
    - PyTorch, `torch/distributed/run.py`: LOCAL_RANK counts the processes of a node from 0.
    """
    processes, named = run.parallel.processes, run.parallel.gpus
    if run.dialect in ("yolov5", "ultralytics") and not processes.known and named.origin == "written":
        # Its own list of devices replaces the visible ones.
        if machine.final and 0 < (present := len(machine.all_gpus.get(()))) < named.value:
            yield Finding(
                f"{named.spelling} names {named} GPUs, and the machine has {present}",
                at=[named, machine.all_gpus],
                help=f"name no more than {present} in {named.spelling}",
            )
        return
    if not processes.known or processes.span is None or run.hardware.device.get("cuda") != "cuda":
        return
    if processes.firm and processes.value < 2:
        return
    listed, asked = listed_count(run.env), run.job.gpus
    if listed.known and listed.value < processes.value:
        limit, cause = listed, f"{VISIBLE_DEVICES} lists {listed}"
    elif asked.known and 0 < asked.value < processes.value:
        limit, cause = asked, f"the job asks for {plural(asked.value, 'GPU')}"
    elif not machine.final:
        raise UnknownFactError("machine.gpus")
    elif 0 < (cards := len(machine.gpus.value)) < processes.value:
        limit, cause = restate(machine.gpus, cards), f"it can see {plural(cards, 'GPU')}"
    else:
        return
    yield Finding(
        f"{processes} processes are started on a node, and {cause}",
        at=[processes, limit],
        help=f"start {limit} on a node, by {processes.spelling}, or give the run more GPUs",
    )


@rule("warning")
def more_nodes_than_target(run: Run, machine: Machine) -> Findings:
    """The launcher waits for nodes that the target does not have, until its rendezvous times out.

    Example, bad (-) and good (+):

    ```diff train.sh
    - torchrun --nnodes 2 --nproc_per_node 8 --master_addr $HEAD train.py --lr 2e-4
    + torchrun --nnodes 1 --nproc_per_node 8 --master_addr $HEAD train.py --lr 2e-4
    ```

        preflight check train.sh --target 8xH100

    Sources:
    - PyTorch, `torch/distributed/run.py`.
    """
    nodes = run.parallel.nodes
    is_launched = run.job.launcher.get("") in ("torchrun", "accelerate") and nodes.span and nodes.get(1) > 1
    if is_launched and not machine.local and nodes.value > machine.nodes.value:
        yield Finding(
            f"the run waits for {nodes} nodes, and the target has {machine.nodes}",
            at=[nodes, machine.nodes],
            help=f"{nodes.set_to(machine.nodes.value)}, or check it against the whole cluster",
        )


@rule("note")
def gpus_left_idle(run: Run) -> Findings:
    """The job asks for more GPUs than it starts processes for, so the rest are idle unless its code spreads out.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --gres=gpu:4
    - torchrun train.py --lr 2e-4
    + torchrun --nproc_per_node 4 train.py --lr 2e-4
    ```

        preflight check job.sbatch --target none

    Sources:
    - PyTorch, `torch/distributed/run.py`: `--nproc_per_node` is 1 unless it is given.
    """
    asked, processes = run.job.gpus, run.parallel.processes
    if asked.known and processes.known and processes.value < asked.value:
        yield Finding(
            f"the job has {asked} GPUs on a node, and trains on {processes}",
            at=[processes, asked],
            help=f"start {asked} processes on a node, or ask for fewer GPUs",
        )


@rule("warning")
def rendezvous_on_localhost(run: Run) -> Findings:
    """Every node looks for the others on itself, so they never meet and the run hangs.

    Only the first node may be given its own address, so the rule is silent on a script that is for that node alone.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --nodes=2 --ntasks-per-node=4 --gres=gpu:4
    - export MASTER_ADDR=localhost
    + export MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
      srun python train.py --lr 2e-4
    ```

        preflight check job.sbatch --target none

    Sources:
    - PyTorch, `torch/distributed/run.py`: `get_rdzv_endpoint`, and `--standalone`, which means localhost.
    """
    job = run.job
    address = run.env.get("MASTER_ADDR") if job.launcher.get("") == "srun" else job.address
    is_first_alone = job.node_rank.firm and job.node_rank.value == 0 and job.started_once.get(True)
    if is_first_alone or not (address.firm and run.parallel.nodes.firm) or run.parallel.nodes.value < 2:
        return
    if _THIS_HOST.fullmatch(address.value or ""):
        yield Finding(
            f"the run has {run.parallel.nodes} nodes, and they are to meet at {address}",
            at=[address, run.parallel.nodes],
            help="remove `--standalone`, and give every node the first one's address as `--rdzv_endpoint`"
            if address.key == "--standalone"
            else "give every node the name or address of the first",
        )


@rule("warning")
def rendezvous_port_shared(overlap: Overlap) -> Findings:
    """Two launchers on one machine cannot listen on the same port, so the second fails with "address already in use".

    Example, bad (-) and good (+):

    ```diff pair.sh
      CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node 2 --master_port 29500 train.py --lr 1e-4 &
    - CUDA_VISIBLE_DEVICES=2,3 torchrun --nproc_per_node 2 --master_port 29500 train.py --lr 3e-4
    + CUDA_VISIBLE_DEVICES=2,3 torchrun --nproc_per_node 2 --master_port 29501 train.py --lr 3e-4
    ```

        preflight check pair.sh --target none

    Sources:
    - PyTorch, `torch/distributed/run.py`; DeepSpeed, `launcher/runner.py`, whose port is 29500 unless it is given.
    """
    by_port: dict[int, list[Member]] = defaultdict(list)
    for member in overlap.members:
        if member.run.parallel.nodes.get(0) == 1 and (port := member.run.job.port.get(0)):
            by_port[port].append(member)
    for port, members in by_port.items():
        if len(members) > 1:
            yield Finding(
                f"{len(members)} runs at once listen on port {port}",
                at=[member.command for member in reversed(members)],
                help=f"give each its own {members[-1].run.job.port.spelling}",
            )


@rule("error")
def port_out_of_range(run: Run, machine: Machine) -> Findings:
    """A TCP port is at most 65535, so the processes cannot meet and the run stops at once.

    MASTER_PORT is only a warning, since the trainer's code may set another or need none. So is the port of DeepSpeed
    or `torch.distributed.launch`, unless torch is known to be 2.0 or later: they also run on releases that do not
    check it.

    Example, bad (-) and good (+):

    ```diff train.sh
    - torchrun --nproc_per_node 2 --master_port 70001 train.py --lr 2e-4
    + torchrun --nproc_per_node 2 --master_port 29501 train.py --lr 2e-4
    ```

        preflight check train.sh --target none

    Sources:
    - PyTorch, `torch/distributed/elastic/rendezvous/utils.py`: `parse_rendezvous_endpoint`.
    - PyTorch, `torch/distributed/rendezvous.py`: `_create_c10d_store`.
    """
    port, variable, launcher = run.job.port, run.env.get("MASTER_PORT"), run.job.launcher.get("")
    advice = "use a free port from 1024 to 65535"
    if launcher == "accelerate" and "accelerate" in run.configs and run.parallel.processes.get(1) > 1:
        port = run.keys("accelerate").get("main_process_port", whole)
    if port.get(0) > _LAST_PORT:
        # A command is often put together from variables, so its whole file is asked.
        texts = [fact.span.source.text for fact in (port, run.job.launcher) if fact.span]
        may_be_old = launcher == "deepspeed" or any("torch.distributed.launch" in text for text in texts)
        is_refused = not may_be_old or (machine.packages.release("torch") or (1,)) >= (2,)
        severity: Severity = "error" if is_refused else "warning"
        yield Finding(f"there is no port {port.value}", at=[port], help=advice, severity=severity)
    elif launcher in ("srun", "mpirun", "python") and variable.span:  # the others set it themselves
        text = variable.get("") or ""
        if text.isdecimal() and float(text) > _LAST_PORT:
            yield Finding(f"there is no port {text[:20]}", at=[variable], help=advice, severity="warning")


@rule("warning")
def launcher_flag_after_script(run: Run) -> Findings:
    """Whatever follows the script goes to the script, so torchrun never sees this flag and starts a single process.

    Example, bad (-) and good (+):

    ```diff train.sh
    - torchrun train.py --nproc_per_node 4 --lr 2e-4
    + torchrun --nproc_per_node 4 train.py --lr 2e-4
    ```

        preflight check train.sh --target none

    Sources:
    - PyTorch, `torch/distributed/run.py`: `training_script_args` takes the remainder.
    """
    if run.job.program.get("").endswith(".py") and run.job.launcher.get("") == "torchrun":
        flag = run.keys(run.dialect).document.find("nproc_per_node")
        if flag and flag.spelling and run.parallel.processes.span is None:
            yield Finding(
                f"`{flag.spelling}` is passed to the script", at=[flag.key_span], help="move it before the script"
            )


@rule("warning")
def sharding_without_launcher(run: Run) -> Findings:
    """DeepSpeed and FSDP need a process for each GPU, which a plain `python` does not start.

    The Trainer then refuses FSDP, and DeepSpeed looks for MPI, or runs in one process that holds everything.

    Example, bad (-) and good (+):

    ```diff train.sh
    - python sft.py \\
    + torchrun --nproc_per_node 4 sft.py \\
        --model_name_or_path gpt2 --per_device_train_batch_size 2 --fsdp full_shard
    ```

        preflight check train.sh --target none

    Sources:
    - transformers 5.27, `trainer.py`: "Using fsdp only works in distributed training".
    - LLaMA-Factory, `hparams/parser.py`: DeepSpeed needs a distributed launch.
    """
    keys = run.keys("hf", "llamafactory")
    # Its own rank variables, or a script that submits the real job, stand in for a launcher.
    is_plain = run.job.launcher.get("") == "python" and not run.env.get("LOCAL_RANK").span
    if is_plain and not re.search("submit|launch", run.job.program.get("")):
        switch = keys.get("deepspeed fsdp", default=None)
        if switch.span and str(switch.get("")).lower() not in ("", "false", "none"):
            advice = "start it with torchrun, deepspeed or accelerate launch"
            yield Finding(f"{switch.spelling} is set, but nothing starts the processes", at=[switch], help=advice)
