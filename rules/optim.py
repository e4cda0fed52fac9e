"""Learning rate and warm-up."""

import math

from preflight import Finding, Findings, Run, rule
from preflight.core.units import show, show_count

LARGE_MODEL = 3e8
# Adafactor, Muon and SGD have other scales of rate.
ADAM_LIKE = ("adamw", "adamw-8bit", "lion")
SMALLEST_BATCH, LARGEST_BATCH = 8192, 4 * 2**20


def scratch_lr_limit(params: float, step_tokens: float) -> float:
    """Linear in the batch below 65,536 tokens and a square root above, with the cube root of the size."""
    if params < LARGE_MODEL:
        return 1e-2
    batch = min(max(step_tokens, SMALLEST_BATCH), LARGEST_BATCH) / 65_536
    return min(1e-2, 8e-4 * math.pow(params / 1e9, -1 / 3) * (batch if batch < 1 else math.sqrt(batch)))


def _one_digit(rate: float) -> float:
    return float(f"{rate:.0e}")


@rule("warning")
def large_model_lr(run: Run) -> Findings:
    """Trained from scratch, a model tolerates less learning rate the larger it is and the smaller its batch.

    The limit, for Adam and its kin, with N parameters and T tokens in a step over all devices:

        b     = clamp(T, 8192, 4194304) / 65536
        limit = min(1e-2, 8e-4 * (N / 1e9)^(-1/3) * (b if b < 1 else sqrt(b)))     for N >= 3e8
        limit = 1e-2                                                               for N <  3e8

    It passes 56 published recipes, GPT-3, Pythia, Llama, OLMo and SmolLM among them, and flags the 181 diverged runs of
    the Step Law grid. Its constants were chosen with those in view, and its small-batch end rests on one incident,
    which also failed at half the limit. So a rate below it is no promise.

    Example, bad (-) and good (+):

    ```diff train.toml
      n_layers = 34
      d_model = 1536
      n_heads = 24
      max_len = 512
      max_tokens = 8192
    - lr = 2e-4
    + lr = 3e-5
    ```

        preflight check train.toml --target 1xH100

    Sources:
    - Wortsman et al., "Small-scale proxies for large-scale Transformer training instabilities", arXiv 2309.14322.
    - https://github.com/step-law/steplaw
    - A research cluster's incident log, November 2026: 1.07B without QK-norm diverged at 2e-4, 8e-5 and 5e-5.
    """
    if run.model.pretrained.value or run.optim.name.value not in ADAM_LIKE:
        return
    lr, params, tokens = run.optim.lr, run.model.params.value, run.batch.step_tokens
    if lr.value <= scratch_lr_limit(params, SMALLEST_BATCH):
        return
    # Above the limit of the largest batch, the batch does not matter.
    too_high_anyway = lr.value > scratch_lr_limit(params, LARGEST_BATCH)
    limit = scratch_lr_limit(params, tokens.get(LARGEST_BATCH) if too_high_anyway else tokens.value)
    if lr.value > limit:
        batch = f"{show_count(tokens.value)} tokens a step" if tokens.known else "any batch size"
        yield Finding(
            f"a learning rate of {lr} is {lr.value / limit:.1f} times the limit ({show(limit)}) "
            f"for {show_count(params)} parameters at {batch}",
            at=[lr, tokens],
            help=lr.set_to(_one_digit(limit / 3))
            + ("" if too_high_anyway else ", or put more tokens in a step")
            + ("" if run.model.qk_norm.get(False) else "; QK-norm and a longer warm-up also help"),
        )


@rule("warning")
def finetune_lr(run: Run) -> Findings:
    """At this learning rate, fine-tuning wrecks what the model has learnt, or diverges.

    The limits, for Adam and its kin: 3e-4 for a full fine-tune of a billion parameters or more, 1e-3 for a smaller
    one, and 3e-3 for LoRA. Most shipped recipes use 5e-6 to 2e-5 in full, and 1e-4 to 3e-4 with LoRA.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: meta-llama/Llama-3.1-8B
    - learning_rate: 1.0e-3
    + learning_rate: 2.0e-5
    ```

        preflight check sft.yaml --target none

    Sources:
    - 562 example configs of Axolotl, torchtune, LLaMA-Factory, the Alignment Handbook and litgpt.
    """
    lr = run.optim.lr
    if not run.model.pretrained.value or lr.value <= 3e-4 or run.optim.name.value not in ADAM_LIKE:
        return
    if run.model.frozen.value:  # a head, a prompt or a few layers take rates of their own
        return
    if run.lora.rank.value:
        limit, usual, what = 3e-3, 2e-4, "LoRA"
    else:
        params = run.model.params.get(0) if lr.value > 1e-3 else run.model.params.value
        limit, usual, what = 3e-4 if params >= 1e9 else 1e-3, 2e-5, "a full fine-tune"
    if lr.value > limit:
        message = f"a learning rate of {lr} is above {show(limit)}, the most that suits {what} of this model"
        yield Finding(message, at=[lr, run.model.name], help=lr.set_to(usual))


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
    if run.checkpoint.resume.get(False) or warmup.get(0) >= 50:
        return
    if run.model.pretrained.value:
        in_full = warmup.get(1) == 0 and run.optim.lr.value >= 1e-4 and not run.lora.rank.value
        if in_full and run.model.params.value >= 1e9:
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
    if ratio.known and warmup.origin != "written":
        if ratio.value == 1:
            yield Finding("the warm-up is the whole run", at=[ratio], help=ratio.set_to(0.05))
    elif warmup.value and warmup.value >= steps.value:
        message = f"the warm-up is {warmup} steps, and the run only {steps}"
        yield Finding(message, at=[warmup, steps], help=warmup.set_to(steps.value // 20))
