"""When and where checkpoints are saved."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core.fact import UnknownFactError
from preflight.core.units import plural

CONTAINER = "the container's own layer, which is deleted with the container"
RAM = "held in RAM, and is lost at a restart"
SHORT_LIVED = {"overlay": CONTAINER, "overlayfs": CONTAINER, "aufs": CONTAINER, "fuse.fuse-overlayfs": CONTAINER}
SHORT_LIVED |= {"fuse-overlayfs": CONTAINER, "tmpfs": RAM, "ramfs": RAM}
# Trials, where nobody has set an interval because nothing would be lost.
TRIAL_STEPS = 100
SMOKE_STEPS = 20  # a trial, whatever its interval
LONG_STEPS = 10_000
FEWEST_STEPS = 5  # between the checkpoints of a long run


def _usual_interval(steps: int) -> int:
    """Twenty saves or more, at a round number of steps."""
    return next((interval for interval in (1000, 500, 200, 100, 50, 20, 10, 5, 2) if interval <= steps / 20), 1)


@rule("warning")
def first_save_too_late(run: Run) -> Findings:
    """Nothing is saved before the last step, so a crash or a lost machine costs the whole run.

    Prime makes no extra save at the end: with an interval beyond the last step, even a run that finishes leaves
    nothing. It is only a note for a run of one epoch that saves each epoch, for one of 20 steps or fewer, and for one
    of about 100 steps or fewer that saves at its end or has the framework's default interval.

    Example, bad (-) and good (+):

    ```diff 150m.toml
      name_model = "150M"
      type_model = "llama2"
      [optim]
      total_steps = 18865
      [ckpt]
      path = "/data/ckpt"
    - interval = 18865
    + interval = 500
    ```

        preflight check 150m.toml --target none

    Sources:
    - https://github.com/PrimeIntellect-ai/prime-diloco/issues/174
    - Prime, `train.py`; transformers, `trainer_callback.py`: `DefaultFlowCallback`.
    """
    interval, steps = run.checkpoint.interval, run.schedule.steps
    if not run.checkpoint.enabled.get(True):
        return
    if (every := run.checkpoint.interval_epochs).known and not interval.get(None):
        epochs = run.schedule.epochs
        if not steps.known and every.value >= epochs.value > 0:
            yield Finding(
                f"the first checkpoint is due after epoch {every}, and the run ends after {epochs}",
                at=[every, epochs],
                help=every.set_to(1) if every.value > 1 else "save by steps instead, if an epoch takes long",
                severity=None if every.value > 1 else "note",
            )
        return
    if interval.value is None or interval.value < steps.value or steps.value == 1:
        return
    if interval.value == steps.value or run.checkpoint.at_end.get(False):
        message = f"the first checkpoint comes at the last step, {steps}"
    else:
        message = f"the first checkpoint is due at step {interval}, but the run ends at step {steps}"
    is_short = steps.value <= TRIAL_STEPS and run.checkpoint.at_end.get(False)
    is_trial = is_short or steps.value <= SMOKE_STEPS or (interval.origin == "default" and steps.value < TRIAL_STEPS)
    yield Finding(
        message,
        at=[interval, steps],
        help=interval.set_to(_usual_interval(steps.value)),
        severity="note" if is_trial else None,
    )


@rule("warning")
def no_checkpoints(run: Run) -> Findings:
    """The run saves no checkpoint, so its work is lost when it stops.

    It is only a note where saving was switched off on purpose, as with the Trainer's `save_strategy: "no"`, and for a
    run of under 100 steps.

    Example, bad (-) and good (+):

    ```diff 150m.toml
      name_model = "150M"
      type_model = "llama2"
    + [ckpt]
    + path = "/data/ckpt"
    + interval = 500
    ```

        preflight check 150m.toml --target none

    Sources:
    - Prime, `train.py`: it saves only when `ckpt.interval` is set.
    """
    checkpoint, steps = run.checkpoint, run.schedule.steps
    if checkpoint.enabled.value:
        return
    if checkpoint.enabled.origin != "default":
        is_strategy = "strategy" in checkpoint.enabled.spelling
        message = "no checkpoint is saved during the run, so it cannot be resumed"
        advice = checkpoint.enabled.set_to("steps" if is_strategy else True)
        if not is_strategy and checkpoint.interval.key and checkpoint.interval.span == checkpoint.enabled.span:
            advice = checkpoint.interval.set_to(_usual_interval(steps.get(10_000)))  # a null interval
        yield Finding(message, at=[checkpoint.enabled], help=advice, severity="note")
        return
    folder = "" if checkpoint.dir.known else f", and {checkpoint.dir.spelling} to a folder on lasting storage"
    yield Finding(
        "the run never saves a checkpoint",
        at=[checkpoint.enabled, steps],
        help=checkpoint.interval.set_to(_usual_interval(steps.get(10_000))) + folder,
        severity="note" if steps.get(TRIAL_STEPS) < TRIAL_STEPS else None,
    )


@rule("warning")
def checkpoint_storage_ephemeral(run: Run, machine: Machine) -> Findings:
    """Checkpoints on a container's own file system, or in RAM, vanish just when they are needed.

    Rented machines recreate the container when they restart. The rule is silent when the config also uploads its
    checkpoints. It cannot tell a lasting disk from a cloud instance's scratch disk, since both look the same.

    Example, bad (-) and good (+):

    ```diff train.toml
      lr = 3e-4
      max_steps = 20000
    - save_dir = "checkpoints"
    + save_dir = "/data/checkpoints"
    ```

    ```diff pod.toml
      workdir = "/workspace"
      mounts = [{ path = "/", type = "overlay" }, { path = "/data", type = "ext4" }]
    ```

        preflight check train.toml --target pod.toml

    Sources:
    - https://github.com/PrimeIntellect-ai/prime-diloco/issues/174
    - proc(5), on `/proc/self/mountinfo`.
    """
    checkpoint = run.checkpoint
    saves_nothing = not checkpoint.enabled.get(True) and not checkpoint.at_end.get(False)
    if saves_nothing or checkpoint.uploaded.get(False) or "://" in checkpoint.dir.value:
        return
    mounts = machine.mounts.value
    mount = machine.mount_of(checkpoint.location.value)
    if mount is None or mount.type is None:
        raise UnknownFactError(machine.mounts.name)
    if mount.type in SHORT_LIVED:
        lasting = [other for other in mounts if other.type and other.type not in SHORT_LIVED]
        roomiest = max(lasting, key=lambda other: other.free or 0, default=None)
        where = f"lasting storage, such as {roomiest.path}" if roomiest else "a volume that outlives the container"
        yield Finding(
            f"checkpoints go to {checkpoint.location}, and {mount.path} ({mount.type}) is {SHORT_LIVED[mount.type]}",
            at=[checkpoint.dir, mount.span],
            help=f"set {checkpoint.dir.spelling} to a folder on {where}",
        )


@rule("note")
def one_checkpoint_kept(run: Run) -> Findings:
    """With one checkpoint kept, there is none to fall back on when it is damaged or was saved after the loss diverged.

    The rule speaks only of runs of 10,000 steps or more.

    Example, bad (-) and good (+):

    ```diff train.toml
      lr = 3e-4
      max_steps = 20000
      save_every = 1000
    - keep_last = 1
    + keep_last = 3
    ```

        preflight check train.toml --target none

    Sources:
    - torchtitan, `components/checkpoint.py`, which refuses to keep fewer than two.
    """
    keep, steps = run.checkpoint.keep, run.schedule.steps
    is_alone = keep.origin == "written" and keep.value == 1 and not run.checkpoint.uploaded.get(False)
    if is_alone and steps.get(0) >= LONG_STEPS and run.checkpoint.enabled.get(True) and run.dialect != "torchtitan":
        yield Finding(f"one checkpoint is kept of a run of {steps} steps", at=[keep, steps], help=keep.set_to(2))


@rule("warning")
def checkpoints_too_frequent(run: Run) -> Findings:
    """A checkpoint takes far longer to write than a step takes, so a long run that saves at every step mostly waits.

    Such an interval is often left from a trial, or was meant in epochs. The rule speaks of an interval under 5 steps in
    a run of 10,000 steps or more.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      max_steps: 20000
    - save_steps: 1
    + save_steps: 1000
    ```

        preflight check train.yaml --target none

    Sources:
    - transformers, `training_args.py`: a `save_steps` below 1 is a share of the run, and 1 is every step.
    """
    interval, steps = run.checkpoint.interval, run.schedule.steps
    is_in_steps = run.dialect != "generic" or "step" in interval.spelling  # a bare interval often counts epochs
    if not is_in_steps or (interval.get(None) or FEWEST_STEPS) >= FEWEST_STEPS or not run.checkpoint.enabled.get(True):
        return
    if steps.get(0) >= LONG_STEPS:
        yield Finding(
            f"a checkpoint is written every {plural(interval.value or 1, 'step')}, in a run of {steps}",
            at=[interval, steps],
            help=interval.set_to(_usual_interval(steps.value)),
        )
