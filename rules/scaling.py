"""More GPUs that cannot help."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core.units import plural
from preflight_rules.trainer_keys import is_detector

# In pixels of one forward pass. Below the first, a step's time is mostly its fixed cost.
STARVED, BUSY = 4 * 640**2, 16 * 640**2
FEW_IMAGES = 4
MOSTLY_WAITING = 0.5  # of a step


@rule("warning")
def batch_too_small_for_gpus(run: Run) -> Findings:
    """The batch is the total over all GPUs, so more of them make just as many steps, each with too little to do.

    In one report YOLOv5 took 2h30 on 4 GPUs and 2h46 on 32. The rule is for convolutional models whose batch key is
    the total, on four GPUs or more, with at most four images of 640 pixels on each. With three or four images on a
    single node it is a note, since memory may allow no more.

    Example, bad (-) and good (+):

    ```diff train.sh
    - yolo train model=yolov8s.pt data=birds.yaml device=0,1,2,3,4,5,6,7 batch=16
    + yolo train model=yolov8s.pt data=birds.yaml device=0,1,2,3,4,5,6,7 batch=128
    ```

        preflight check train.sh --target none

    Sources:
    - YOLOv5, `train.py`: `--batch-size` is divided by the world size.
    - ultralytics/yolov5, the issue "Multigpu and multinode performance".
    """
    batch, gpus, side = run.batch, run.parallel.gpus, run.data.image_size
    # The limits are YOLO's. A model that was only told by its name, such as a diffusion model, does more for an image.
    if not is_detector(run) or not side.known or batch.micro.origin == "written" or gpus.value < 4:
        return
    if batch.micro.value > FEW_IMAGES or batch.micro.value * side.value**2 > STARVED:
        return
    enough = min(16, BUSY // side.value**2)
    written = run.keys(run.dialect).get("batch batch_size total_batch_size", str)
    fewer = plural(max(1, batch.micro.value * gpus.value // enough), "GPU")
    yield Finding(
        f"each of {gpus} GPUs gets {plural(batch.micro.value, 'image')} a pass",
        at=[batch.micro, run.parallel.nodes, gpus],
        help=f"use {fewer}, or raise {written.spelling} towards {enough * gpus.value}",
        severity="note" if batch.micro.value > 2 and run.parallel.nodes.get(1) == 1 else None,
    )


@rule("warning")
def communication_bound(run: Run, machine: Machine) -> Findings:
    """The GPUs spend most of each step waiting for each other's data, so more of them add little or slow the run down.

    Full sharding fetches all the weights twice in every forward and backward pass, and plain data parallelism sums all
    the gradients once a step. The rule warns where the machine file gives the `network`, and the estimate has the GPUs
    wait for half of the step. Within one node, or with the network unknown, it is a note, and only when that holds
    even on the fastest links.

    Example, bad (-) and good (+):

    ```diff pretrain.toml
      n_layers = 24
      d_model = 2048
      n_heads = 16
      seq_len = 2048
      precision = "bf16"
      lr = 2e-4
      micro_batch_size = 4
    - grad_accum_steps = 1
    + grad_accum_steps = 64
    ```

    ```diff cluster.toml
      nodes = 2
      network = "10 Gbit/s"
      gpus = [{ name = "A100 80GB", count = 4 }]
    ```

        preflight check pretrain.toml --target cluster.toml

    Sources:
    - https://github.com/deepspeedai/DeepSpeed/issues/2928
    - https://github.com/deepspeedai/DeepSpeed/issues/6889
    """
    parallel = run.parallel
    if parallel.gpus.get(1) == 1 or not run.model.transformer.get(True):
        return
    step = run.budget.step.value
    is_stated = any(fact.name == machine.network.name for fact in step.inputs)
    share = step.communication
    if share is None or (share.likely if is_stated else share.low) < MOSTLY_WAITING:
        return
    message = f"the GPUs wait for each other for about {share.likely:.0%} of each step"
    if step.one_node_speedup is not None:
        message += f", so {parallel.nodes} nodes do {step.one_node_speedup:.2g} times the work of one"
    if parallel.sharding.get("none") in ("gradients", "full"):
        advice = "shard within a node only (HSDP, or ZeRO++'s `zero_hpz_partition_size`)" if is_stated else "shard less"
    else:
        advice = f"raise {run.batch.accumulation.spelling}"
    yield Finding(
        message,
        at=[parallel.nodes, parallel.sharding, run.batch.accumulation, run.batch.micro, parallel.gpus, machine.network],
        help=f"{advice}, give each GPU more rows, or use fewer {'nodes' if parallel.nodes.get(1) > 1 else 'GPUs'}",
        severity=None if is_stated else "note",
    )


@rule("warning")
def tensor_parallel_across_nodes(run: Run, machine: Machine) -> Findings:
    """Tensor parallelism waits for an all-reduce four times in every layer, which only the links within a node bear.

    The rule is silent on the GB200, whose NVLink joins the nodes of a rack.

    Example, bad (-) and good (+):

    ```diff train.sh
      torchrun --nnodes 4 --nproc_per_node 4 --rdzv_backend c10d --rdzv_endpoint head:29500 pretrain.py \\
    -   --lr 3e-4 --micro-batch-size 1 --tensor-model-parallel-size 8
    +   --lr 3e-4 --micro-batch-size 1 --tensor-model-parallel-size 4
    ```

        preflight check train.sh --target none

    Sources:
    - Megatron-LM, `tensor_parallel/layers.py`.
    """
    parallel = run.parallel
    if parallel.tensor.get(1) == 1 or parallel.nodes.value == 1 or parallel.gpus.value < parallel.tensor.value:
        return
    if any("GB200" in gpu.name or "GB300" in gpu.name for gpu in machine.gpus.get(())):
        return
    if parallel.tensor.value > (a_node := parallel.processes.get(0) or len(machine.gpus.value)) > 0:
        yield Finding(
            f"tensor parallelism spans {parallel.tensor} GPUs, and a node has {a_node}",
            at=[parallel.tensor, parallel.processes, parallel.nodes],
            help=f"{parallel.tensor.set_to(a_node)}, and split the model between nodes by pipeline or sharding",
        )
