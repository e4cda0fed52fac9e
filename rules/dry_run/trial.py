"""How a dry run went. A stand-in is not the user's model, and guards may upset a command, so none is an error."""

from preflight import Fact, Finding, Findings, Run, Trial, rule
from preflight.core.trial import ENOUGH_STEPS
from preflight.core.units import plural
from preflight_rules.attention import DEPRIORITIZED
from preflight_rules.dry_run.causes import cause_of
from preflight_rules.memory import remedy_advice

# Less than this is noise on a busy machine.
NOTICEABLE_SECONDS = 0.5


@rule("warning")
def dry_run_crashed(trial: Trial) -> Findings:
    """The command, or a plain transformer in its place, could not train with this Python, device and environment.

    Example, bad (-) and good (+):

    ```diff tiny.toml
      model = { n_layers = 1, d_model = 32, n_heads = 2, vocab_size = 64 }
      train = { device = "cpu", batch_size = 2, seq_len = 16, lr = 1e-3 }
    ```

    ```diff job.env
    - TORCH_LOGS=everything
    ```

        preflight dry-run tiny.toml --env-file job.env

    Sources:
    - docs/dry-run.md says what the stand-in shares with the real run.
    """
    if trial.outcome == "crashed" and trial.subject == "command":
        when = f"after {plural(trial.steps, 'step')}" if trial.steps else "before its first step"
        yield Finding(
            f"the command crashed {when}: {trial.detail}",
            help=cause_of(trial) or "see the end of its output, in the dry run's report",
        )
    elif trial.outcome == "crashed":
        yield Finding(
            f"the stand-in crashed on {trial.device} after {plural(trial.steps, 'step')}: {trial.detail}",
            help="look at the job's torch build and variables; --python names another interpreter",
        )


@rule("warning")
def dry_run_out_of_memory(trial: Trial, run: Run) -> Findings:
    """The command, or a transformer of its shape at the largest batch, did not fit in the memory that can be spared.

    The stand-in is capped below what is free, and is not started at all when its lower bound is beyond that.

    Example, bad (-) and good (+):

    ```diff tiny.toml
      model = { n_layers = 1, d_model = 32, n_heads = 2, vocab_size = 50000 }
    - train = { device = "cpu", batch_size = 64, seq_len = 512, lr = 1e-3 }
    + train = { device = "cpu", batch_size = 1, seq_len = 128, lr = 1e-3 }
    ```

        preflight dry-run tiny.toml --max-memory 1GiB

    Sources:
    - docs/dry-run.md lists the guards.
    """
    if trial.outcome in ("refused", "out-of-memory"):
        what = "was not started" if trial.outcome == "refused" else "ran out of memory"
        yield Finding(
            f"the {trial.subject} {what}{_where(trial)}: {trial.detail[:240]}",
            at=[*run.batch.forward_pass, run.model.params],
            help=remedy_advice(run.estimate.value) if run.estimate.known else "lower the batch size or the length",
        )


@rule("warning")
def dry_run_not_finite(trial: Trial, run: Run) -> Findings:
    """The first steps gave NaN or infinity, which points at the precision, the kernel, the rate or the data.

    A common cause is AdamW on fp16 weights: its epsilon of 1e-8 rounds to zero. The steps that a GradScaler skips while
    it finds its scale are normal; 20 in a row are not.

    Example, bad (-) and good (+):

    ```diff tiny.toml
      model = { n_layers = 1, d_model = 32, n_heads = 2, vocab_size = 64 }
    - train = { device = "cpu", batch_size = 2, seq_len = 16, lr = 1e-3, precision = "16-true" }
    + train = { device = "cpu", batch_size = 2, seq_len = 16, lr = 1e-3, precision = "bf16-mixed" }
    ```

        preflight dry-run tiny.toml

    Sources:
    - PyTorch, `torch/optim/adam.py`: the state has the weights' type.
    """
    if not trial.not_finite:
        return
    weights, compute = run.precision.weights, run.precision.compute
    at: Fact[object]
    if weights.get("") == "fp16" and not run.precision.master.get(False):
        at, advice = weights, "keep the weights in fp32 or bf16, and use fp16 only for mixed precision"
    elif trial.attention_kernel == "cudnn":
        at, advice = run.attention.backend, f"set {DEPRIORITIZED}=1 in the job's environment, and try again"
    elif trial.subject == "command":
        at, advice = compute, "look for NaN in the batch, or a batch whose labels are all ignored; then try fp32"
    else:
        at, advice = (
            run.optim.lr,
            f"lower {run.optim.lr.spelling}, or try fp32 to see whether the precision is the cause",
        )
    yield Finding(f"the {trial.subject} had NaN or infinity in {trial.not_finite}", at=[at, compute], help=advice)


@rule("warning")
def dry_run_shape_churn(trial: Trial, run: Run) -> Findings:
    """Each new batch shape costs more than a whole step, and this run will meet hundreds of shapes.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
      step_seconds = 0.24
    - new_shape_seconds = 3.5
    - attention_kernel = "cudnn"
    + new_shape_seconds = 0.01
    + attention_kernel = "flash"
    ```

    Sources:
    - A research cluster's incident log, November 2026: steps of 3.3 s instead of 0.24 s on an H100.
    """
    cost, step = trial.new_shape_seconds, trial.step_seconds
    if cost is None or step is None:
        return
    if trial.includes_new_shapes:
        step = max(0, step - cost)
    if cost > max(NOTICEABLE_SECONDS, step):
        kernel = f", with {trial.attention_kernel} attention" if trial.attention_kernel else ""
        few_shapes = "pad batches to a few fixed shapes"
        yield Finding(
            f"a new shape costs {cost:.1f} s where a step takes {step:.2f} s{kernel}",
            at=[run.data.varying, run.attention.backend],
            help=f"set {DEPRIORITIZED}=1, or {few_shapes}" if trial.attention_kernel == "cudnn" else few_shapes,
        )


@rule("warning")
def dry_run_no_step(trial: Trial) -> Findings:
    """The dry run was over before it had shown that this run can train here.

    Optimizer state exists only from the second step, so fewer say nothing about the peak. When time runs out after
    that, it is only a note. A command may also end by itself, or be stopped by a guard. Only the steps of a
    `torch.optim.Optimizer` are seen.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
    - outcome = "timed-out"
    - steps = 0
    + outcome = "completed"
    + steps = 3
    ```

    Sources:
    - docs/dry-run.md lists the limits.
    """
    advice = {
        "timed-out": "allow more with --timeout" + (", and see why it is not on a GPU" * (trial.device == "cpu")),
        "stopped": "give it an output folder of its own, or try a stand-in with --stand-in",
        "ended": "see the end of its output: it may have had no data, or resumed a run that is finished",
    }
    if trial.outcome in advice and not trial.passed:
        yield Finding(
            f"the {trial.subject} made {plural(trial.steps, 'step')}{_where(trial)}: {trial.detail}",
            help=advice[trial.outcome],
            severity="note" if trial.steps >= ENOUGH_STEPS else None,
        )


def _where(trial: Trial) -> str:
    return "" if trial.device == "unknown" else f" on {trial.device}"
