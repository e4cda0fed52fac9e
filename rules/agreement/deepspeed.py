"""A trainer's settings against DeepSpeed's."""

import re
from collections.abc import Iterator
from typing import Any

from preflight import Fact, Finding, Findings, Run, rule
from preflight.core import values
from preflight.core.fix import Fix, SetValue
from preflight.core.keys import NO_DEFAULT, Keys
from preflight.core.records import dataclass
from preflight.core.units import show
from preflight.core.values import Parser
from preflight_rules.model.loading import is_stock_program
from preflight_rules.trainer_keys import MICRO_BATCH, find_trainer, glance, is_stated, lowered, switch, trainer

Rivals = tuple[Fact[Any], Fact[Any], str]  # DeepSpeed's value, the trainer's, and the advice


@dataclass(frozen=True)
class Shared:
    """A value that the Trainer compares with its own argument."""

    key: str
    argument: str
    default: Any = NO_DEFAULT  # left out where scripts differ
    parse: Parser[Any] = values.number


_SHARED = (
    Shared("train_micro_batch_size_per_gpu", MICRO_BATCH, 8, values.count),
    Shared("gradient_accumulation_steps", "gradient_accumulation_steps", 1, values.count),
    Shared("gradient_clipping", "max_grad_norm", 1.0),
    Shared("optimizer.params.lr", "learning_rate", 5e-5),
    Shared("optimizer.params.betas", "adam_beta1", 0.9, values.first_beta),
    Shared("optimizer.params.betas", "adam_beta2", 0.999, values.second_beta),
    Shared("optimizer.params.eps", "adam_epsilon", 1e-8),
    Shared("optimizer.params.weight_decay", "weight_decay", 0.0),
    Shared("scheduler.params.warmup_max_lr", "learning_rate", 5e-5),
    Shared("scheduler.params.warmup_num_steps", "warmup_steps", parse=values.count),
    Shared("scheduler.params.total_num_steps", "max_steps", parse=values.count),
    Shared("fp16.enabled", "fp16", False, values.flag),
    Shared("bf16.enabled", "bf16", False, values.flag),
)
# Of accelerate's own section, from which it writes DeepSpeed's settings.
_INLINE = tuple(row for row in _SHARED if row.key in ("gradient_accumulation_steps", "gradient_clipping"))
# DeepSpeed's schedules, and the Trainer's nearest to each.
_SCHEDULES = {"warmuplr": "constant", "warmupdecaylr": "linear", "warmupcosinelr": "cosine"}


def _literals(run: Run) -> Iterator[tuple[Shared, Fact[Any]]]:
    if "deepspeed" in run.configs:
        yield from ((row, run.keys("deepspeed").get(row.key, row.parse)) for row in _SHARED)
        return
    launcher = run.keys("accelerate")
    is_used = launcher.get("distributed_type", lowered).get("") == "deepspeed" or launcher.document.has("use_deepspeed")
    if is_used and not run.keys(run.dialect).document.has("deepspeed"):
        yield from ((row, launcher.get(f"{row.key} deepspeed_config.{row.key}", row.parse)) for row in _INLINE)


def _is_off_for_certain(run: Run, arguments: Keys, half: str) -> bool:
    """The Trainer refuses both 16-bit types at once, and TRL's scripts never turn fp16 on."""
    other = switch(arguments, "bf16" if half == "fp16" else "fp16")
    return run.dialect == "hf" and ((other.firm and other.value) or (half == "fp16" and is_stock_program(run)))


def _is_quoted(run: Run, row: Shared) -> bool:
    """In JSON, where quotes are certain to make text."""
    if "deepspeed" not in run.configs or (document := run.keys("deepspeed").document).format != "json":
        return False
    return (node := document.find(row.key)) is not None and isinstance(node.value, str)


def _argument(run: Run, arguments: Keys, row: Shared) -> Fact[Any]:
    own = arguments.get(row.argument, row.parse, row.default)
    if row.parse is values.flag and glance(switch(arguments, f"{row.argument}_full_eval"), True):
        return Fact.unknown()
    if "batch" in row.key and glance(switch(arguments, "auto_find_batch_size"), True):
        return Fact.unknown()
    if own.span is not None or run.dialect == "llamafactory":
        return own
    if row.parse is values.flag and _is_off_for_certain(run, arguments, row.argument):
        return own
    is_own_default = run.dialect == "axolotl" or arguments.document.has("tuner_type", "train_type", "sft_type")
    if is_own_default or (row.argument == "bf16" and not is_stated(switch(arguments, "fp16"))):  # TRL turns it on
        return Fact.unknown()
    return own.assumed("the Trainer's default, which the script may change")


