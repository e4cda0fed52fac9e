"""The run's length, and the decay of the learning rate."""

from typing import Any

from preflight import Finding, Findings, Run, rule
from preflight.core import values
from preflight_rules.trainer_keys import evaluates, glance, is_megatron, is_stated, lowered, switch, trainer

_FLOORS = ("min_lr", "min_lr_rate")
# What each of the Trainer's schedules takes in `lr_scheduler_kwargs`. Those left out take anything, or ignore it.
_ARGUMENTS = {
    "linear": (),
    "cosine": ("num_cycles",),
    "cosine_with_restarts": ("num_cycles",),
    "polynomial": ("lr_end", "power"),
    "cosine_with_min_lr": ("num_cycles", *_FLOORS),
    "cosine_warmup_with_min_lr": ("num_cycles", "warmup_lr_rate", *_FLOORS),
    "warmup_stable_decay": (
        "num_decay_steps",
        "num_stable_steps",
        "warmup_type",
        "decay_type",
        "min_lr_ratio",
        "num_cycles",
    ),
}
# Exactly one of these.
_REQUIRED = {
    "cosine_with_min_lr": _FLOORS,
    "cosine_warmup_with_min_lr": _FLOORS,
    "warmup_stable_decay": ("num_decay_steps",),
}
_LEAST_SHARE = 0.01  # a floor this high is a share of the peak, whatever its key is called
_FOLLOW_A_METRIC = ("reduce_lr_on_plateau", "greedy")
_EXAMPLES = [f"run_{task}.py" for task in ("clm", "mlm", "glue", "ner", "qa", "summarization", "translation")]


def _table(raw: object) -> dict[str, Any]:
    """A flag gives it as JSON."""
    import json

    try:
        table = json.loads(raw) if isinstance(raw, str) else raw
    except RecursionError:
        table = None
    if not isinstance(table, dict):
        raise ValueError("expected a table")
    return table


@rule("error")
def streaming_without_steps(run: Run) -> Findings:
    """A streamed data set has no length, so the Trainer cannot turn epochs into steps and refuses to start.

    Example, bad (-) and good (+):

    ```diff pretrain.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
      streaming: true
    - num_train_epochs: 1
    + max_steps: 20000
    ```

        preflight check pretrain.yaml --target none

    Sources:
    - transformers, `trainer.py`; LLaMA-Factory, `hparams/parser.py`; Axolotl, `utils/schemas/validation.py`.
    - https://github.com/hiyouga/LlamaFactory/issues/6581
    """
    keys = trainer(run)
    streams = [switch(keys, "streaming"), switch(keys, "dataset_streaming")]
    if run.dialect == "axolotl":
        streams.append(keys.get("pretraining_dataset", bool, False))
    streaming = next((fact for fact in streams if glance(fact, False)), None)
    steps = keys.get("max_steps max_train_steps", values.signed, -1.0)
    if streaming is not None and streaming.value and steps.value <= 0:
        yield Finding(
            f"{streaming.spelling} streams the data, but {steps.spelling} does not give the run's length",
            at=[streaming, steps, run.schedule.epochs],
            help=f"set {steps.spelling} to the rows that you mean to train on, divided by the rows in a step",
        )


@rule("error")
def schedule_arguments(run: Run) -> Findings:
    """The Trainer builds its schedule last, so a missing or foreign argument stops the run after all has loaded.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
      lr_scheduler_type: cosine_with_min_lr
    + lr_scheduler_kwargs:
    +   min_lr_rate: 0.1
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `optimization.py` and `training_args.py`.
    """
    keys = trainer(run)
    if run.dialect == "axolotl" or ("deepspeed" in run.configs and run.keys("deepspeed").document.has("scheduler")):
        return  # these build schedules of their own
    schedule, given = keys.get("lr_scheduler_type", lowered), keys.get("lr_scheduler_kwargs", _table, dict[str, Any]())
    name = schedule.get("")
    if name in _FOLLOW_A_METRIC and not evaluates(keys):
        strategy = keys.get("eval_strategy evaluation_strategy", lowered, "no")
        message = f"the {name} schedule follows a metric, but {strategy.spelling} is {strategy}"
        yield Finding(message, at=[schedule, strategy], help=strategy.set_to("steps"))
    if name not in _ARGUMENTS or (run.dialect, name) == ("llamafactory", "warmup_stable_decay"):
        return
    takes, required = _ARGUMENTS[name], _REQUIRED.get(name, ())
    # A project's own script may fill the argument in from a key of its own.
    has_own_key = keys.document.has(*_FLOORS, "min_lr_ratio", "num_decay_steps")
    if foreign := [key for key in given.value if key not in (*takes, "last_epoch")]:
        others = [other for other, names in _ARGUMENTS.items() if set(foreign) <= set(names)]
        yield Finding(
            f"the {name} schedule does not take `{foreign[0]}`",
            at=[given, schedule],
            help=schedule.set_to(others[0]) if others else f"it takes {', '.join(takes) or 'no arguments'}",
        )
    elif required and sum(given.value.get(key) is not None for key in required) != 1:
        wanted = " or ".join(f"`{key}`" for key in required) + (", and not both" if len(required) > 1 else "")
        yield Finding(
            f"the {name} schedule needs {wanted}",
            at=[schedule, given],
            help=f"give it in {given.spelling}",
            severity="warning" if has_own_key else None,
        )


