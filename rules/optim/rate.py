"""The peak learning rate."""

import math

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.lazy import regex
from preflight.core.units import show, show_count
from preflight_rules.trainer_keys import glance, is_stated

LARGE_MODEL = 3e8
# Adafactor, Muon and SGD have other scales of rate.
ADAM_LIKE = ("adamw", "adamw-8bit", "lion")
SMALLEST_BATCH, LARGEST_BATCH = 8192, 4 * 2**20
_OWN_SCALE = regex(
    r"(use_)?mup=.*|use_(hra|b?oft|vera|ia3)=true|(num_virtual_tokens|pre_seq_len)=.*|peft_type=(?!(q|ada)?lora).*"
    r"|(name|type|\w*schedule\w*|decay_method)=noam.*"
)
_LEAST_BYTES_A_PARAMETER = 8  # a weight, its gradient and Adam's two moments, all in 16 bits


def scratch_lr_limit(params: float, step_tokens: float) -> float:
    """Linear in the batch below 65,536 tokens and a square root above, with the cube root of the size."""
    if params < LARGE_MODEL:
        return 1e-2
    batch = min(max(step_tokens, SMALLEST_BATCH), LARGEST_BATCH) / 65_536
    return min(1e-2, 8e-4 * math.pow(params / 1e9, -1 / 3) * (batch if batch < 1 else math.sqrt(batch)))


def _has_own_scale(run: Run) -> bool:
    """Whether the rate is a factor of a formula, or that of an adapter which takes far higher ones than LoRA."""
    return any(
        _OWN_SCALE.fullmatch(f"{path[-1]}={'' if isinstance(node.value, dict | list) else node.value}".lower())
        for path, node in run.configs.get(run.dialect, ())
        if node.value
    )


def _is_absurd(run: Run) -> bool:
    """Such a rate is left to `implausible_lr`."""
    lr, name = run.optim.lr, run.optim.name
    return is_stated(lr) and (lr.value > 100 or (lr.value >= 0.1 and name.firm and name.value in ADAM_LIKE))


def _one_digit(rate: float) -> float:
    return float(f"{rate:.0e}")


def _step_tokens(run: Run, machine: Machine) -> Fact[int]:
    """A target too small to hold the model is not what the config is for, so its GPUs say nothing about the batch."""
    if run.parallel.gpus.span is None and not is_stated(run.batch.total) and (cards := machine.gpus.get(())):
        room = (cards[0].memory or math.inf) * run.parallel.gpus.get(len(cards))
        if run.model.params.value * _LEAST_BYTES_A_PARAMETER > room:
            return Fact.unknown("parallel.gpus")
    return run.batch.step_tokens