@rule("error")
def deepspeed_differs_from_trainer(run: Run) -> Findings:
    """The Trainer compares each DeepSpeed value that is not "auto" with its own, and stops once the model has loaded.

    That covers the batch, clipping, the optimizer's and the schedule's parameters and the precision, in DeepSpeed's
    file or in accelerate's section. A difference from an argument's default is a warning, as a script may change that.
    A number in quotes differs from any.

    Example, bad (-) and good (+):

    ```diff ds.json
      {
        "train_micro_batch_size_per_gpu": "auto",
    -   "gradient_accumulation_steps": 1,
    +   "gradient_accumulation_steps": "auto",
        "zero_optimization": {"stage": 2}
      }
    ```

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
      gradient_accumulation_steps: 8
      deepspeed: ds.json
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `integrations/deepspeed.py`: `fill_match`.
    - https://github.com/hendrycks/apps/issues/9
    """
    arguments = trainer(run)
    pairs = []
    for row, literal in _literals(run):
        if not literal.known:
            continue
        own = _argument(run, arguments, row)
        if own.known and _is_quoted(run, row):
            yield Finding(
                f"DeepSpeed's {literal.spelling} is in quotes, and text never equals the Trainer's {own.spelling}",
                at=[literal, own],
                help=f'set {literal.spelling} to "auto", or remove the quotes',
            )
        else:
            pairs.append((literal, own))
    # The firm ones first, since a finding rests on all that was read before it.
    for literal, own in sorted(pairs, key=lambda pair: not pair[1].firm):
        if own.known and glance(own, None) != literal.value:
            yield Finding(
                f"DeepSpeed's {literal.spelling} is {literal}, but the Trainer's {own.spelling} is {own}"
                + ("" if own.span else " by default"),
                at=[literal, own],
                help=f'set {literal.spelling} to "auto", so that {own.spelling} decides',
                fix=Fix(SetValue(literal, "auto"), safe=False),
            )


def _rival_parts(engine: Keys, arguments: Keys) -> Iterator[Rivals]:
    theirs, own = engine.get("scheduler.type", str), arguments.get("lr_scheduler_type lr_scheduler", lowered)
    if theirs.known and own.known and not own.value.startswith(_SCHEDULES.get(theirs.value.lower(), "?")):
        yield theirs, own, "remove the `scheduler` section"
    theirs, own = engine.get("optimizer.type", str), arguments.get("optim optimizer", lowered)
    if "adam" in theirs.get("").lower() and not re.fullmatch(r"adamw(_torch|_hf|_apex)?(_fused)?", own.get("adamw")):
        yield theirs, own, "remove the `optimizer` section"


def _rival_values(engine: Keys, run: Run) -> Iterator[Rivals]:
    """Where both state a value, the run's fact is the trainer's."""
    rate, compute = engine.get("optimizer.params.lr", values.number), run.precision.compute
    if rate.known and glance(run.optim.lr, rate.value) != rate.value:
        yield rate, run.optim.lr, "make the two agree"
    halves = {name: switch(engine, f"{name}.enabled") for name in ("fp16", "bf16")}
    on = [name for name, half in halves.items() if half.get(False)]
    if len(on) == 1 and glance(compute, on[0]) != on[0] and not engine.document.has("fp16.type"):
        yield halves[on[0]], compute, "make the two agree"


@rule("warning")
def deepspeed_overrides_trainer(run: Run) -> Findings:
    """DeepSpeed's settings win over the trainer's own without a word, so the run is not the one that was asked for.

    Under the Trainer, an `optimizer` or a `scheduler` section replaces the one named in the arguments. For any other
    trainer, the rule compares the rate and the precision.

    Example, bad (-) and good (+):

    ```diff ds.json
      {
        "train_micro_batch_size_per_gpu": "auto",
    -   "scheduler": {"type": "WarmupLR", "params": {"warmup_max_lr": "auto"}},
        "zero_optimization": {"stage": 2}
      }
    ```

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
      lr_scheduler_type: cosine
      deepspeed: ds.json
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `integrations/deepspeed.py`: `deepspeed_optim_sched`.
    """
    engine, arguments = run.keys("deepspeed"), find_trainer(run)
    for theirs, own, advice in _rival_values(engine, run) if arguments is None else _rival_parts(engine, arguments):
        yield Finding(
            f"{own.spelling} asks for {show(glance(own, None))}, but DeepSpeed's {theirs.spelling} is {theirs}",
            at=[theirs, own],
            help=advice,
        )
