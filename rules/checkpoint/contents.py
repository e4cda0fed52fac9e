"""What a run's checkpoints hold, how many are kept, and ways of saving that the trainer refuses."""

import posixpath
from pathlib import PurePosixPath

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.checkpoint import NEWEST
from preflight.core.finding import Severity
from preflight.core.fix import Fix, SetValue
from preflight_rules.checkpoint.tables import TRAINERS, callbacks, tables_with

_STATE_DICT_TYPE = ("fsdp_state_dict_type", "state_dict_type")
_GATHER = "zero_optimization.stage3_gather_16bit_weights_on_model_save"


@rule("error")
def checkpoint_settings_refused(run: Run) -> Findings:
    """The trainer refuses this way of saving, mostly after the queue and the model's loading.

    - The Trainer: `save_only_model` with `load_best_model_at_end` under DeepSpeed or FSDP, or with a sharded state.
    - Axolotl: an interval in steps beside a count for each epoch, or beside another strategy.
    - Lightning: `save_top_k` above 1 without `monitor`, two cadences in one callback, or a checkpoint callback with
      `enable_checkpointing` off.
    - torchtitan: keeping one checkpoint only.

    Example, bad (-) and good (+):

    ```diff fit.yaml
      seed_everything: 1
      model:
        lr: 0.001
      trainer:
        max_epochs: 20
        callbacks:
          - class_path: lightning.pytorch.callbacks.ModelCheckpoint
            init_args:
              save_top_k: 3
    +         monitor: val_loss
    ```

        preflight check fit.yaml --target none

    Sources:
    - transformers, `trainer.py`; Axolotl, `schemas/validation.py`; torchtitan, `components/checkpoint.py`.
    - Lightning, `callbacks/model_checkpoint.py` and `connectors/callback_connector.py`.
    """
    saving = run.checkpoint
    yield from _lightning(run)
    if run.dialect in TRAINERS and saving.weights_only.get(False):
        yield from _only_model(run)
    if run.dialect == "axolotl":
        yield from _axolotl(run)
    if run.dialect == "torchtitan" and saving.keep.get(0) == 1 and saving.enabled.value:
        message = "torchtitan keeps at least two checkpoints, since the newest may be half written"
        yield Finding(
            message, at=[saving.keep], help=saving.keep.set_to(2), fix=Fix(SetValue(saving.keep, 2), safe=True)
        )


def _lightning(run: Run) -> Findings:
    switch = run.keys(run.dialect).get("trainer.enable_checkpointing", values.flag)
    # A Hydra project's code chooses which callbacks to build, and may fill in their arguments.
    severity: Severity | None = None if run.dialect == "lightning" else "warning"
    for name, arguments in callbacks(run, "ModelCheckpoint"):
        if run.dialect == "lightning" and not switch.get(True):
            message = f"a checkpoint callback is given, and {switch.spelling} is off"
            yield Finding(message, at=[switch, name.span], help=f"{switch.set_to(True)}, or remove the callback")
        kept, monitor = arguments.get("save_top_k", values.whole), arguments.get("monitor", values.optional(str), None)
        if kept.get(1) > 1 and monitor.get("") is None:
            yield Finding(
                f"the best {kept} checkpoints are to be kept, and no metric ranks them",
                at=[kept, monitor],
                help=f"set {monitor.spelling} to a metric that the model logs, or {kept.spelling} to -1 to keep all",
                severity=severity,
            )
        cadences = [arguments.get(key, values.whole) for key in ("every_n_train_steps", "every_n_epochs")]
        cadences.append(arguments.get("train_time_interval", lambda raw: int(raw is not None)))
        if len(given := [cadence for cadence in cadences if cadence.get(0)]) > 1:
            message = f"{given[0].spelling} and {given[1].spelling} exclude each other"
            yield Finding(message, at=given, help="keep one, or give each a callback of its own", severity=severity)