@rule("warning")
def min_lr_above_peak(run: Run) -> Findings:
    """The rate that the schedule decays to is above its peak, so the rate climbs all through the run.

    It happens when the peak is lowered for a fine-tune, and the floor is left as it was.

    Example, bad (-) and good (+):

    ```diff train.toml
      batch_size = 12
      max_iters = 5000
      learning_rate = 3e-5
    - min_lr = 6e-5
    + min_lr = 3e-6
    ```

        preflight check train.toml --target none

    Sources:
    - litgpt, `pretrain.py`: `get_lr` moves from the peak to `min_lr`, whichever is higher.
    """
    floor, peak = run.schedule.min_lr, run.optim.lr
    decays = run.keys(run.dialect).get("decay_lr", values.flag).get(True)
    if decays and peak.firm and peak.value < floor.get(0) < _LEAST_SHARE:
        message = f"the rate decays to {floor}, which is above its peak of {peak}"
        yield Finding(message, at=[floor, peak], help=floor.set_to(float(f"{peak.value / 10:.2g}")))


@rule("warning")
def decay_ends_in_warmup(run: Run) -> Findings:
    """The decay's last step counts from the start of the run, so it must lie after the warm-up.

    Trainers drop straight from the peak to the floor, or divide by zero. For Megatron-LM, which stops at an assertion,
    see `megatron-schedule-conflict`.

    Example, bad (-) and good (+):

    ```diff train.toml
      batch_size = 12
      learning_rate = 6e-4
      max_iters = 20000
      warmup_iters = 2000
    - lr_decay_iters = 2000
    + lr_decay_iters = 20000
    ```

        preflight check train.toml --target none

    Sources:
    - Megatron-LM, `core/optimizer_param_scheduler.py`; nanoGPT, `train.py`.
    """
    end, warmup = run.schedule.decay_steps, run.schedule.warmup_steps
    if end.known and warmup.get(0) >= end.value and not is_megatron(run):
        message = f"the decay ends at step {end}, and the warm-up only at {warmup}"
        yield Finding(message, at=[end, warmup], help=f"set {end.spelling} to the run's length")


@rule("warning")
def trains_nothing(run: Run) -> Findings:
    """The run loads everything, takes no step and ends without an error.

    That is so with no epochs, and in LLaMA-Factory and transformers' example scripts without `do_train`.

    Example, bad (-) and good (+):

    ```diff train.sh
      python run_clm.py --model_name_or_path gpt2 --learning_rate 5e-5 \\
    -   --per_device_train_batch_size 8
    +   --per_device_train_batch_size 8 --do_train
    ```

        preflight check train.sh --target none

    Sources:
    - LLaMA-Factory, `train/sft/workflow.py`; transformers, `trainer.py`.
    """
    keys, epochs = trainer(run), run.schedule.epochs
    if keys.document.has("do_predict", "do_eval") and not keys.document.has("learning_rate"):
        return
    do_train, program = switch(keys, "do_train"), run.job.program.get("").rpartition("/")[2]
    obeys = run.dialect == "llamafactory" or program in _EXAMPLES
    if obeys and do_train.origin == "default" and not switch(keys, "do_predict").get(True):
        yield Finding(
            f"{do_train.spelling} is not set, so nothing is trained",
            at=[run.optim.lr, run.batch.micro, run.job.program],
            help=do_train.set_to(True),
        )
    elif is_stated(epochs) and epochs.value == 0 and not (run.schedule.steps.known or run.schedule.steps.span):
        yield Finding(f"{epochs.spelling} leaves no epoch to train", at=[epochs], help=epochs.set_to(1))
