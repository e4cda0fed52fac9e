"""Keeping the best model, and stopping early: both need an evaluation that gives the metric."""

import re
from collections.abc import Iterator
from typing import Any

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.fix import Fix, SetValue
from preflight.core.keys import Keys
from preflight.dialects.hf.arguments import save_strategy
from preflight_rules.checkpoint.tables import callbacks, tables_with, trainer_arguments

_EVAL_STRATEGY = "eval_strategy evaluation_strategy"
_LOWER = frozenset({"loss", "wer", "cer", "ppl", "perplexity", "mse", "rmse", "mae", "nll", "fid", "error"})
_HIGHER = frozenset({"acc", "accuracy", "f1", "auc", "auroc", "bleu", "iou", "miou", "map", "psnr", "ssim", "recall"})
_REVERSING = frozenset({"neg", "negative", "inv", "minus"})
# The metrics that LLaMA-Factory's fine-tuning gives only on request.
_ON_REQUEST = {"accuracy": "compute_accuracy", r"rouge-[12l]|bleu-4": "predict_with_generate"}


@rule("error")
def best_model_needs_evaluation(run: Run, machine: Machine) -> Findings:
    """To keep the best model, the Trainer needs an evaluation at each save, and refuses to start without one.

    With `load_best_model_at_end`, the two strategies must be the same, and `save_steps` a multiple of `eval_steps`,
    which falls back on `logging_steps`. Axolotl asks the same for `early_stopping_patience`. It is only a warning
    where the run starts, but never finds a best model, and where Axolotl is given counts for each epoch instead.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      load_best_model_at_end: true
      save_strategy: epoch
    + eval_strategy: epoch
    ```

        preflight check train.yaml --target none

    Sources:
    - transformers, `training_args.py` and `trainer.py`; Axolotl, `schemas/validation.py`: `check_early_stopping`.
    """
    if run.dialect == "axolotl":
        yield from _early_stopping(run.keys("axolotl"), machine)
        return
    keys = trainer_arguments(run, "load_best_model_at_end")
    best, saves = keys.get("load_best_model_at_end", values.flag), keys.get("save_strategy", save_strategy, "steps")
    if not best.get(False) and not (saves.span and saves.get("") == "best"):
        return
    evaluates = keys.get(_EVAL_STRATEGY, save_strategy, "no")
    at = [evaluates, best, saves]
    if saves.value in ("best", "no") and evaluates.value == "no":
        advice = "evaluate and save by the same strategy, `steps` or `epoch`"
        yield Finding("the run never evaluates, so it has no best model", at=at, help=advice, severity="warning")
    elif saves.value == "best":
        metric = keys.get("metric_for_best_model", str, None)
        if not best.get(False) and not keys.document.has("lr_scheduler_type") and metric.value is None:
            yield Finding("saving the best model needs a metric", at=[saves], help=metric.set_to("loss"))
    elif saves.value != evaluates.value:
        change, to = (saves, evaluates) if evaluates.value != "no" else (evaluates, saves)
        yield Finding(
            f"{best.spelling} needs the same strategy for both, but evaluation has `{evaluates}` and saving `{saves}`",
            at=[change, *at],
            help=change.set_to(to.value),
        )
    elif saves.value == "steps":
        every = keys.get("eval_steps", values.number, 0.0)
        every = every if every.value else keys.get("logging_steps", values.number, 500.0)
        yield from _intervals(best, keys.get("save_steps", values.number, 500.0), every)


def _early_stopping(keys: Keys, machine: Machine) -> Findings:
    patience = keys.get("early_stopping_patience", values.whole)
    if not patience.get(0):
        return
    saves, evaluates = (keys.get(key, values.number, 0.0) for key in ("save_steps", "eval_steps"))
    if saves.value and evaluates.value:
        yield from _intervals(patience, saves, evaluates)
    else:
        # Axolotl ships examples with these in their place, though its current releases refuse them.
        by_epoch = all(keys.document.has(key) for key in ("saves_per_epoch", "evals_per_epoch"))
        yield Finding(
            f"{patience.spelling} needs both `save_steps` and `eval_steps`",
            at=[patience, saves, evaluates],
            help="set both, in place of any count for each epoch",
            severity="warning" if by_epoch and (machine.packages.release("axolotl") or ()) < (0, 8) else None,
        )


def _intervals(cause: Fact[Any], saves: Fact[float], evaluates: Fact[float]) -> Findings:
    """Below 1, either is a share of the run."""
    if not evaluates.value or not saves.value % evaluates.value:
        return
    if max(saves.value, evaluates.value) < 1 and not (saves.value * 1e6) % (evaluates.value * 1e6):
        return
    multiple = (
        max(1, round(saves.value / evaluates.value)) * evaluates.value if evaluates.value >= 1 else evaluates.value
    )
    wanted = int(multiple) if multiple >= 1 else multiple
    yield Finding(
        f"{cause.spelling} needs {saves.spelling} ({saves}) to be a multiple of {evaluates.spelling} ({evaluates})",
        at=[saves, evaluates, cause],
        help=saves.set_to(wanted),
        fix=Fix(SetValue(saves, wanted), safe=False),
    )


