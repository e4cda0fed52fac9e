"""Whether the checkpoint that a run starts from will load, and will carry the run on."""

from preflight import Checkpoint, Finding, Findings, Run, rule
from preflight.core import values
from preflight.core.finding import Severity
from preflight.core.run import ON_THE_TRAINER
from preflight.core.units import plural
from preflight.sources.checkpoints import TRAINER_FOLDER

_EARLIER = "resume from an earlier checkpoint, or copy this one again from where it is whole"
_REMEDIES = {
    "pointer": "run `git lfs pull` in its repository",
    "page": "download it again from the address of the file itself, signed in if it needs that",
}


@rule("error")
def checkpoint_damaged(checkpoint: Checkpoint) -> Findings:
    """A checkpoint that is cut off or lacks a part will not load, and the job fails only once it has its GPUs.

    A save that is killed or fills the disk leaves such a file, and so does a broken download. The rule reads the
    checkpoint that a run resumes from, the local weights that it starts from, and any that is named on the command
    line. It reads headers only, so it does not see a changed byte within a tensor. It is only a warning where the
    parts that are missing may be on other nodes, or may not be needed.

    Example, bad (-) and good (+), where a save was cut off:

    ```diff resume.yaml
      task: detect
      mode: train
      data: parts.yaml
      imgsz: 640
      epochs: 540
    - model: saved/cut-off.pt
    + model: saved/epoch-167.pt
      resume: true
    ```

        preflight check resume.yaml --target none

    Sources:
    - torch, `serialization.py` and `distributed/checkpoint/filesystem.py`.
    - transformers, `trainer.py`: `_load_from_checkpoint`.
    """
    if not checkpoint.damage:
        return
    first, *others = sorted(checkpoint.damage, key=lambda damage: not damage.certain)
    more = f" ({plural(len(others), 'more file')} cannot be loaded either)" if others else ""
    yield Finding(
        f"{first.file} {first.problem}{more}",
        at=checkpoint.at,
        help=_REMEDIES.get(first.fault, _EARLIER if checkpoint.use == "resumed" else "copy or download it again"),
        severity=None if first.certain and not _is_our_guess(checkpoint) else "warning",
    )


def _is_our_guess(checkpoint: Checkpoint) -> bool:
    return any(fact.origin == "assumed" for fact in checkpoint.at[:1])


@rule("error")
def checkpoint_not_resumable(checkpoint: Checkpoint, run: Run) -> Findings:
    """A checkpoint without the optimizer's state holds a model, not a run: resuming from it fails or starts afresh.

    Ultralytics and YOLOv5 strip `last.pt` when a run ends, and `save_only_model` and `save_weights_only` never write
    the state. It is an error where the trainer refuses the checkpoint. It is a warning where the trainer goes on with
    a new optimizer or a new run, and for a checkpoint that is checked by itself; for plain weights, a note.

    Example, bad (-) and good (+), where the folder holds a finished model:

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
    - resume_from_checkpoint: saved/model
    + resume_from_checkpoint: saved/run/checkpoint-500
    ```

        preflight check train.yaml --target none

    Sources:
    - https://github.com/huggingface/transformers/issues/7198
    - transformers, `trainer.py` and `integrations/deepspeed.py`; Lightning, `checkpoint_connector.py`.
    - Ultralytics, `engine/model.py` and `engine/trainer.py`; YOLOv5, `utils/torch_utils.py`.
    """
    if checkpoint.damage or checkpoint.use == "initial":
        return
    path, source = checkpoint.path, run.checkpoint.source
    advice = "resume from a checkpoint that was saved during the run, or start a new run from these weights"
    if checkpoint.use == "resumed" and run.dialect in ON_THE_TRAINER and (lack := _trainer_lacks(checkpoint, run)):
        newest = checkpoint.newest_inside
        # A project's own script may take the key as a switch, or load weights through it.
        is_own_script = run.dialect == "hf" and run.job.program.known and checkpoint.layout != "trainer"
        yield Finding(
            f"{path} {lack}",
            at=checkpoint.at,
            help=source.set_to(newest) if newest else advice,
            severity="warning" if is_own_script or _is_our_guess(checkpoint) else None,
        )
    elif checkpoint.optimizer is False or (checkpoint.use == "named" and checkpoint.layout == "weights"):
        cause = ", as it was stripped when its run ended" if checkpoint.layout == "yolo" else ""
        message = f"{path} holds no optimizer state{cause}, so its run cannot be carried on"
        yield Finding(message, at=checkpoint.at, help=advice, severity=_without_optimizer(checkpoint, run))


def _trainer_lacks(checkpoint: Checkpoint, run: Run) -> str:
    if "no_trainer" in run.job.program.get("") or run.keys(*ON_THE_TRAINER).document.has("checkpointing_steps"):
        return ""  # a loop of the script's own, with accelerate's layout
    if not run.config.trainer.get(True):
        return ""
    if checkpoint.newest_inside:
        return "is a folder of checkpoints, not one of them"
    if checkpoint.layout == "weights":
        return "is a model without trainer_state.json, which the Trainer needs to resume"
    if checkpoint.layout == "trainer" and "deepspeed" in run.configs:
        return "has no global_step folder, which DeepSpeed resumes from: it was saved without DeepSpeed's state"
    return ""