@rule("warning")
def large_model_lr(run: Run, machine: Machine) -> Findings:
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
    if not run.model.transformer.get(True) or run.model.pretrained.value or run.optim.name.value not in ADAM_LIKE:
        return
    lr, params, tokens = run.optim.lr, run.model.params.value, _step_tokens(run, machine)
    if lr.value <= scratch_lr_limit(params, SMALLEST_BATCH) or _is_absurd(run) or _has_own_scale(run):
        return
    # Above the limit of the largest batch, the batch does not matter.
    too_high_anyway = lr.value > scratch_lr_limit(params, LARGEST_BATCH)
    limit = scratch_lr_limit(params, tokens.get(LARGEST_BATCH) if too_high_anyway else tokens.value)
    if lr.value > limit:
        batch = f"{show_count(tokens.value)} tokens a step" if tokens.known else "any batch size"
        excess = f"{lr.value / limit:.1f} times" if lr.value >= 1.1 * limit else "just above"
        yield Finding(
            f"a learning rate of {lr} is {excess} the limit ({show(limit)}) "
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
    one, 4e-4 for an encoder such as BERT, and 3e-3 for LoRA. Most shipped recipes use 5e-6 to 2e-5 in full, and 1e-4
    to 3e-4 with LoRA.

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
    if not run.model.transformer.get(True):
        return
    if not run.model.pretrained.value or lr.value <= 3e-4 or run.optim.name.value not in ADAM_LIKE:
        return
    if _is_absurd(run) or _has_own_scale(run):
        return
    if run.model.frozen.value:  # a head, a prompt or a few layers take rates of their own
        return
    if run.lora.rank.value:
        limit, usual, what = 3e-3, 2e-4, "LoRA"
    elif run.model.kind.get("") == "encoder":
        limit, usual, what = 4e-4, 2e-5, "a full fine-tune"
    else:
        params = run.model.params.get(0) if lr.value > 1e-3 else run.model.params.value
        limit, usual, what = 3e-4 if params >= 1e9 else 1e-3, 2e-5, "a full fine-tune"
    if lr.value > limit:
        message = f"a learning rate of {lr} is above {show(limit)}, the most that suits {what} of this model"
        yield Finding(message, at=[lr, run.model.name], help=lr.set_to(usual))


@rule("warning")
def preference_lr(run: Run) -> Findings:
    """DPO, GRPO and their kin need far less learning rate than supervised tuning, or the model's text degenerates.

    The rule fires above 2e-5 for a full fine-tune, where TRL's default is 1e-6, and above 5e-4 with LoRA.

    Example, bad (-) and good (+):

    ```diff dpo.yaml
      model_name_or_path: Qwen/Qwen2.5-7B
      beta: 0.1
    - learning_rate: 1.0e-4
    + learning_rate: 5.0e-7
    ```

        preflight check dpo.yaml --target none

    Sources:
    - https://github.com/huggingface/trl/issues/1025
    - https://github.com/hiyouga/LlamaFactory/issues/1347
    """
    keys, lr = run.keys(run.dialect), run.optim.lr
    samples = keys.get("num_generations trl.num_generations", values.count).known
    if not (samples or (run.memory.reference_model.get(False) and not run.memory.teacher_params.known)):
        return
    if not is_stated(lr) or lr.value <= 2e-5 or _is_absurd(run) or run.optim.name.value not in ADAM_LIKE:
        return
    limit, usual, what = (5e-4, 5e-6, "with LoRA") if run.lora.rank.value else (2e-5, 1e-6, "in full")
    if lr.value > limit:
        message = f"a learning rate of {lr} is above {show(limit)}, the most that suits preference tuning {what}"
        yield Finding(message, at=[lr], help=lr.set_to(usual))


@rule("warning")
def implausible_lr(run: Run) -> Findings:
    """At this learning rate the model learns nothing, or diverges at once. Most often the exponent is mistyped.

    The rule fires below 1e-8, below 1e-6 for supervised LoRA, from 0.1 for Adam and its kin, and above 100 for any
    optimizer. High rates are left alone under muP, a Noam schedule, prompt tuning and adapters other than LoRA.

    Example, bad (-) and good (+):

    ```diff train.toml
      optimizer = "adamw"
      batch_size = 64
      epochs = 10
    - lr = 3e4
    + lr = 3e-4
    ```

        preflight check train.toml --target none

    Sources:
    - 562 example configs of Axolotl, torchtune, LLaMA-Factory, the Alignment Handbook and litgpt.
    """
    lr, name = run.optim.lr, run.optim.name
    if not is_stated(lr):
        return
    keys = run.keys(run.dialect)
    is_supervised = run.dialect != "generic" and not (
        glance(run.batch.paired, True) or keys.document.has("num_generations", "rl", "beta", "pref_beta")
    )
    is_lora = glance(run.lora.rank, None) is not None
    usual = 2e-4 if is_lora or not glance(run.model.pretrained, False) else 2e-5
    if lr.value < 1e-8 or (lr.value < 1e-6 and is_supervised and is_lora):
        yield Finding(f"a learning rate of {lr} is too low to move the weights", at=[lr], help=lr.set_to(usual))
    elif _is_absurd(run) and not _has_own_scale(run):
        yield Finding(f"a learning rate of {lr} is far too high", at=[lr, name], help=lr.set_to(usual))