@rule("warning")
def best_metric_not_produced(run: Run) -> Findings:
    """The metric that picks the best model is one that the run never gives, which shows only at the first evaluation.

    The Trainer then raises a KeyError, before it saves. Lightning's early stopping raises too, and its checkpoint
    callback saves nothing. The rule knows the metrics of LLaMA-Factory's fine-tuning, that the Trainer's start with
    `eval_`, and that Lightning gives no validation metric when validation is off.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      eval_strategy: steps
    - metric_for_best_model: eval/loss
    + metric_for_best_model: eval_loss
    ```

        preflight check train.yaml --target none

    Sources:
    - transformers, `trainer.py`: `_determine_best_metric`; LLaMA-Factory, `train/sft/workflow.py`.
    - Lightning, `callbacks/early_stopping.py` and `callbacks/model_checkpoint.py`.
    """
    batches = run.keys(run.dialect).get("trainer.limit_val_batches", values.number)
    for _, arguments in callbacks(run, "ModelCheckpoint", "EarlyStopping") if batches.get(1) == 0 else ():
        if (monitor := arguments.get("monitor", str)).get("").startswith("val"):
            advice = f"monitor a training metric, or raise {batches.spelling}"
            yield Finding(f"`{monitor}` is monitored, and validation is off", at=[monitor, batches], help=advice)
    keys = trainer_arguments(run, "metric_for_best_model")
    metric = keys.get("metric_for_best_model", str)
    if not metric.known or keys.get(_EVAL_STRATEGY, save_strategy, "no").value == "no":
        return
    name = metric.value.removeprefix("eval_")
    if re.match(r"(eval|train|val)/|(train|training|val)_loss$", name):
        yield Finding(f"evaluation gives no `eval_{name}`", at=[metric], help=metric.set_to("eval_loss"))
    elif run.dialect == "llamafactory" and keys.get("stage", str, "sft").value == "sft":
        switch = next((key for pattern, key in _ON_REQUEST.items() if re.fullmatch(pattern, name)), None)
        if switch and not (asked := keys.get(switch, values.flag, False)).value:
            yield Finding(f"evaluation gives no `eval_{name}`", at=[metric, asked], help=asked.set_to(True))
        elif not switch and re.fullmatch(r"f1|acc|precision|recall|bleu|rouge|perplexity", name):
            yield Finding(f"evaluation gives no `eval_{name}`", at=[metric], help=metric.set_to("eval_loss"))


@rule("warning")
def best_metric_reversed(run: Run) -> Findings:
    """The metric is ranked the wrong way round, so the worst model is kept and early stopping ends a run that improves.

    Unless told otherwise, the Trainer takes higher to be better for any metric whose name does not end in `loss`, and
    Lightning and fairseq take lower to be better for all. The rule goes by the metric's name.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: openai/whisper-small
      per_device_train_batch_size: 16
      eval_strategy: steps
      metric_for_best_model: wer
    + greater_is_better: false
    ```

        preflight check train.yaml --target none

    Sources:
    - transformers, `training_args.py`; Lightning, `callbacks/model_checkpoint.py`; fairseq, `checkpoint_utils.py`.
    """
    for metric, direction, spelt in _rankings(run):
        words = set(re.split(r"[^a-z0-9]+", metric.get("").lower()))
        lower, higher = bool(words & _LOWER), bool(words & _HIGHER)
        if lower != higher and not words & _REVERSING and direction.known and direction.value != higher:
            yield Finding(
                f"a {'lower' if higher else 'higher'} `{metric}` counts as better",
                at=[direction, metric],
                help=direction.set_to(spelt[higher]),
                fix=Fix(SetValue(direction, spelt[higher]), safe=False) if direction.span else None,
            )


def _rankings(run: Run) -> Iterator[tuple[Fact[str], Fact[bool], tuple[object, object]]]:
    """Each metric, whether it is maximised, and how no and yes are written."""
    for keys in tables_with(run, "metric_for_best_model"):
        metric = keys.get("metric_for_best_model", str)
        yield metric, keys.get("greater_is_better", values.flag, not metric.get("").endswith("loss")), (False, True)
    for keys in tables_with(run, "best_checkpoint_metric"):
        direction = keys.get("maximize_best_checkpoint_metric", values.flag, False)
        yield keys.get("best_checkpoint_metric", str), direction, (False, True)
    own = [keys.document.root for _, keys in callbacks(run, "ModelCheckpoint", "EarlyStopping")]
    for keys in tables_with(run, "monitor"):
        if keys.document.has("mode") or any(keys.document.root is root for root in own):
            yield keys.get("monitor", str), keys.get("mode", _is_max, False), ("min", "max")


def _is_max(raw: object) -> bool:
    return values.one_of("min", "max")(raw) == "max"