def _without_optimizer(checkpoint: Checkpoint, run: Run) -> Severity | None:
    if checkpoint.use == "named":
        is_of_a_run = checkpoint.layout in ("yolo", "lightning") or TRAINER_FOLDER.search(checkpoint.path)
        return "warning" if is_of_a_run else "note"
    if run.dialect == "generic":  # many take first weights through the same key
        return "warning" if "resume" in run.checkpoint.source.spelling else "note"
    is_by_path = "resume" in run.checkpoint.source.spelling
    is_refused = checkpoint.layout == "yolo" and is_by_path and checkpoint.epoch == 0
    # A config without a length may be meant for `test` or `predict`, which need only the weights.
    is_fit = run.dialect == "lightning" and "written" in (run.schedule.epochs.origin, run.schedule.steps.origin)
    return None if is_refused or is_fit else "warning"


@rule("warning")
def resumed_run_is_finished(checkpoint: Checkpoint, run: Run) -> Findings:
    """The checkpoint has reached the run's end already, so the job starts, trains nothing and stops.

    The length of a resumed run counts from the first run's start, not from the checkpoint. Ultralytics and YOLOv5 take
    it from the checkpoint, and ignore a new `epochs`.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      resume_from_checkpoint: saved/run/checkpoint-500
    - max_steps: 400
    + max_steps: 900
      save_steps: 100
    ```

        preflight check train.yaml --target none

    Sources:
    - transformers, `trainer.py`; Ultralytics, `engine/trainer.py`: `check_resume` and `resume_training`.
    """
    if checkpoint.use != "resumed":
        return
    steps, epochs, planned = run.schedule.steps, run.schedule.epochs, checkpoint.planned_epochs
    if checkpoint.step is not None and steps.known and checkpoint.step >= steps.value:
        is_implied = run.checkpoint.source.origin == "default"
        yield Finding(
            f"{checkpoint.path} is at step {checkpoint.step:,}, and the run ends at step {steps}",
            at=[steps, *checkpoint.at],
            help=f"raise {steps.spelling}" + (f", or give {run.checkpoint.dir.spelling} a new folder" * is_implied),
        )
    elif planned and checkpoint.epoch:
        is_changed = epochs.origin == "written" and epochs.value != planned
        if checkpoint.epoch >= planned or is_changed:
            ignored = f"; {epochs.spelling} is ignored on resuming" if is_changed else ""
            yield Finding(
                f"{checkpoint.path} has done {checkpoint.epoch:,} of the {planned:,} epochs that it runs for{ignored}",
                at=[epochs, *checkpoint.at] if is_changed else checkpoint.at,
                help="for another length, start a new run from these weights, without `resume`",
            )


@rule("error")
def resume_changes_world_size(checkpoint: Checkpoint, run: Run) -> Findings:
    """ZeRO saves the optimizer's state in one part for each process, and refuses to load it on another number of them.

    The rule is silent when DeepSpeed's settings ask for a universal checkpoint. torch's distributed checkpoints can be
    loaded on any number of processes.

    Example, bad (-) and good (+), where the checkpoint was saved on two GPUs:

    ```diff train.sh
    - torchrun --nproc_per_node 4 train.py --per_device_train_batch_size 4 \\
    + torchrun --nproc_per_node 2 train.py --per_device_train_batch_size 4 \\
        --deepspeed zero.json --resume_from_checkpoint saved/zero/checkpoint-500
    ```

    ```diff zero.json
      {"train_micro_batch_size_per_gpu": "auto", "zero_optimization": {"stage": 2}}
    ```

        preflight check train.sh --target none

    Sources:
    - https://github.com/deepspeedai/DeepSpeed/issues/5405
    - DeepSpeed, `runtime/engine.py`: `_load_zero_checkpoint`.
    """
    if checkpoint.use != "resumed" or not checkpoint.zero_ranks:
        return
    settings, parallel = run.keys("deepspeed"), run.parallel
    if settings.get("checkpoint.load_universal", values.flag).get(False) or parallel.sharding.value == "none":
        return
    # The Trainer splits a model under DeepSpeed only when its settings say so.
    is_whole = run.dialect in ON_THE_TRAINER and parallel.model_split.origin == "assumed"
    is_whole &= not settings.document.has("tensor_parallel")
    if parallel.gpus.value != checkpoint.zero_ranks and (is_whole or parallel.model_split.value == 1):
        by_trainer = run.dialect in ON_THE_TRAINER and run.config.trainer.get(True)
        yield Finding(
            f"{checkpoint.path} was saved by {plural(checkpoint.zero_ranks, 'rank')}, and the run has {parallel.gpus}",
            at=[parallel.gpus, parallel.processes, parallel.nodes, *checkpoint.at],
            help=f"run on {plural(checkpoint.zero_ranks, 'GPU')}, or convert it with DeepSpeed's ds_to_universal.py",
            severity=None if by_trainer else "warning",  # others may leave the optimizer's state out
        )
