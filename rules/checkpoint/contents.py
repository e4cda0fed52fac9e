"""What a run's checkpoints hold, and what they replace."""

import posixpath
from pathlib import PurePosixPath

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.finding import Severity
from preflight.core.run import ON_THE_TRAINER
from preflight_rules.checkpoint.tables import callbacks

_GATHER = "zero_optimization.stage3_gather_16bit_weights_on_model_save"


@rule("error")
def output_overwrites_model(run: Run, machine: Machine) -> Findings:
    """The run writes into the folder that it loads its model from, and replaces the weights that it started with.

    torchtune 0.6 and later refuse that folder and any within it. Otherwise it is a warning: a second run, or a restart,
    silently starts from the first one's result. For an earlier torchtune, which saves under other names, it is a note.

    Example, bad (-) and good (+):

    ```diff full.yaml
      model:
        _component_: torchtune.models.llama3_2.llama3_2_1b
      checkpointer:
        _component_: torchtune.training.FullModelHFCheckpointer
        checkpoint_dir: /models/llama
    -   output_dir: /models/llama/tuned
    +   output_dir: /models/llama-tuned
      optimizer:
        _component_: torch.optim.AdamW
        lr: 2.0e-5
      batch_size: 2
      epochs: 3
    ```

        preflight check full.yaml --target none --set packages.torchtune=0.6.1

    Sources:
    - torchtune, `training/checkpointing/_utils.py`: `check_outdir_not_in_ckptdir`; transformers, `trainer.py`.
    """
    output, model = run.checkpoint.dir, run.model.name
    if run.dialect == "torchtune":
        model = run.keys("torchtune").get("checkpointer.checkpoint_dir", values.text)
    elif run.dialect not in ON_THE_TRAINER or not run.model.pretrained.get(False):
        return
    if not (output.known and model.known):
        return
    inner, outer = (PurePosixPath(posixpath.normpath(fact.value)) for fact in (output, model))
    if inner != outer and not (run.dialect == "torchtune" and outer.parts and inner.is_relative_to(outer)):
        return
    refusal = ", which torchtune 0.6 and later refuse" if run.dialect == "torchtune" else ""
    yield Finding(
        f"the run writes to {output}, and loads its model from {model}{refusal}",
        at=[output, model],
        help=f"set {output.spelling} to a folder of its own",
        severity=_with_torchtune(run, machine) if run.dialect == "torchtune" else "warning",
    )


def _with_torchtune(run: Run, machine: Machine) -> Severity | None:
    if (release := machine.packages.release("torchtune")) is not None:
        return None if release >= (0, 6) else "note"
    # Earlier releases shipped configs that save beside the model, and keep `output_dir` for the logs.
    logs = run.keys("torchtune").get("output_dir", values.text)
    return "note" if logs.known and logs.value != run.checkpoint.dir.value else "warning"


@rule("note")
def weights_only_checkpoints(run: Run) -> Findings:
    """The checkpoints leave out the optimizer's state, so a run that is interrupted cannot be carried on.

    Lightning and DeepSpeed refuse to resume from them. The plain Trainer resumes with a new optimizer and schedule.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
    - save_only_model: true
    ```

        preflight check train.yaml --target none

    Sources:
    - https://github.com/modelscope/ms-swift/issues/1132
    - transformers, `trainer.py`: `_save_checkpoint`; Lightning, `checkpoint_connector.py`.
    """
    switches = [arguments.get("save_weights_only", values.flag) for _, arguments in callbacks(run, "ModelCheckpoint")]
    switches = switches or [run.checkpoint.weights_only]
    if all(switch.get(False) for switch in switches) and run.checkpoint.enabled.get(True):
        yield Finding("the checkpoints cannot be resumed from", at=switches, help=switches[0].set_to(False))


@rule("warning")
def zero3_weights_not_gathered(run: Run) -> Findings:
    """Under ZeRO-3 the Trainer writes no weights file unless DeepSpeed gathers them, and says so only at the save.

    The run leaves DeepSpeed's shards, which `zero_to_fp32.py` can join, so it is only a note unless `save_only_model`
    leaves those out too.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      save_only_model: true
      deepspeed:
        zero_optimization:
          stage: 3
    +     stage3_gather_16bit_weights_on_model_save: true
    ```

        preflight check train.yaml --target none

    Sources:
    - transformers, `trainer.py`: `save_model`.
    """
    run.keys(*ON_THE_TRAINER)
    settings = run.keys("deepspeed")
    stage = settings.get("zero_optimization.stage", values.whole)
    gathers = settings.get(f"{_GATHER} {_GATHER.replace('16bit', 'fp16')}", values.flag, False)
    if stage.get(0) == 3 and not gathers.get(True) and not run.lora.rank.get(None):
        yield Finding(
            "the run saves no weights that `from_pretrained` can load",
            at=[gathers, stage, run.checkpoint.weights_only],
            help=gathers.set_to(True),
            severity=None if run.checkpoint.weights_only.get(False) else "note",
        )
