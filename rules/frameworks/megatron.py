"""Megatron-LM, whose flags arrive as a home-grown trainer's."""

import re

from preflight import Finding, Findings, Run, rule
from preflight_rules.conflicts import Conflict, conflicts, on

_PROGRAMS = r"(.*/)?pretrain_(gpt|bert|t5|mamba|vlm)\.py"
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

    Example, bad (-) and good (+):

    ```diff train.sh
      torchrun --nproc_per_node 8 pretrain_gpt.py --seq-length 2048 --micro-batch-size 4 --lr 1e-4 \\
    -   --train-samples 1000000 --lr-warmup-iters 500
    +   --train-samples 1000000 --lr-warmup-samples 16000
    ```

        preflight check train.sh --target none

    Sources:
    - Megatron-LM, `training/arguments.py`: `validate_args`.
    """
    keys, floor, peak = run.keys("generic"), run.schedule.min_lr, run.optim.lr
    if not re.fullmatch(_PROGRAMS, run.job.program.get("")) or not keys.document.has("micro_batch_size"):
        return
    yield from conflicts(keys, _SCHEDULE)
    if peak.known and floor.get(0) > peak.value:
        message = f"Megatron-LM refuses a floor of {floor} above the peak of {peak}"
        yield Finding(message, at=[floor, peak], help=f"lower {floor.spelling}")
