"""DeepSpeed."""

from preflight import Finding, Findings, Run, rule
from preflight.core import values
from preflight.core.units import show
from preflight_rules.trainer_keys import find_trainer, glance, lowered

_DEFAULT_PEAK = 1e-3
_BATCH_KEYS = ("train_batch_size", "train_micro_batch_size_per_gpu")


@rule("warning")
def deepspeed_value_missing(run: Run) -> Findings:
    """DeepSpeed stops at a batch size that is absent or "auto", which is a word of the Trainer's and accelerate's.

    A script that passes `--deepspeed_config` to `deepspeed.initialize` has neither to fill it in. Under the Trainer,
    the file needs a batch key to fill, and a `zero_optimization` section.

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
