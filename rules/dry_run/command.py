"""What only a dry run of the user's own command can measure."""

import math

from preflight import Finding, Findings, Machine, Run, Trial, rule
from preflight.core.trial import ENOUGH_STEPS
from preflight.core.units import MIB, show_duration, show_size

# A new model's loss is within about 1 of a guess's. Both bounds must be passed.
TIMES_A_GUESS, ABOVE_A_GUESS = 3, 5
LEAST_WAIT_SECONDS, LEAST_WAIT_SHARE = 0.1, 0.5
FULL_SHARE = 0.92
LEAST_GROWTH = 4 * MIB
# The first steps are slower than the rest.
TIME_MARGIN = 1.2


@rule("warning")
def dry_run_initial_loss(trial: Trial) -> Findings:
    """The first loss is far above what a random guess would score, so the model is confidently wrong from the start.

    A guess among N classes scores ln N. Trained weights should score less, and new ones about that. The loss is the
    mean cross-entropy of the first batch, whatever the trainer then scales it by. Other losses are not judged.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
      classes = 32100
    - initial_loss = 600.0
    + initial_loss = 0.9
    ```

    Sources:
    - google/flan-t5-small after `resize_token_embeddings`, with transformers 5.27.
    """
    if trial.initial_loss is None or not trial.classes:
        return
    guess = math.log(trial.classes)
    if trial.initial_loss > max(TIMES_A_GUESS * guess, guess + ABOVE_A_GUESS):
        yield Finding(
            f"the first loss is {trial.initial_loss:,.1f},"
            f" where a random guess among {trial.classes:,} classes scores {guess:.1f}",
            help="look at the output layer: was it resized, tied, or left out of the loaded weights? Then at the"
            " scale of the inputs and of the initial weights",
        )


@rule("warning")
def dry_run_data_starved(trial: Trial, run: Run) -> Findings:
    """The trainer spends most of each step waiting for its DataLoader, and the device is idle meanwhile.

    Each worker's first batch is left out, since it also pays for the worker's start.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
      steps = 8
      step_seconds = 1.0
    - data_wait_seconds = 0.8
    + data_wait_seconds = 0.01
    ```

    Sources:
    - PyTorch's performance tuning guide, on asynchronous data loading.
    """
    wait, step = trial.data_wait_seconds, trial.step_seconds
    if wait and step and trial.steps > ENOUGH_STEPS and wait > max(LEAST_WAIT_SECONDS, LEAST_WAIT_SHARE * step):
        yield Finding(
            f"a step waits {wait:.2f} s for its data, and takes {max(step, wait):.2f} s in all",
            at=[run.data.workers],
            help="give the loader more workers, prepare the data beforehand, or move it to a local disk",
        )


@rule("warning")
def dry_run_little_headroom(trial: Trial, run: Run) -> Findings:
    """The first steps all but filled the device, so a longer batch, an evaluation or a save may not fit.

    On CUDA it goes by what is allocated, since the allocator gives its cache back when it must.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
      capacity_bytes = 85_000_000_000
    - needed_bytes = 83_000_000_000
    + needed_bytes = 60_000_000_000
    ```

    Sources:
    - PyTorch's CUDA notes, on memory management.
    """
    needed, room = trial.needed_bytes, trial.capacity_bytes
    if needed and room and trial.outcome != "out-of-memory" and needed > FULL_SHARE * room:
        yield Finding(
            f"the command took {show_size(needed)} of the {show_size(room)} that it can have on {trial.device}",
            at=[*run.batch.forward_pass],
            help="lower the batch size and accumulate more, or turn on activation checkpointing",
        )


