"""Lightning."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core.machine import release
from preflight.core.records import replace
from preflight_rules.conflicts import Conflict, Setting, conflicts, on
from preflight_rules.trainer_keys import lightning_version, reaches_lightning

_STRATEGY = "trainer.strategy.class_path trainer.strategy._target_ trainer.strategy"
_OWN_CLASS = r"(lightning|pytorch_lightning)\.[\w.]*\."  # a project's subclass may lift the limit
_CLIPS = on("trainer.gradient_clip_val")
_CLIPPING = (
    Conflict(
        (
            _CLIPS,
            Setting(_STRATEGY, f"fsdp(_cpu_offload)?|{_OWN_CLASS}fsdpstrategy"),
            Setting("trainer.gradient_clip_algorithm", "norm", "norm"),
        ),
        "Lightning cannot clip gradients by norm under FSDP",
        "set `trainer.gradient_clip_algorithm` to value, or clip in the module's `configure_gradient_clipping`",
    ),
    Conflict(
        (_CLIPS, on("optimizer.init_args.fused"), Setting("trainer.precision", "16(-mixed)?")),
        "Lightning cannot clip gradients for a fused optimizer in fp16",
        "set `optimizer.init_args.fused` to false",
    ),
)
_ARGUMENTS = (
    Conflict(
        (Setting("trainer.precision", r"(fp|float|bfloat)(16|32|64)(-\w+)?"),),
        "Lightning has no precision of this name",
        "write it as 16-mixed, bf16-mixed, bf16-true or 32-true",
    ),
    Conflict(
        (
            Setting("optimizer.class_path", r"torch\.optim\.\w+"),
            Setting("trainer.strategy", "deepspeed_stage_[23]_offload(_nvme)?"),
        ),
        "DeepSpeed offloads only its own optimizers",
        "set `optimizer.class_path` to deepspeed.ops.adam.DeepSpeedCPUAdam",
    ),
    Conflict(
        (
            Setting("trainer.gradient_clip_algorithm", "value"),
            Setting(_STRATEGY, rf"deepspeed\w*|{_OWN_CLASS}deepspeedstrategy"),
        ),
        "DeepSpeed cannot clip gradients by value",
        "remove `trainer.gradient_clip_algorithm`",
    ),
    Conflict(
        (
            on(" ".join(f"trainer.strategy.{at}config.gradient_accumulation_steps" for at in ("init_args.", ""))),
            Setting(_STRATEGY, f"({_OWN_CLASS})?deepspeedstrategy"),
        ),
        "Lightning sets DeepSpeed's accumulation itself, and refuses it in the config",
        "remove it, and set `trainer.accumulate_grad_batches`",
    ),
    Conflict(
        (Setting("trainer.devices", r"0|\[\]"),),
        "`devices` is a count, and this asks for none",
        "set it to 1, or to [0] for the first GPU",
    ),
    Conflict(
        (Setting("trainer.devices", r"\[\d.*\]|\d+,[\d, ]*"), Setting("trainer.accelerator", "cpu")),
        "on the CPU, `devices` is a number of processes and not a list",
        "set `trainer.devices` to 1",
    ),
)
_BY_RELEASE = (
    Conflict(
        (Setting("trainer.precision", r"\w+-(mixed|true)"),),
        "this name of a precision needs Lightning 2",
        "write 16, bf16 or 32, or upgrade Lightning",
        before="2",
    ),
    Conflict(
        (Setting("trainer.precision", "(bf)?16-true"),),
        "16-bit weights need Lightning 2.1",
        "write bf16-mixed, or upgrade Lightning",
        "2",
        "2.1",
    ),
    Conflict(
        (Setting("trainer.strategy", r"dp|ddp2|ddp_(fully_)?sharded\w*|fsdp_native\w*"),),
        "Lightning 2 no longer has this strategy",
        "set `trainer.strategy` to ddp or fsdp",
        "2",
    ),
)


@rule("warning")
def lightning_cannot_clip(run: Run) -> Findings:
    """Lightning raises at the first optimizer step when it cannot clip, unless the module does its own clipping.

    Example, bad (-) and good (+):

    ```diff fit.yaml
      seed_everything: 1
      model:
        class_path: project.Model
      trainer:
        strategy: fsdp
        gradient_clip_val: 1.0
    +   gradient_clip_algorithm: value
    ```

        preflight check fit.yaml --target none

    Sources:
    - Lightning 2.6, `pytorch/plugins/precision/fsdp.py` and `amp.py`.
    """
    yield from conflicts(run.keys("lightning"), _CLIPPING)


@rule("error")
def lightning_argument_refused(run: Run, machine: Machine) -> Findings:
    """Lightning's Trainer refuses this precision, strategy or choice of devices.

    The names changed with Lightning 2, and one of another release is no finding while the version is unknown. It is a
    warning unless Lightning's CLI or Hydra's `_target_` hands the section on.

    Example, bad (-) and good (+):

    ```diff fit.yaml
      model:
        class_path: project.Model
      trainer:
        max_epochs: 10
    -   precision: 16-mixed
    +   precision: 16
    ```

        preflight check fit.yaml --target none --set packages.pytorch-lightning=1.9.5

    Sources:
    - Lightning 1.9 to 2.6, `trainer/connectors/accelerator_connector.py`.
    - Lightning 2.6, `pytorch/strategies/deepspeed.py` and `fabric/accelerators/cpu.py`.
    - https://github.com/bytedance/MVDream-threestudio/issues/5
    - https://github.com/RuslanKhalitov/ChordMixer/issues/2
    - https://github.com/Lightning-AI/pytorch-lightning/issues/17603
    """
    keys = run.keys("lightning")
    found = list(conflicts(keys, _ARGUMENTS))
    if version := lightning_version(keys.document, machine):
        found += conflicts(keys, _BY_RELEASE, release(version))
        strategy = keys.document.find("trainer.strategy")
        if strategy is not None and strategy.value is None and release(version) >= (2,):
            found += [Finding("Lightning 2 takes no null strategy", at=[strategy.span], help="set it to auto")]
    for finding in found:
        yield finding if reaches_lightning(keys.document) else replace(finding, severity="warning")