def _only_model(run: Run) -> Findings:
    only, keys = run.checkpoint.weights_only, run.keys(*TRAINERS)
    uses_fsdp = keys.get("fsdp", lambda raw: str(raw).lower() not in ("false", "[]"))
    shapes = [table.get(" ".join(_STATE_DICT_TYPE), str) for table in tables_with(run, *_STATE_DICT_TYPE)]
    if "accelerate" in run.configs and not uses_fsdp.get(False):
        uses_fsdp = run.keys("accelerate").get("distributed_type", lambda raw: raw == "FSDP")
        shapes = [run.keys("accelerate").get("fsdp_state_dict_type fsdp_config.fsdp_state_dict_type", str)]
    best = keys.get("load_best_model_at_end", values.flag)
    if run.dialect != "axolotl" and (uses_fsdp.get(False) or "deepspeed" in run.configs) and best.get(False):
        message = f"under DeepSpeed or FSDP, {best.spelling} needs whole checkpoints"
        yield Finding(message, at=[only, best, uses_fsdp], help=only.set_to(False))
    for shape in shapes if uses_fsdp.get(False) else ():
        if shape.get("") == "SHARDED_STATE_DICT":
            message = f"{only.spelling} cannot be used with a sharded state"
            yield Finding(message, at=[only, shape], help=shape.set_to("FULL_STATE_DICT"))


def _axolotl(run: Run) -> Findings:
    keys = run.keys("axolotl")
    for verb in ("save", "eval"):
        steps, count = (keys.get(key, values.number) for key in (f"{verb}_steps", f"{verb}s_per_epoch"))
        strategy = keys.get(f"{verb}_strategy", lambda raw: raw and raw != "steps")
        pairs = [(steps, count), (steps, strategy), *([(count, strategy)] if verb == "eval" else [])]
        for first, second in pairs:
            if first.get(0) and second.get(0):
                message = f"{first.spelling} and this {second.spelling} exclude each other"
                yield Finding(message, at=[first, second], help="remove one of them")
                break


@rule("error")
def output_overwrites_model(run: Run, machine: Machine) -> Findings:
    """The run writes into the folder that it loads its model from, and replaces the weights that it started with.

    torchtune 0.6 and later refuse that folder and any within it. Otherwise it is a warning: a second run, or a restart,
    silently starts from the first one's result.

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
    elif run.dialect not in TRAINERS or not run.model.pretrained.get(False):
        return
    if not (output.known and model.known):
        return
    inner, outer = (PurePosixPath(posixpath.normpath(fact.value)) for fact in (output, model))
    if inner != outer and not (run.dialect == "torchtune" and outer.parts and inner.is_relative_to(outer)):
        return
    is_refused = run.dialect == "torchtune" and (machine.packages.release("torchtune") or ()) >= (0, 6)
    refusal = ", which torchtune 0.6 and later refuse" if run.dialect == "torchtune" else ""
    yield Finding(
        f"the run writes to {output}, and loads its model from {model}{refusal}",
        at=[output, model],
        help=f"set {output.spelling} to a folder of its own",
        severity=None if is_refused else "warning",
    )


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
def resume_from_weights_only(run: Run) -> Findings:
    """The run is set to resume from its own checkpoints, and they leave out the state that resuming needs.

    Under DeepSpeed the restart fails. Otherwise it goes on with a new optimizer, and with the schedule from its start.
    Where the checkpoint is on this host, `checkpoint-not-resumable` reads it instead.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      output_dir: out
      resume_from_checkpoint: out/checkpoint-4000
    - save_only_model: true
    ```

        preflight check train.yaml --target none

    Sources:
    - https://github.com/modelscope/ms-swift/issues/1132
    - transformers, `trainer.py`: `_load_optimizer_and_scheduler`.
    """
    saving = run.checkpoint
    if not saving.weights_only.get(False) or any(each.use == "resumed" for each in run.checkpoints):
        return
    source = saving.source.value if saving.source.origin == "written" else None
    if source and (source == NEWEST or PurePosixPath(source).is_relative_to(saving.dir.get("\0"))):
        yield Finding(
            f"the run resumes from checkpoints that {saving.weights_only.spelling} leaves without optimizer state",
            at=[saving.weights_only, saving.source],
            help=saving.weights_only.set_to(False),
        )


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
    run.keys(*TRAINERS)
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