@rule("warning")
def dry_run_memory_grows(trial: Trial) -> Findings:
    """The memory in use grew at every step, so the run will fail once that has filled the device.

    It takes six steps to see. A queue that is still filling looks the same; `--steps` tells them apart.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
    - growth_bytes = 50_000_000
    + growth_bytes = 0
    ```

    Sources:
    - PyTorch's FAQ: "Don't accumulate history across your training loop".
    """
    if (growth := trial.growth_bytes) and growth >= LEAST_GROWTH:
        spare = (trial.capacity_bytes or 0) - (trial.needed_bytes or 0)
        until = f", which fills it in about {spare // growth:,} steps" if spare > 0 else ""
        yield Finding(
            f"memory on {trial.device} grew by at least {show_size(growth)} at every step{until}",
            help="look for outputs or losses that are kept from step to step; keep `loss.item()` instead",
        )


@rule("warning")
def dry_run_idle_gpu(trial: Trial, run: Run, machine: Machine) -> Findings:
    """The command trained on the CPU, though the job has a GPU. That is often tens of times slower.

    A config that asks for the CPU is left alone, and so is a GPU that is more than half full.

    Example, bad (-) and good (+), as measurements on a machine with a GPU:

    ```diff trial.toml
      subject = "command"
      steps = 8
    - device = "cpu"
    + device = "cuda"
    ```

    Sources:
    - PyTorch's CUDA notes: a tensor stays on the CPU until it is moved.
    """
    device = run.hardware.device
    is_meant = device.origin in ("written", "set") and device.get(None) == "cpu"
    if trial.subject != "command" or trial.device != "cpu" or is_meant:
        return
    if idle := [gpu for gpu in machine.gpus.value if gpu.used <= (gpu.memory or 0) / 2]:
        yield Finding(
            f"the command trained on the CPU, beside an idle {idle[0].name}",
            at=[device],
            help=f"move the model and the batches to {idle[0].device}, and see that the job's torch is built for it",
        )


@rule("warning")
def dry_run_outlasts_allocation(trial: Trial, run: Run) -> Findings:
    """At the measured speed, the scheduler ends the job before the run's last step.

    The limit is what is left of the SLURM job that the dry run is in, or else `job.time_limit`. It is a note where
    the run is known to resume from its checkpoints.

    Example, bad (-) and good (+), as measurements of a run of 1,000 steps:

    ```diff trial.toml
      subject = "command"
      steps = 8
      seconds_left = 3600
    - step_seconds = 9.0
    + step_seconds = 2.0
    ```

    Sources:
    - sbatch(1), on `--time` and `SLURM_JOB_END_TIME`.
    """
    limit = trial.seconds_left or run.job.time_limit.get(None)
    if trial.subject != "command" or not limit or not trial.step_seconds or trial.steps <= ENOUGH_STEPS:
        return
    counted = run.budget.length.value.steps if run.budget.length.known else None
    steps = counted or run.schedule.steps.value
    if min(steps * trial.step_seconds, run.schedule.seconds.get(math.inf)) > TIME_MARGIN * limit:
        yield Finding(
            f"{steps:,} steps of {trial.step_seconds:.2g} s take {show_duration(steps * trial.step_seconds)},"
            f" and the job ends after {show_duration(limit)}",
            at=[run.schedule.steps, run.job.time_limit],
            help="ask for more time, or save often enough to resume in another job",
            severity="note" if run.checkpoint.resume.get(False) else None,
        )


@rule("warning")
def dry_run_save_failed(trial: Trial, run: Run) -> Findings:
    """The model and the optimizer could not be saved and read back, so the first checkpoint is likely to fail.

    It needs `--try-save`, which uses `torch.save` and not the trainer's own code.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
    - save = { error = "OSError: [Errno 122] Disk quota exceeded" }
    + save = { bytes = 12_000_000_000, seconds = 14.0 }
    ```

    Sources:
    - docs/dry-run.md says what is saved, and where.
    """
    if trial.save and trial.save.error:
        yield Finding(
            f"a trial save failed: {trial.save.error}",
            at=[run.checkpoint.dir],
            help="make room on the checkpoint volume, or take out of the state what cannot be pickled",
        )
