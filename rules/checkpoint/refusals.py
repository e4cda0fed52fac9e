"""Ways of saving that the trainer refuses, or that fail at the first save."""

from preflight import Fact, Finding, Findings, Run, rule
from preflight.core import values
from preflight.core.finding import Severity
from preflight.core.fix import Fix, SetValue
from preflight.core.run import ON_THE_TRAINER
from preflight_rules.checkpoint.tables import callbacks, tables_with
from preflight_rules.trainer_keys import is_megatron

_STATE_DICT_TYPE = ("fsdp_state_dict_type", "state_dict_type")


@rule("error")
def checkpoint_settings_refused(run: Run) -> Findings:
    """The trainer refuses this way of saving, mostly after the queue and the model's loading.

    - The Trainer: `save_only_model` with `load_best_model_at_end` under DeepSpeed or FSDP, or with a sharded state.
    - Axolotl: `save_steps` beside `saves_per_epoch`, or beside another strategy.
    - Lightning: `save_top_k` above 1 without `monitor`, two cadences in one callback, or a checkpoint callback with
      `enable_checkpointing` off.
    - Megatron-LM: `--save` without `--save-interval`.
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
    - Megatron-LM, `training/arguments.py`.
    """
    saving = run.checkpoint
    yield from _lightning(run)
    if run.dialect in ON_THE_TRAINER and saving.weights_only.get(False) and run.config.trainer.get(True):
        yield from _only_model(run)
    if run.dialect == "axolotl":
        yield from _axolotl(run)
    if is_megatron(run):
        yield from _megatron(run)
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
    only, keys = run.checkpoint.weights_only, run.keys(*ON_THE_TRAINER)
    uses_fsdp = _fsdp(run)
    shapes = [table.get(" ".join(_STATE_DICT_TYPE), str) for table in tables_with(run, *_STATE_DICT_TYPE)]
    if "accelerate" in run.configs:
        shapes += [run.keys("accelerate").get("fsdp_state_dict_type fsdp_config.fsdp_state_dict_type", str)]
    best = keys.get("load_best_model_at_end", values.flag)
    if run.dialect != "axolotl" and (uses_fsdp.get(False) or "deepspeed" in run.configs) and best.get(False):
        message = f"under DeepSpeed or FSDP, {best.spelling} needs whole checkpoints"
        yield Finding(message, at=[only, best, uses_fsdp], help=only.set_to(False))
    shapes = [shape for shape in shapes if shape.span]
    if uses_fsdp.get(False) and {shape.get("") for shape in shapes} == {"SHARDED_STATE_DICT"}:
        # Whether the Trainer passes its own `fsdp_config`'s choice on depends on its version.
        is_passed_on = run.dialect == "axolotl" or "distributed_type" in uses_fsdp.spelling
        yield Finding(
            f"{only.spelling} cannot be used with a sharded state",
            at=[only, *shapes],
            help=shapes[0].set_to("FULL_STATE_DICT"),
            severity=None if is_passed_on else "warning",
        )


def _megatron(run: Run) -> Findings:
    keys = run.keys("generic")
    folder, interval = keys.get("save", str), keys.get("save_interval persistent_save_interval", values.count, None)
    if folder.known and interval.get(1) is None:
        yield Finding("Megatron-LM demands `--save-interval` with `--save`", at=[folder], help="add `--save-interval`")


def _axolotl(run: Run) -> Findings:
    keys = run.keys("axolotl")
    steps = keys.get("save_steps", values.number)
    strategy = keys.get("save_strategy", lambda raw: raw and raw != "steps")
    for other in (keys.get("saves_per_epoch", values.number), strategy):
        if steps.get(0) and other.get(0):
            message = f"{steps.spelling} and this {other.spelling} exclude each other"
            yield Finding(message, at=[steps, other], help="remove one of them")


@rule("warning")
def quantised_optimizer_not_saved(run: Run) -> Findings:
    """FSDP cannot gather the state of an 8-bit optimizer, so the run trains until its first checkpoint and fails there.

    The rule is silent with `save_only_model`, and for FSDP2, which shards the state in another way.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      fsdp: full_shard auto_wrap
    - optim: adamw_bnb_8bit
    + optim: adamw_torch
    ```

        preflight check train.yaml --target none

    Sources:
    - https://github.com/huggingface/accelerate/issues/1362
    - https://github.com/axolotl-ai-cloud/axolotl/issues/2744
    """
    saving, optimizer = run.checkpoint, run.optim.name
    if run.dialect not in ON_THE_TRAINER or optimizer.get("") != "adamw-8bit" or not (fsdp := _fsdp(run)).get(False):
        return
    versions = "fsdp_version fsdp_config.fsdp_version fsdp_config.version"
    is_second = any(keys.get(versions, str).get("") == "2" for keys in run.configs.values())
    if not is_second and saving.enabled.get(True) and not saving.weights_only.get(False):
        yield Finding(
            "the 8-bit optimizer's state is to be saved under FSDP",
            at=[optimizer, fsdp],
            help=f"{optimizer.set_to('adamw_torch')}, or {saving.weights_only.set_to(True)}",
        )


def _fsdp(run: Run) -> Fact[bool]:
    """Whether the Trainer's own key or accelerate's file switches it on."""
    own = run.keys(*ON_THE_TRAINER).get("fsdp", lambda raw: str(raw).lower() not in ("false", "[]"))
    if own.get(False) or "accelerate" not in run.configs:
        return own
    return run.keys("accelerate").get("distributed_type", lambda raw: raw == "FSDP")
