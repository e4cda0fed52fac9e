"""The formats of the weights and of the forward pass, against each other and the optimizer."""

from preflight import Fact, Finding, Findings, Run, rule
from preflight.core import values
from preflight.core.fix import Fix, SetValue
from preflight_rules.trainer_keys import find_trainer, glance, is_stated, switch


def _scales_loss(run: Run) -> bool:
    """Whether fp16 is switched on apart from the weights' type, which means autocast with a GradScaler."""
    compute, weights = run.precision.compute, run.precision.weights
    if not is_stated(compute) or compute.value != "fp16":
        return False
    if run.dialect == "axolotl":  # it loads the model in the type that it computes in
        return (compute.key or "").endswith("fp16")
    return run.dialect in ("hf", "generic") and is_stated(weights) and compute.span != weights.span


def _trained_type(run: Run) -> Fact[str]:
    """The type in which the optimizer updates weights; unknown where a sharded engine may keep an fp32 copy."""
    precision = run.precision
    if glance(precision.master, True):
        return Fact.unknown()
    return precision.adapters if glance(run.lora.rank, None) else precision.weights


@rule("error")
def both_precisions(run: Run) -> Findings:
    """A run computes in fp16 or in bf16. With both switched on, the Trainer, DeepSpeed and Megatron-LM stop.

    Axolotl lets bf16 win. A home-grown trainer may do so too, so there it is a warning.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
      bf16: true
    - fp16: true
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `training_args.py`; DeepSpeed, `runtime/config.py`.
    """
    # DeepSpeed's first, since its refusal does not rest on there being a Trainer.
    for framework, keys in sorted(run.configs.items(), key=lambda pair: pair[0] != "deepspeed"):
        trainer = None if framework == "deepspeed" else find_trainer(run)
        if framework == "deepspeed":
            fp16, bf16 = switch(keys, "fp16.enabled"), switch(keys, "bf16.enabled bfloat16.enabled")
        elif framework in ("hf", "llamafactory", "generic"):
            fp16, bf16 = (switch(trainer or keys, key) for key in ("fp16", "bf16"))
        else:
            continue
        if glance(fp16, False) and glance(bf16, False):
            is_refused = framework == "deepspeed" or trainer is not None or keys.document.has("train_iters")
            yield Finding(
                f"{fp16.spelling} is {fp16} and {bf16.spelling} is {bf16}",
                at=[fp16, bf16],
                help=f"keep {bf16.spelling} alone on an A100 or later, and {fp16.spelling} alone on older GPUs",
                severity=None if is_refused else "warning",
            )


@rule("error")
def half_weights_with_scaler(run: Run) -> Findings:
    """fp16 mixed precision scales the loss, and PyTorch's scaler refuses to unscale gradients that are not fp32.

    The first optimizer step raises "Attempting to unscale FP16 gradients", or for bf16 weights "not implemented for
    'BFloat16'". LoRA, DeepSpeed and FSDP keep what trains in fp32, so they are exempt. It is a warning where a launcher
    that was not read may bring one of those, where a project's script may add LoRA itself, or where
    whole modules train beside LoRA.

    Example, bad (-) and good (+):

    ```diff train.sh
      python run_clm.py --model_name_or_path gpt2 --do_train --learning_rate 5e-5 --fp16 \\
    -   --torch_dtype float16
    +   --torch_dtype float32
    ```

        preflight check train.sh --target none

    Sources:
    - https://github.com/huggingface/transformers/issues/23165
    """
    compute, weights = run.precision.compute, run.precision.weights
    if not _scales_loss(run) or glance(weights, "fp32") == "fp32" or glance(run.precision.master, True):
        return
    whole = run.keys(run.dialect).get("lora_modules_to_save modules_to_save", values.names)
    has_lora = glance(run.lora.rank, None) is not None
    if has_lora and not (run.dialect == "hf" and whole.known):
        return
    if glance(run.parallel.sharding, "none") != "none" or glance(run.model.quantized_bits, None):
        return
    may_add_lora = not run.lora.rank.firm
    is_certain = run.dialect == "hf" and run.parallel.sharding.known and not (has_lora or may_add_lora)
    has_key = is_stated(weights)
    yield Finding(
        f"the weights that train are {weights}, but {compute.spelling} needs them in fp32",
        at=[weights, compute, whole],
        help=f"{weights.set_to('float32') if has_key else 'train an adapter'}, or compute in bf16 on an A100 or later",
        fix=Fix(SetValue(weights, "float32"), safe=False) if has_key else None,
        severity=None if is_certain else "warning",
    )


