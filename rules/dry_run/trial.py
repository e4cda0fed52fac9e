"""What a dry run measured. A stand-in is not the user's model, so none of these is an error."""

from preflight import Fact, Finding, Findings, Run, Trial, rule
from preflight.core.units import plural
from preflight_rules.attention import DEPRIORITIZED
from preflight_rules.memory import remedy_advice

# Less than this is noise on a busy machine.
NOTICEABLE_SECONDS = 0.5


@rule("warning")
def dry_run_crashed(trial: Trial) -> Findings:
    """A plain transformer could not train with this Python, device and environment, so the real job is unlikely to.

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
    if trial.outcome == "crashed":
        yield Finding(
            f"the stand-in crashed on {trial.device} after {plural(trial.steps, 'step')}: {trial.detail}",
            help="look at the job's torch build and variables; --python names another interpreter",
        )


@rule("warning")
def dry_run_out_of_memory(trial: Trial, run: Run) -> Findings:
    """A transformer of this shape, at the largest batch, did not fit in the memory that can be spared here.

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
            f"the stand-in {what} on {trial.device}: {trial.detail[:240]}",
            at=[*run.batch.forward_pass, run.model.params],
            help=remedy_advice(run.estimate.value),
        )


@rule("warning")
def dry_run_not_finite(trial: Trial, run: Run) -> Findings:
    """A freshly initialised transformer gave NaN or infinity at once, which points at the precision, kernel or rate.

    A common cause is AdamW on fp16 weights: its epsilon of 1e-8 rounds to zero.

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
    else:
        at, advice = (
            run.optim.lr,
            f"lower {run.optim.lr.spelling}, or try fp32 to see whether the precision is the cause",
        )
    yield Finding(f"the stand-in had NaN or infinity in {trial.not_finite}", at=[at, compute], help=advice)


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
    if cost is not None and step is not None and cost > max(NOTICEABLE_SECONDS, step):
        few_shapes = "pad batches to a few fixed shapes"
        yield Finding(
            f"a new shape costs {cost:.1f} s where a step takes {step:.2f} s, with {trial.attention_kernel} attention",
            at=[run.data.varying, run.attention.backend],
            help=f"set {DEPRIORITIZED}=1, or {few_shapes}" if trial.attention_kernel == "cudnn" else few_shapes,
        )


@rule("warning")
def dry_run_no_step(trial: Trial) -> Findings:
    """The dry run ran out of time before it had shown that this run can train here.

    Optimizer state exists only from the second step, so fewer say nothing about the peak. When time runs out after
    that, it is only a note.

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
    if trial.outcome == "timed-out":
        yield Finding(
            f"the stand-in made {plural(trial.steps, 'step')} on {trial.device}: {trial.detail}",
            help="allow more with --timeout" + (", and see why it is not on a GPU" if trial.device == "cpu" else ""),
            severity="note" if trial.steps >= 2 else None,
        )
