"""Megatron-LM, whose flags arrive as a home-grown trainer's."""

from preflight import Finding, Findings, Run, rule
from preflight.core import values
from preflight.core.keys import Keys
from preflight_rules.conflicts import Conflict, conflicts, on
from preflight_rules.trainer_keys import is_megatron

_ONE_OF_TWO = (
    *((key, "train_iters") for key in ("train_samples", "lr_decay_samples", "lr_warmup_samples")),
    *((key, "train_samples") for key in ("lr_decay_iters", "lr_warmup_iters")),
    *(("lr_warmup_fraction", key) for key in ("lr_warmup_iters", "lr_warmup_samples")),
)


def _flag(key: str) -> str:
    return f"`--{key.replace('_', '-')}`"


_SCHEDULE = tuple(
    Conflict(
        (on(first), on(second)), f"Megatron-LM refuses {_flag(first)} with {_flag(second)}", f"remove {_flag(first)}"
    )
    for first, second in _ONE_OF_TWO
)


@rule("error")
def megatron_schedule_conflict(run: Run) -> Findings:
    """Megatron-LM counts its schedule wholly in iterations or wholly in samples, and its floor may not pass its peak.

    Its warm-up must also end before its decay does, which by default is with the run.

    Example, bad (-) and good (+):

    ```diff train.sh
      torchrun --nproc_per_node 8 pretrain_gpt.py --seq-length 2048 --micro-batch-size 4 --lr 1e-4 \\
    -   --train-samples 1000000 --lr-warmup-iters 500
    +   --train-samples 1000000 --lr-warmup-samples 16000
    ```

        preflight check train.sh --target none

    Sources:
    - Megatron-LM, `training/arguments.py`: `validate_args`; `core/optimizer_param_scheduler.py`.
    """
    keys, floor, peak = run.keys("generic"), run.schedule.min_lr, run.optim.lr
    if not is_megatron(run):
        return
    yield from conflicts(keys, _SCHEDULE)
    if peak.known and floor.get(0) > peak.value:
        message = f"Megatron-LM refuses a floor of {floor} above the peak of {peak}"
        yield Finding(message, at=[floor, peak], help=f"lower {floor.spelling}")
    if not keys.document.has("skip_train"):
        yield from _long_warmup(keys)


def _long_warmup(keys: Keys) -> Findings:
    for unit in ("iters", "samples"):
        warmup, decay = (keys.get(f"lr_{part}_{unit}", values.count) for part in ("warmup", "decay"))
        end = decay if decay.span else keys.get(f"train_{unit}", values.count)
        if end.known and warmup.get(0) >= end.value:
            # Words of the command that were not read may give a longer decay.
            yield Finding(
                f"Megatron-LM refuses a warm-up of {warmup} in a schedule of {end}",
                at=[warmup, end],
                help=warmup.set_to(end.value // 20),
                severity=None if decay.span or not keys.unseen else "warning",
            )