@rule("warning")
def pure_fp16_adam(run: Run) -> Findings:
    """In fp16, Adam's epsilon and small squared gradients round to zero, so the first update gives NaN.

    Example, bad (-) and good (+):

    ```diff lora.yaml
      checkpoint_dir: checkpoints/EleutherAI/pythia-1.4b
      lora_r: 8
    - precision: 16-true
    + precision: 16-mixed
      train:
        global_batch_size: 16
    ```

        preflight check lora.yaml --target none

    Sources:
    - https://github.com/Lightning-AI/litgpt/issues/291
    """
    weights, optim = _trained_type(run), run.optim
    if (
        weights.get("") != "fp16"
        or _scales_loss(run)
        or (glance(run.parallel.sharding, "none") != "none" and find_trainer(run))
    ):
        return
    if run.dialect == "generic" and (weights.key or "").endswith("model_dtype"):  # OpenNMT's switch for autocast
        return
    # A quantised base brings bitsandbytes' optimizer, whose state is not fp16.
    if optim.name.value == "adamw" and optim.eps.get(0) < 1e-4 and not optim.paged.get(False):
        mixed = "16-mixed" if weights.span and "16-true" in weights.span.text else None
        yield Finding(
            "Adam updates weights that are stored in fp16, with no fp32 copy",
            at=[weights, optim.name, optim.eps],
            help=f"{weights.set_to(mixed) if mixed else 'keep the weights in fp32 under mixed precision'}, or use bf16",
            fix=Fix(SetValue(weights, mixed), safe=False) if mixed and is_stated(weights) else None,
        )


@rule("warning")
def bf16_updates_vanish(run: Run) -> Findings:
    """bf16 has 8 bits of precision, so without an fp32 copy an update this small rounds away for most weights.

    A step of Adam is about the size of the rate, and moves only weights below some 500 times that. The rule fires below
    a rate of 1e-6, where that leaves all weights above 0.0005 as they were.

    Example, bad (-) and good (+):

    ```diff train.sh
      python train.py --model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 5e-7 --bf16 \\
    -   --torch_dtype bfloat16
    +   --torch_dtype float32
    ```

        preflight check train.sh --target none

    Sources:
    - trl, `trainer/sft_trainer.py`, which keeps DoRA's magnitudes in fp32 for this reason.
    """
    weights, lr = _trained_type(run), run.optim.lr
    if not (weights.firm and weights.value == "bf16" and is_stated(lr) and 0 < lr.value < 1e-6):
        return
    if run.parallel.sharding.value == "none" and run.optim.name.value == "adamw":
        yield Finding(
            f"at a rate of {lr}, most updates to bf16 weights round to nothing",
            at=[weights, lr],
            help="keep the weights in fp32 under mixed precision, or use DeepSpeed, which keeps an fp32 copy",
        )


@rule("error")
def flash_attention_in_fp32(run: Run) -> Findings:
    """FlashAttention takes only fp16 and bf16, so in fp32 the first forward pass raises.

    Example, bad (-) and good (+):

    ```diff train.sh
      python run_clm.py --model_name_or_path Qwen/Qwen2.5-0.5B --do_train \\
        --attn_implementation flash_attention_2 --torch_dtype float32 \\
    -   --bf16 false
    +   --bf16 true
    ```

        preflight check train.sh --target none

    Sources:
    - https://github.com/Dao-AILab/flash-attention, on the data types that it supports.
    """
    backend, compute = run.attention.backend, run.precision.compute
    if not is_stated(backend) or backend.value != "flash" or glance(compute, "") != "fp32":
        return
    if run.dialect == "llamafactory" or (run.dialect == "hf" and not is_stated(run.precision.weights)):
        return  # the model is loaded in its checkpoint's type
    is_certain = run.dialect != "generic" and run.job.launcher.get("accelerate") != "accelerate"
    yield Finding(
        f"{backend.spelling} asks for FlashAttention, but the run computes in {compute}",
        at=[compute, backend],
        help="compute in bf16 or fp16, or use SDPA",
        severity=None if is_certain and "deepspeed" not in run.configs else "warning",
    )
