"""What a pipeline needs to run, and to be worth running."""

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.fact import derive, restate

_TITAN_BATCH = "training.local_batch_size training.batch_size"


def _microbatches(run: Run) -> tuple[Fact[int], Fact[int]]:
    """The micro-batches that go through the pipeline at once, and the setting that gives more of them."""
    if run.dialect != "torchtitan":
        passes = run.batch.accumulation
        return passes, run.batch.total if run.batch.total.origin == "written" else passes
    local = run.keys("torchtitan").get(_TITAN_BATCH, values.count, 8)
    return derive(int.__floordiv__, local, run.batch.micro), local


def _fewest(run: Run) -> tuple[int, Fact[str]]:
    """The fewest micro-batches that the schedule takes, and that schedule."""
    stages = run.parallel.pipeline
    if run.dialect == "nanotron":
        schedule = run.keys("nanotron").get("parallelism.pp_engine", str, "afab")
        return stages.value - 1 if schedule.get("").lower() == "1f1b" else 1, schedule
    if run.dialect == "torchtitan" and (stages.key or "").startswith("parallelism."):
        schedule = run.keys("torchtitan").get("parallelism.pipeline_parallel_schedule", str, "1F1B")
        return stages.value if schedule.get("").lower() == "1f1b" else 1, schedule
    return 1, restate(stages, "")


@rule("error")
def too_few_microbatches(run: Run, machine: Machine) -> Findings:
    """The 1F1B schedule fills the pipeline before its first backward pass, and raises when it has too little to do so.

    nanotron needs one micro-batch fewer than it has stages, and PyTorch's schedule, which torchtitan uses, as many.
    Early versions of PyTorch did not check, so for torchtitan it is a warning unless a version is known.

    Example, bad (-) and good (+):

    ```diff train.toml
      [model]
      name = "llama3"
      flavor = "8B"
      [training]
    - local_batch_size = 2
    + local_batch_size = 16
      [parallelism]
      pipeline_parallel_degree = 4
    ```

        preflight check train.toml --target none --set packages.torchtitan=0.2.2

    Sources:
    - nanotron, `parallel/pipeline_parallel/engine.py`; PyTorch, `distributed/pipelining/schedules.py`.
    """
    stages = run.parallel.pipeline
    if stages.get(1) == 1:
        return
    (fewest, schedule), (count, setting) = _fewest(run), _microbatches(run)
    if fewest > 1 and count.value < fewest:
        release = machine.packages.release
        is_checked = (release("torchtitan") or ()) >= (0, 1) or (release("torch") or ()) >= (2, 8)
        yield Finding(
            f"{stages} stages need at least {fewest} micro-batches, and a step has {count}",
            at=[setting, stages, schedule],
            help=f"raise {setting.spelling} until there are {fewest}; {4 * stages.value} would keep the stages busy",
            severity=None if run.dialect == "nanotron" or is_checked else "warning",
        )


@rule("warning")
def pipeline_mostly_idle(run: Run) -> Findings:
    """With so few micro-batches, each stage spends most of a step waiting for the pipeline to fill and drain.

    With p stages and m micro-batches, a stage waits for (p - 1) / (m + p - 1) of the time. Interleaved schedules wait
    less, and are passed over.

    Example, bad (-) and good (+):

    ```diff train.sh
      torchrun --nproc_per_node 8 pretrain_gpt.py --lr 3e-4 --train-iters 1000 --seq-length 2048 \\
        --pipeline-model-parallel-size 8 --micro-batch-size 4 \\
    -   --global-batch-size 8
    +   --global-batch-size 256
    ```

        preflight check train.sh --target none

    Sources:
    - PyTorch, `distributed/pipelining/schedules.py`: the warm-up and cool-down of `Schedule1F1B`.
    """
    stages = run.parallel.pipeline
    if stages.get(1) == 1:
        return
    (fewest, schedule), (count, setting) = _fewest(run), _microbatches(run)
    is_interleaved = schedule.get("").lower() not in ("", "1f1b", "afab", "gpipe") or any(
        "virtual" in str(path[-1]) and node.value is not None for path, node in run.keys(run.dialect) if path
    )
    if not is_interleaved and count.firm and fewest <= count.value < stages.value - 1:
        idle = (stages.value - 1) / (count.value + stages.value - 1)
        yield Finding(
            f"with {count} micro-batches in {stages} stages, each GPU is idle for {idle:.0%} of a step",
            at=[setting, stages],
            help=f"raise {setting.spelling} until there are {4 * stages.value} micro-batches, or use fewer stages",
        )


@rule("error")
def pipeline_with_zero(run: Run) -> Findings:
    """DeepSpeed's pipeline engine accumulates whole gradients, so it refuses ZeRO stages 2 and 3.

    Example, bad (-) and good (+):

    ```diff neox.yml
      pipe_parallel_size: 4
      train_micro_batch_size_per_gpu: 4
      gradient_accumulation_steps: 32
      train_iters: 1000
      seq_length: 2048
      optimizer: {type: Adam, params: {lr: 0.0003}}
    - zero_optimization: {stage: 2}
    + zero_optimization: {stage: 1}
    ```

        preflight check neox.yml --target none

    Sources:
    - DeepSpeed, `runtime/pipe/engine.py`.
    """
    stages, stage = run.parallel.pipeline, run.parallel.zero_stage
    if stage.get(0) >= 2 and stages.get(1) > 1:
        yield Finding(f"ZeRO-{stage} with {stages} pipeline stages", at=[stage, stages], help=stage.set_to(1))
