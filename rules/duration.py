"""The run against the clock."""

from preflight import Finding, Findings, Run, rule
from preflight.core.fact import UnknownFactError
from preflight.core.units import show_duration
from preflight_rules.trainer_keys import is_detector

HOUR = 3600
LONGEST_GAP = 12 * HOUR
# SLURM's clock starts before the trainer's, and the save itself takes time.
LEAST_MARGIN_SHARE, LEAST_MARGIN = 0.02, 5 * 60


def _usable(limit: int) -> float:
    return limit - min(LEAST_MARGIN, LEAST_MARGIN_SHARE * limit)


def _is_within_run(run: Run) -> bool:
    """Beside a length in epochs, a huge interval often means that the run saves only at its end."""
    return run.checkpoint.interval_seconds.known or run.budget.length.value.steps is not None


def _saving_advice(run: Run, seconds: float) -> str:
    """How to save about this often."""
    checkpoint = run.checkpoint
    if checkpoint.interval_seconds.known:
        return f"lower {checkpoint.interval_seconds.spelling} to {show_duration(seconds)} or less"
    steps = max(1, seconds / run.budget.step.value.seconds.likely)
    rounded = int(float(f"{steps:.1g}"))
    return checkpoint.interval.set_to(rounded) if checkpoint.interval.get(None) else f"save every {rounded} steps"


@rule("warning")
def first_save_after_time_limit(run: Run) -> Findings:
    """A job that the scheduler ends before its first checkpoint loses all of its work, each time it is submitted.

    A trainer's clock starts only after set-up, which can take half an hour, so a timed save needs a margin. A save by
    steps is judged at the best speed that the GPUs could reach; it is a note if only their likely speed is too slow,
    or the run's length is unknown.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --time=02:00:00
    - python train.py --lr 3e-4 --max_steps 90000 --save_every_minutes 120
    + python train.py --lr 3e-4 --max_steps 90000 --save_every_minutes 20
    ```

        preflight check job.sbatch --target none

    Sources:
    - https://github.com/NVIDIA-NeMo/RL/issues/3596
    - sbatch(1), on `--time`.
    """
    checkpoint, limit = run.checkpoint, run.job.time_limit
    if not limit.known or not checkpoint.enabled.get(True):
        return
    by_steps = checkpoint.interval.get(None) or checkpoint.interval_epochs.known
    if by_steps and not run.budget.step.known and checkpoint.interval_seconds.get(0) >= _usable(limit.value):
        raise UnknownFactError(run.budget.step.needs)  # the steps may come first
    gap = run.budget.seconds_between_saves.value
    ends_sooner = run.budget.wall_seconds.known and run.budget.wall_seconds.value.high < limit.value
    if gap.likely < _usable(limit.value) or ends_sooner:
        return
    if not _is_within_run(run):
        yield Finding(
            f"no checkpoint is due within the job's {show_duration(limit.value)}, which matters if the run"
            " takes longer: its length is unknown",
            at=[checkpoint.interval, checkpoint.interval_epochs, limit, run.schedule.epochs],
            help=f"if it may, {_saving_advice(run, limit.value / 4)}; --set "
            + ("data.rows=COUNT" if run.schedule.epochs.known else "schedule.steps=COUNT")
            + " tells whether it does",
            severity="note",
        )
        return
    is_certain = gap.low >= _usable(limit.value)
    when = show_duration(gap.low) + (" at best" if gap.low < gap.high else "")
    yield Finding(
        f"the first checkpoint is due after {when if is_certain else f'about {show_duration(gap.likely)}'} of training,"
        f" and the job ends after {show_duration(limit.value)}",
        at=[checkpoint.interval_seconds, checkpoint.interval, checkpoint.interval_epochs, limit],
        help=f"{_saving_advice(run, limit.value / 4)}, or raise {limit.spelling}",
        severity=None if is_certain else "note",
    )


@rule("warning")
def run_outlasts_time_limit(run: Run) -> Findings:
    """The scheduler ends the job before the run does.

    Either the trainer's own stop, with its last save, comes at or after the limit; or the steps take longer than the
    limit even at the best speed that the GPUs could reach. The second is a note where the run resumes from its
    checkpoints, since such a job is meant to be submitted again. The first is a note where the stop is at more than
    twice the limit, as in a short trial of a long run's script.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --time=20:00:00
    - python train.py --lr 3e-4 --max_steps 90000 --exit-duration-in-mins 1200
    + python train.py --lr 3e-4 --max_steps 90000 --exit-duration-in-mins 1180
    ```

        preflight check job.sbatch --target none

    Sources:
    - Megatron-LM, `training.py`: it saves and exits once `--exit-duration-in-mins` has passed.
    - sbatch(1), on `--time`.
    """
    limit, stop = run.job.time_limit, run.schedule.seconds
    if not limit.known or stop.get(limit.value) < _usable(limit.value):
        return
    wall = run.budget.wall_seconds
    ending = f"and the job ends after {show_duration(limit.value)}"
    if stop.known and not (wall.known and wall.value.likely < _usable(limit.value)):
        yield Finding(
            f"the trainer stops itself after {show_duration(stop.value)}, {ending}",
            at=[stop, limit],
            help=f"lower {stop.spelling}, leaving time for set-up and the last save, or raise {limit.spelling}",
            severity="note" if stop.value > 2 * limit.value else None,
        )
    elif wall.value.low > limit.value:
        resumes = run.checkpoint.enabled.get(True) and run.checkpoint.resume.get(True)
        yield Finding(
            f"the run takes {show_duration(wall.value.low)} at best,"
            f" likely {show_duration(wall.value.likely)}, {ending}",
            at=[limit, run.schedule.steps, run.schedule.epochs],
            help=f"raise {limit.spelling}, or submit it again and resume from its checkpoints",
            severity="note" if resumes else None,
        )


@rule("warning")
def saves_far_apart(run: Run) -> Findings:
    """A crash loses all the work since the last checkpoint, and here that is half a day or more.

    It goes by the best speed that the GPUs could reach. Under a time limit, `first-save-after-time-limit` speaks
    instead where the job ends first.

    Example, bad (-) and good (+):

    ```diff pretrain.toml
      n_layers = 24
      d_model = 2048
      n_heads = 16
      seq_len = 2048
      precision = "bf16"
      micro_batch_size = 2
      grad_accum_steps = 256
      lr = 2e-4
      max_steps = 50000
    - save_steps = 10000
    + save_steps = 200
    ```

        preflight check pretrain.toml --target 2xH100

    Sources:
    - https://github.com/PrimeIntellect-ai/prime-diloco/issues/174
    """
    checkpoint = run.checkpoint
    if not checkpoint.enabled.get(True) or (checkpoint.interval.get(None) or 0) >= run.schedule.steps.get(2**63):
        return  # `no-checkpoints` and `first-save-too-late` say so
    if run.hardware.device.get("cuda") == "cpu" or is_detector(run):
        return
    if not _is_within_run(run):
        raise UnknownFactError("data.rows" if run.schedule.epochs.known else "schedule.steps")
    gap = run.budget.seconds_between_saves.value
    if LONGEST_GAP <= gap.low < run.job.time_limit.get(2**63):
        yield Finding(
            f"checkpoints are {show_duration(gap.low)} apart"
            + (f" at best, and likely {show_duration(gap.likely)}" if gap.low < gap.high else ""),
            at=[checkpoint.interval_seconds, checkpoint.interval, checkpoint.interval_epochs],
            help=_saving_advice(run, HOUR),
        )
