"""DeepSpeed."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.machine import release
from preflight.core.records import replace
from preflight.core.units import show
from preflight_rules.conflicts import Conflict, Setting, conflicts, off, on
from preflight_rules.trainer_keys import find_trainer, glance, lowered, switch

_DEFAULT_PEAK = 1e-3
_BATCH_KEYS = ("train_batch_size", "train_micro_batch_size_per_gpu")
_ZERO = Setting("zero_optimization.stage", "[123]")
_ENGINE = (
    Conflict(
        (on("amp.enabled"), _ZERO), "Apex's AMP does not work with ZeRO", "use the `fp16` or `bf16` section instead"
    ),
    Conflict(
        (
            Setting("zero_optimization.offload_optimizer.ratio", r"0(\.\d*)?"),
            Setting("zero_optimization.stage", "[12]"),
        ),
        "a part of the optimizer can be offloaded only at ZeRO stage 3",
        "remove `ratio`, or set `stage` to 3",
        "0.13",
    ),
    *(
        Conflict(
            (
                Setting(f"zero_optimization.{part}.device", "nvme"),
                off(f"zero_optimization.{part}.nvme_path"),
                Setting("zero_optimization.stage", "3"),
            ),
            "offload to NVMe has no folder to write to",
            f"set `nvme_path` in `{part}`",
        )
        for part in ("offload_optimizer", "offload_param")
    ),
)
_OPTIMIZER = (
    Conflict(
        (Setting("optimizer.type", "onebit(adam|lamb)|zerooneadam"), _ZERO),
        "an optimizer that compresses its gradients does not work with ZeRO",
        "set `type` to AdamW, or `stage` to 0",
    ),
)


@rule("warning")
def deepspeed_value_missing(run: Run) -> Findings:
    """DeepSpeed's settings lack something that nothing here fills in, so the run stops as its engine is set up.

    Under the Trainer, the file needs a batch key to fill, and a `zero_optimization` section, which accelerate demands.
    "auto" is a word of those two: a script that passes `--deepspeed_config` to `deepspeed.initialize` needs numbers.

    Example, bad (-) and good (+):

    ```diff ds.json
      {
    -   "train_micro_batch_size_per_gpu": "auto",
    +   "train_micro_batch_size_per_gpu": 8,
        "zero_optimization": {"stage": 2}
      }
    ```

    ```diff train.sh
      deepspeed --num_gpus 2 train.py --deepspeed_config ds.json --lr 1e-4 --epochs 3
    ```

        preflight check train.sh --target none

    Sources:
    - DeepSpeed, `runtime/config.py`; accelerate, `utils/dataclasses.py`.
    """
    document, own = run.keys("deepspeed").document, run.keys(run.dialect).document
    if glance(switch(run.keys("deepspeed"), "autotuning.enabled"), False):  # the tuner writes each trial's settings
        return
    if find_trainer(run) is not None:
        file = run.keys(run.dialect).get("deepspeed", values.text)
        for keys, example in ((_BATCH_KEYS, '"auto"'), (("zero_optimization",), '{"stage": 0}')):
            if not document.has(*keys) and file.known:
                message = f"DeepSpeed's settings lack `{keys[-1]}`"
                yield Finding(message, at=[file], help=f'add "{keys[-1]}": {example}')
    elif own.format == "flags" and own.has("deepspeed_config") and run.job.launcher.get("") == "deepspeed":
        nodes = (document.find(key) for key in (*_BATCH_KEYS, "gradient_accumulation_steps", "optimizer.params.lr"))
        if spans := [node.span for node in nodes if node is not None and node.value == "auto"]:
            yield Finding('no Trainer runs here to replace "auto"', at=spans, help="write the numbers out")


@rule("error")
def deepspeed_bucket_not_whole(run: Run, machine: Machine) -> Findings:
    """Older releases fill in an "auto" prefetch bucket with a fraction, which DeepSpeed refuses from 0.15.

    The size is 0.9 times the square of the model's width. transformers rounds it from 4.45, and accelerate from 0.31.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-7B
      learning_rate: 2.0e-5
      deepspeed:
        train_micro_batch_size_per_gpu: auto
    -   zero_optimization: {stage: 3, stage3_prefetch_bucket_size: auto}
    +   zero_optimization: {stage: 3, stage3_prefetch_bucket_size: 11560550}
    ```

        preflight check sft.yaml --target none --set packages.transformers=4.44.2 --set packages.deepspeed=0.15.0

    Sources:
    - transformers 4.44 and 4.45, `integrations/deepspeed.py`; accelerate 0.30 and 0.31, `accelerator.py`.
    - DeepSpeed 0.15, `runtime/zero/config.py` and `requirements.txt`, which asks for pydantic 2.
    """
    bucket = run.keys("deepspeed").document.find("zero_optimization.stage3_prefetch_bucket_size")
    if bucket is None or bucket.value != "auto" or run.parallel.zero_stage.get(0) != 3:
        return
    is_trainer, packages = find_trainer(run) is not None, machine.packages
    if not is_trainer and "accelerate" not in run.configs:
        return
    filler, mended = ("transformers", "4.45") if is_trainer else ("accelerate", "0.31")
    if release(packages.get(filler).value or mended) >= release(mended):
        return
    if release(packages.get("deepspeed").value) >= (0, 15):
        size = 0.9 * run.model.hidden.value * run.model.hidden.value
        if not size.is_integer():
            yield Finding(
                f"{filler} {packages.get(filler)} makes this {size:.1f}, and DeepSpeed takes only a whole number",
                at=[bucket.span, packages.get(filler), packages.get("deepspeed")],
                help=f"set `stage3_prefetch_bucket_size` to {int(size)}, or install '{filler}>={mended}'",
            )


@rule("warning")
def deepspeed_clipping_misplaced(run: Run) -> Findings:
    """DeepSpeed refuses `max_grad_norm` among its optimizer's parameters: it clips by `gradient_clipping`.

    It is a warning, since DeepSpeed does not read the section when the script brings an optimizer of its own.

    Example, bad (-) and good (+):

    ```diff ds.json
      {
        "train_micro_batch_size_per_gpu": 8,
    -   "optimizer": {"type": "Adam", "params": {"lr": 1e-4, "max_grad_norm": 1.0}}
    +   "optimizer": {"type": "Adam", "params": {"lr": 1e-4}},
    +   "gradient_clipping": 1.0
      }
    ```

    ```diff train.sh
      deepspeed --num_gpus 2 train.py --deepspeed_config ds.json --lr 1e-4 --epochs 3
    ```

        preflight check train.sh --target none

    Sources:
    - DeepSpeed, `runtime/engine.py`: `_configure_basic_optimizer`.
    """
    if (clip := run.keys("deepspeed").get("optimizer.params.max_grad_norm", str)).span is not None:
        yield Finding(
            "`max_grad_norm` is no parameter of DeepSpeed's optimizers",
            at=[clip],
            help="move it to the top level, as `gradient_clipping`",
        )


@rule("warning")
def deepspeed_schedule_sets_rate(run: Run) -> Findings:
    """DeepSpeed's warm-up schedules climb to `warmup_max_lr`, whatever rate the optimizer was given.

    It defaults to 1e-3 in WarmupDecayLR, and in older releases in WarmupLR too.

    Example, bad (-) and good (+):

    ```diff ds.json
      {
        "train_micro_batch_size_per_gpu": 8,
        "optimizer": {"type": "AdamW", "params": {"lr": 1e-5}},
    -   "scheduler": {"type": "WarmupLR", "params": {"warmup_num_steps": 100}}
    +   "scheduler": {"type": "WarmupLR", "params": {"warmup_num_steps": 100, "warmup_max_lr": 1e-5}}
      }
    ```

    ```diff train.sh
      deepspeed --num_gpus 2 train.py --deepspeed_config ds.json --batch_size 8 --epochs 3
    ```

        preflight check train.sh --target none

    Sources:
    - DeepSpeed, `runtime/lr_schedules.py`; https://github.com/deepspeedai/DeepSpeed/issues/7303
    """
    keys, rate = run.keys("deepspeed"), run.optim.lr
    name = keys.get("scheduler.type", lowered)
    peak = keys.get("scheduler.params.warmup_max_lr", values.number, _DEFAULT_PEAK)
    if name.get("") not in ("warmuplr", "warmupdecaylr") or rate.span is None or not peak.known:
        return
    is_refused = peak.span is not None and find_trainer(run) is not None  # the Trainer compares a written one itself
    if not is_refused and (asked := glance(rate, peak.value)) != peak.value:
        yield Finding(
            f"{rate.spelling} is {show(asked)}, but the schedule {'climbs' if peak.span else 'may climb'} to {peak}",
            at=[peak, name, rate],
            help=peak.set_to(asked),
        )


@rule("error")
def deepspeed_settings_conflict(run: Run, machine: Machine) -> Findings:
    """DeepSpeed refuses this feature at this ZeRO stage, or without its folder, once the model has loaded.

    For the optimizer it is a warning outside the Trainer, since a script may bring one of its own.

    Example, bad (-) and good (+):

    ```diff ds.json
      {
        "train_micro_batch_size_per_gpu": 8,
    -   "optimizer": {"type": "OneBitAdam", "params": {"lr": 1e-4}},
    +   "optimizer": {"type": "AdamW", "params": {"lr": 1e-4}},
        "zero_optimization": {"stage": 2}
      }
    ```

    ```diff train.sh
      deepspeed run_clm.py --model_name_or_path gpt2 --learning_rate 1e-4 --do_train --deepspeed ds.json
    ```

        preflight check train.sh --target none

    Sources:
    - DeepSpeed 0.10 to 0.19, `runtime/engine.py` and `runtime/zero/config.py`; `runtime/zero/stage3.py`.
    - https://github.com/deepspeedai/DeepSpeed/issues/5046
    """
    keys = run.keys("deepspeed")
    yield from conflicts(keys, _ENGINE, machine.packages.release("deepspeed"))
    for finding in conflicts(keys, _OPTIMIZER):
        yield finding if find_trainer(run) is not None else replace(finding, severity="warning")
