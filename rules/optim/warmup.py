"""The warm-up."""

import math

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.fact import restate
from preflight.core.fix import Fix, SetValue
from preflight.core.units import show_count
from preflight_rules.optim.rate import LARGE_MODEL
from preflight_rules.trainer_keys import find_trainer, is_megatron, is_stated, lowered, trainer


@rule("warning")
def large_model_warmup(run: Run) -> Findings:
    """A large model that starts from random weights can diverge in its first steps without a warm-up.

    The rule fires from 300M parameters, below 50 steps or 1% of the run, whichever is less. The shortest published
    warm-ups are about 90 steps. A run that resumes is exempt. A full fine-tune of a billion parameters or more with no
    warm-up at all gets a note when its rate is 1e-4 or more; many recipes do without one at lower rates.

    Example, bad (-) and good (+):

    ```diff train.toml
      n_layers = 34
      d_model = 1536
      n_heads = 24
      lr = 3e-5
    - warmup_steps = 20
    + warmup_steps = 2000
      max_steps = 50000
    ```

        preflight check train.toml --target none

    Sources:
    - The recipes of GPT-3, OPT, Pythia, Llama 2, OLMo and SmolLM.
    - Wortsman et al., arXiv 2309.14322.
    """
    warmup, steps = run.schedule.warmup_steps, run.schedule.steps
    if not run.model.transformer.get(True) or run.checkpoint.resume.get(False) or warmup.get(0) >= 50:
        return
    if run.model.pretrained.value:
        in_full = warmup.get(1) == 0 and run.optim.lr.value >= 1e-4 and not run.lora.rank.value
        if in_full and not run.model.frozen.get(True) and run.model.params.value >= 1e9:
            message = f"a full fine-tune of {show_count(run.model.params.value)} parameters starts at {run.optim.lr}"
            yield Finding(
                f"{message}, with no warm-up", at=[warmup, run.optim.lr], help=warmup.set_to(100), severity="note"
            )
    elif run.model.params.value >= LARGE_MODEL and warmup.value < (steps.value / 100 if warmup.value else 1):
        usual = min(2000, math.ceil(steps.get(40_000) / 20))
        ratio = run.schedule.warmup_ratio
        yield Finding(
            f"{warmup} warm-up steps are too few for {show_count(run.model.params.value)} parameters from scratch",
            at=[warmup, steps],
            help=ratio.set_to(0.01) if ratio.known else warmup.set_to(usual),
        )


def _most_rows(run: Run) -> Fact[int]:
    """The cap on the rows of an epoch, where there is one. LLaMA-Factory's is for each data set."""
    keys = find_trainer(run)
    if keys is None or run.schedule.steps.span is not None:
        return Fact.unknown()
    if run.dialect != "llamafactory":
        return keys.get("max_train_samples", values.count)
    rows, names = keys.get("max_samples", values.count), keys.get("dataset", values.names)
    return restate(rows, rows.value * len(names.value)) if rows.known and names.known else Fact.unknown()


@rule("warning")
def warmup_covers_run(run: Run) -> Findings:
    """The warm-up lasts the whole run, so the learning rate never settles at its peak and never decays.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
      max_steps: 1000
    - warmup_steps: 2000
    + warmup_steps: 50
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `optimization.py`: the schedules do not clamp the warm-up.
    """
    warmup, steps, ratio = run.schedule.warmup_steps, run.schedule.steps, run.schedule.warmup_ratio
    if is_megatron(run) and not ratio.known and not run.schedule.decay_steps.span:  # it refuses that, as its rule says
        return
    if ratio.known and warmup.origin != "written":
        if ratio.value == 1:
            yield Finding("the warm-up is the whole run", at=[ratio], help=ratio.set_to(0.05))
    elif is_stated(warmup) and not steps.known and (rows := _most_rows(run)).known:
        most = math.ceil(
            rows.value / (run.batch.micro.value * run.batch.accumulation.value) * run.schedule.epochs.value
        )
        if warmup.value >= most > 0:
            message = f"the warm-up is {warmup} steps, and {rows.spelling} leaves the run at most {most}"
            yield Finding(message, at=[warmup, rows, run.schedule.epochs], help=warmup.set_to(most // 20))
    elif warmup.value and warmup.value >= steps.value:
        message = f"the warm-up is {warmup} steps, and the run only {steps}"
        yield Finding(message, at=[warmup, steps], help=warmup.set_to(steps.value // 20))


@rule("warning")
def warmup_ignored(run: Run) -> Findings:
    """The `constant` schedule has no warm-up, whatever is asked for: the first step is at the full rate.

    A warm-up of up to a tenth of the run, given as a share, gets a note: many working recipes carry one along.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
      warmup_steps: 200
    - lr_scheduler_type: constant
    + lr_scheduler_type: constant_with_warmup
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `optimization.py`: `get_scheduler` passes no warm-up to the constant schedule. diffusers has a copy.
    """
    keys = find_trainer(run) or run.keys("generic", "hf")
    if run.dialect == "generic" and not keys.document.has("lr_scheduler_type", "pretrained_model_name_or_path"):
        return
    if "deepspeed" in run.configs and run.keys("deepspeed").document.has("scheduler"):
        return
    name, ratio = keys.get("lr_scheduler_type lr_scheduler", lowered), run.schedule.warmup_ratio
    warmup = ratio if ratio.known else run.schedule.warmup_steps
    if name.get("") == "constant" and is_stated(warmup) and warmup.value:
        yield Finding(
            f"{warmup.spelling} is {warmup}, but a constant schedule does not warm up",
            at=[name, warmup],
            help=name.set_to("constant_with_warmup"),
            fix=Fix(SetValue(name, "constant_with_warmup"), safe=False),
            severity="note" if warmup.value <= 0.1 else None,
        )


@rule("error")
def warmup_wrong_unit(run: Run, machine: Machine) -> Findings:
    """One warm-up key counts steps and the other is a share of the run, and the Trainer refuses them mixed up.

    From transformers 5, `warmup_steps` takes a share too.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
    - warmup_steps: 0.05
    + warmup_ratio: 0.05
    ```

        preflight check sft.yaml --target none --set packages.transformers=4.57.1

    Sources:
    - transformers 4.57 and 5.27, `training_args.py`.
    """
    keys, release = trainer(run), machine.packages.release("transformers")
    if release is not None and release >= (5,):
        return
    ratio, steps = (keys.get(key, values.number) for key in ("warmup_ratio", "warmup_steps"))
    if ratio.get(0) > 1:
        yield Finding(
            f"{ratio.spelling} is {ratio.value:g}, but it is a share of the run, from 0 to 1",
            at=[ratio],
            help=f"give the number of steps as {steps.spelling}, or {ratio.set_to(0.05)}",
            severity=None if release else "warning",
        )
    elif release is not None and 0 < steps.get(0) < 1:
        yield Finding(
            f"{steps.spelling} is {steps}, but before transformers 5 it must be a whole number",
            at=[steps],
            help=f"give the share as {ratio.spelling}",
        )
