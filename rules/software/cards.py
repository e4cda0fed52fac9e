"""Precisions and kernels that an older GPU lacks."""

from typing import Any

from preflight import Fact, Finding, Findings, Fix, Machine, Run, SetValue, rule
from preflight.core.run import ON_THE_TRAINER
from preflight_rules.attention import backend_switch
from preflight_rules.software import card_below, cuda_cards, described, dotted, is_before
from preflight_rules.software.features import FLASH, FLASH_2, HUB_FLASH, TF32, Use, uses

AMPERE = (8, 0)


def way_round(use: Use, run: Run) -> tuple[str, Fix | None]:
    """How to do without a feature. Another kernel rounds differently, so no such edit is safe."""
    fact = use.fact
    is_switch = fact.span is not None and fact.span.text.lower().strip("\"'") in ("true", "1", "yes", fact.key)
    if use.feature in (*FLASH, HUB_FLASH) and not is_switch and (edit := backend_switch(run, "sdpa")):
        return edit.fact.set_to(edit.value), Fix(edit, safe=False)
    if is_switch:
        return fact.set_to(False), Fix(SetValue(fact, False), safe=False)
    return f"change {fact.spelling}" if fact.key and fact.span else f"train without {use.feature.title}", None


def half_precision(run: Run) -> Fact[Any] | None:
    """The fact that asks for 16 bits, where that is more than a guess."""
    facts = (run.precision.compute, run.precision.weights)
    return next((fact for fact in facts if fact.firm and fact.value != "fp32"), None)


@rule("error")
def gpu_too_old_for_option(run: Run, machine: Machine) -> Findings:
    """This option needs a newer GPU, which is mostly found out only at the first forward pass.

    | option                                            | least compute capability |
    |---------------------------------------------------|--------------------------|
    | torch.compile, Liger, Unsloth, FlexAttention      | 7.0 (V100)               |
    | FlashAttention 2 and 3, the Trainer's `tf32`      | 8.0 (A100, RTX 30)       |
    | fp8                                               | 8.9 (L4, RTX 40, H100)   |
    | FlashAttention 4                                  | 9.0 (H100)               |

    It is a warning where the trainer may fall back by itself, as accelerate does from fp8 to fp16.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 1
      fp16: true
    - attn_implementation: flash_attention_2
    + attn_implementation: sdpa
    ```

        preflight check sft.yaml --target 'V100 32GB'

    Sources:
    - FlashAttention, `README.md`; transformers, `modeling_flash_attention_utils.py` and `training_args.py`.
    - torchtitan, `components/quantization/float8.py`; accelerate, `state.py`.
    - https://github.com/karpathy/nanoGPT/issues/157
    """
    for use in uses(run):
        feature, least = use.feature, use.feature.capability
        if feature is FLASH_2 and is_before(machine, "flash-attn", 2):
            least = (7, 5)
        if least is None or (feature in FLASH and _falls_back(run, machine)):
            continue
        if card := card_below(least, run, machine):
            cause = f"needs compute capability {dotted(least)}, and {described(card)}"
        elif feature is TF32 and (card := next((c for c in cuda_cards(run, machine) if c.vendor == "amd"), None)):
            cause = f"needs an NVIDIA GPU, not the {card.name}"
        else:
            continue
        advice, fix = way_round(use, run)
        is_certain = use.certain and not (feature in FLASH and _may_fall_back(run, machine))
        yield Finding(
            f"{feature.title} {cause}",
            at=[use.fact, card.span],
            help=f"{advice}, or use a newer GPU",
            fix=fix,
            severity=None if is_certain else "warning",
        )


def _may_fall_back(run: Run, machine: Machine) -> bool:
    """LLaMA-Factory takes another backend where flash-attn is not installed."""
    return run.dialect == "llamafactory" and not machine.packages.get("flash-attn").get("")


def _falls_back(run: Run, machine: Machine) -> bool:
    return _may_fall_back(run, machine) and machine.packages.get("flash-attn").known


@rule("error")
def bf16_not_native(run: Run, machine: Machine) -> Findings:
    """GPUs before Ampere have no bfloat16, so the run is refused, or emulates it without the tensor cores.

    It is refused by transformers up to 4.34 and by autocast before torch 2.3, and is then an error. Later releases
    count emulation as support: the run starts, is slower than in fp16, and may meet a kernel that lacks bf16.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: openai-community/gpt2
      per_device_train_batch_size: 1
    - bf16: true
    + fp16: true
    ```

        preflight check sft.yaml --target T4 --set packages.transformers=4.34.1

    Sources:
    - transformers 4.34, `training_args.py`; PyTorch, `torch/cuda/__init__.py`: `is_bf16_supported`.
    - https://github.com/lm-sys/FastChat/issues/399
    """
    asked = half_precision(run)
    if asked is None or asked.value != "bf16" or (card := card_below(AMPERE, run, machine)) is None:
        return
    by_trainer = run.dialect in ON_THE_TRAINER and is_before(machine, "transformers", 4, 35)
    by_trainer = by_trainer and run.config.trainer.get(True)
    is_refused = asked is run.precision.compute and (by_trainer or is_before(machine, "torch", 2, 3))
    refuser = machine.packages.get("transformers" if by_trainer else "torch")
    other = "fp32" if run.dialect in ("torchtune", "torchtitan") else "fp16 mixed precision"
    yield Finding(
        f"bf16 needs compute capability 8.0, and {described(card)}",
        at=[asked, card.span, refuser if is_refused else None],
        help=f"use {other} in place of {asked.spelling if asked.key else 'bf16'}, or a newer GPU",
        severity=None if is_refused else "warning",
    )
