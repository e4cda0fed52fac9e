"""Hugging Face TrainingArguments and TRL. Read in transformers 4.57 to 5.27 and trl 1.0 to 1.20.

Such a file belongs to a script, which adds keys and may change defaults. So a default that differs between the
Trainer and TRL, or between their releases, is only assumed.
"""

import re
from dataclasses import replace

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, assume, derive, restate
from preflight.dialects.dialect import Dialect
from preflight.dialects.reader import (
    FROZEN_WORDS,
    LORA_WORDS,
    QUANTIZATION_WORDS,
    SHRINKING_BATCH_WORDS,
    Key,
    Reader,
)
from preflight.dialects.unsupported import framework_of


def _backend(raw: object) -> str:
    try:
        return values.attention_backend(raw)
    except ValueError:
        if re.fullmatch(r"[\w|]+|[\w.-]+/\S+", str(raw), re.ASCII):  # a registered name, or a kernel on the Hub
            return "other"
        raise ValueError("expected eager, sdpa, flash_attention_2 or another kernel's name") from None


def _number_or_off(raw: object) -> float:
    return 0.0 if str(raw).startswith("-") else values.number(raw)


def _steps_or_off(raw: object) -> int:
    return 0 if str(raw).startswith("-") else values.whole(raw)


KEYS = (
    Key("model.name", "model_name_or_path model_id model_name"),
    Key("model.resize_embeddings", "resize_token_embeddings resize_embeddings resize_vocab"),
    Key("batch.micro", "per_device_train_batch_size per_gpu_train_batch_size"),
    Key("batch.accumulation", "gradient_accumulation_steps", 1),
    Key("data.seq_len", "max_length max_seq_length max_seq_len model_max_length block_size max_source_length"),
    Key("data.pad_multiple", "pad_to_multiple_of"),
    Key("optim.name", "optim", "adamw"),
    Key("optim.fused", "optim", parse=lambda raw: "fused" in str(raw)),
    Key("optim.paged", "optim", False, lambda raw: "paged" in str(raw)),
    Key("optim.lr", "learning_rate"),
    Key("optim.eps", "adam_epsilon", 1e-8),
    Key("schedule.epochs", "num_train_epochs", parse=_number_or_off),
    Key("precision.weights", "dtype torch_dtype"),
    Key("attention.backend", "attn_implementation", parse=_backend),
    Key(
        "memory.checkpointing",
        "gradient_checkpointing activation_checkpointing use_gradient_checkpointing",
        parse=lambda raw: raw in ("unsloth", "offload") or values.flag(raw),
    ),
    Key("lora.targets", "lora_target_modules target_modules"),
    Key("checkpoint.dir", "output_dir"),
    Key("checkpoint.uploaded", "push_to_hub", False),
    Key("checkpoint.resume", "resume_from_checkpoint", False, lambda raw: str(raw).lower() != "false"),
)

ALWAYS: dict[str, object] = {"batch.token_budget": None, "checkpoint.at_end": True}

PREFERENCE_KEYS = ("beta", "dpo_beta", "dpo_loss_type", "rpo_alpha", "precompute_ref_log_probs", "simpo_gamma")
ONLINE_KEYS = ("num_generations", "use_vllm", "reward_funcs")
TRL_KEYS = (
    *("use_peft", "packing", "max_length", "dataset_text_field", "dataset_num_proc", "loss_type", "padding_free"),
    *PREFERENCE_KEYS,
    *ONLINE_KEYS,
)
DEFAULT_LR = {"trainer": 5e-5, "sft": 2e-5, "preference": 1e-6, "online": 1e-6}
ZERO_STAGES = ("none", "optimizer", "gradients", "full")
FSDP_STRATEGIES = {"no_shard": "none", "shard_grad_op": "gradients", "full_shard": "full"}


def recognises(document: Document) -> bool:
    trains = document.has("per_device_train_batch_size") or (
        document.has("model_name_or_path") and document.has("learning_rate")
    )
    # A script with a plain `batch_size` has borrowed a name or two, and runs no Trainer.
    borrowed = document.has("batch_size", "train_batch_size") and not document.has("per_device_train_batch_size")
    return trains and not borrowed and framework_of(document) is None


def read(reader: Reader) -> None:
    reader.apply(KEYS)
    reader.defaults(ALWAYS)
    trainer = _trainer(reader.document)
    _read_model(reader)
    _read_schedule(reader)
    _read_saving(reader)
    _read_precision(reader, trainer)
    _read_rows(reader, trainer)
    _read_loss(reader, trainer)
    _read_sharding(reader)
    why = f"the default of {'the Trainer' if trainer == 'trainer' else 'TRL'}, which the script may change"
    usual = {
        "batch.micro": 8,
        "optim.lr": DEFAULT_LR[trainer],
        "optim.fused": (reader.packages.release("torch") or (2, 8)) >= (2, 8),
        "memory.checkpointing": trainer != "trainer",
        "precision.weights": "fp32",
        "model.resize_embeddings": False,
        "data.pad_multiple": None,
    }
    for name, value in usual.items():
        reader.run.sheet.fill(name, assume(value, why))


def _trainer(document: Document) -> str:
    """The file does not name its trainer, but most trainers have keys of their own."""
    if document.has(*ONLINE_KEYS):
        return "online"
    if document.has(*PREFERENCE_KEYS):
        return "preference"
    return "sft" if document.has(*TRL_KEYS) else "trainer"


def _read_model(reader: Reader) -> None:
    run = reader.run
    scratch = reader.get("from_scratch train_from_scratch random_init", values.flag)
    run.model.pretrained = restate(scratch, False) if scratch.get(False) else derive(lambda _: True, run.model.name)
    switch = reader.get("use_peft use_lora", values.flag)
    rank = reader.get("lora_r lora_rank", values.whole, 16)
    rank = restate(rank, rank.get(0) or 16)
    if switch.known:
        run.lora.rank = rank if switch.value else restate(switch, None)
    elif reader.hints_at(LORA_WORDS, in_names=True):
        run.lora.rank = rank.assumed("LoRA is named but `use_peft` is not set, so it is up to the script")
    else:
        run.lora.rank = Fact(None, "default", key="use_peft")
    switches = {bits: reader.get(f"load_in_{bits}bit", values.flag, False) for bits in (4, 8)}
    stated = next((restate(fact, bits) for bits, fact in switches.items() if fact.get(False)), None)
    if stated is not None:
        run.model.quantized_bits = stated
    elif reader.hints_at(QUANTIZATION_WORDS) or reader.hints_at("qlora", in_names=True):
        run.model.quantized_bits = assume(4, "quantisation is named, but not by `load_in_4bit`")
    reader.defaults(
        {"model.quantized_bits": None}
        | ({} if reader.hints_at(FROZEN_WORDS, in_names=True) else {"model.frozen": False})
    )


def _read_schedule(reader: Reader) -> None:
    schedule = reader.run.schedule
    steps = reader.get("max_steps max_train_steps", _steps_or_off)
    if steps.get(0):
        schedule.steps = steps
    else:
        schedule.steps = Fact.unknown(reason="the run is counted in epochs", key="max_steps")
    ratio = reader.get("warmup_ratio", values.fraction)
    warmup = reader.get("warmup_steps", values.number, 0.0)
    if 0 < warmup.get(0) < 1:
        schedule.warmup_ratio = warmup
    elif ratio.get(0) and not warmup.get(0):
        schedule.warmup_ratio = ratio
    elif warmup.known:
        steps = restate(warmup, int(warmup.value))
        schedule.warmup_steps = (
            steps.assumed("which warm-up key wins depends on the version") if ratio.get(0) else steps
        )


def _read_saving(reader: Reader) -> None:
    checkpoint = reader.run.checkpoint
    if reader.document.has("checkpointing_steps"):  # the no-Trainer example scripts and their descendants
        return
    # YAML reads a bare `no` as false.
    choices = values.choice({"no": "false", "steps": "steps", "epoch": "epoch", "best": "best"})
    strategy = reader.get("save_strategy", choices, "steps")
    checkpoint.enabled = restate(strategy, strategy.get("") != "no")
    if strategy.get("") == "epoch":
        checkpoint.interval_epochs = restate(strategy, 1)
    if strategy.get("steps") != "steps":
        checkpoint.interval = restate(strategy, None)
    elif strategy.known:
        every = reader.get("save_steps", _number_or_off, 500.0)
        if every.get(1) >= 1:
            checkpoint.interval = restate(every, int(every.get(1)))
        elif every.value:  # a share of the run
            steps = derive(lambda share, steps: max(1, round(share * steps)), every, reader.run.schedule.steps)
            checkpoint.interval = replace(steps, key=every.key)


def _read_precision(reader: Reader, trainer: str) -> None:
    precision = reader.run.precision
    switches = {name: reader.get(name, values.flag) for name in ("bf16", "fp16")}
    if (chosen := next((name for name, fact in switches.items() if fact.get(False)), None)) is not None:
        precision.compute = restate(switches[chosen], chosen)
    elif switches["bf16"].known and precision.weights.known:
        precision.compute = derive(lambda weights: weights, precision.weights)
    elif trainer != "trainer" and not switches["bf16"].known:
        precision.compute = assume("bf16", "TRL's default", "bf16")
    else:
        needs_half = reader.run.attention.backend.get("") == "flash"
        fallback = precision.weights.get("bf16" if needs_half else "fp32")
        precision.compute = assume(fallback, "neither `bf16` nor `fp16` is on, though a launcher may set one", "bf16")
    for key in ("use_flash_attn", "use_flash_attention_2"):
        if (switch := reader.get(key, values.flag)).get(False):
            reader.run.sheet.fill("attention.backend", restate(switch, "flash"))
    if (switch := reader.get("use_cpu no_cuda", values.flag)).get(False):
        reader.run.hardware.device = restate(switch, "cpu")


def _read_rows(reader: Reader, trainer: str) -> None:
    run = reader.run
    if reader.hints_at(SHRINKING_BATCH_WORDS):
        run.batch.micro = run.batch.micro.assumed("the Trainer shrinks the batch until it fits")
    run.batch.paired = assume(True, "it has preference keys") if trainer == "preference" else Fact(False, "default")
    run.memory.reference_model = Fact(False, "default")
    if trainer == "preference" or (trainer == "online" and reader.get("beta", values.number, 0.0).get(0.0) > 0):
        run.memory.reference_model = assume(True, "DPO, and GRPO with a `beta`, compare against the starting model")
    if trainer == "online":
        parts = (
            reader.get("max_prompt_length", values.count, 512),
            reader.get("max_completion_length", values.count, 512),
        )
        run.sheet.fill("data.seq_len", derive(int.__add__, *parts).assumed("the prompt's cap plus the completion's"))
    elif trainer != "trainer" and not reader.document.has("max_length"):
        run.sheet.fill("data.seq_len", assume(1024, "TRL's default"))

    packing = reader.get("packing", values.flag, False)
    to_full_length = reader.get("pad_to_max_length", values.flag, False)
    if packing.get(False) or run.data.seq_len.key == "block_size":
        run.data.varying = run.data.padded = restate(packing if packing.get(False) else run.data.seq_len, False)
    elif to_full_length.get(False):
        run.data.varying, run.data.padded = restate(to_full_length, False), restate(to_full_length, True)
    else:
        flattened = reader.get("padding_free", values.flag, False).get(False)
        alone = run.batch.micro.get(0) == 1 and trainer != "preference"
        why = "unpacked rows are padded to the longest in their batch"
        run.data.varying = replace(assume(True, why, "packing"), span=packing.span)
        run.data.padded = assume(not (flattened or alone), why)
    surely_sft = trainer == "sft" and reader.document.has(*(key for key in TRL_KEYS if key != "max_length"))
    if surely_sft and (reader.packages.release("trl") or (0,)) >= (1, 20):
        run.sheet.fill("data.pad_multiple", assume(128, "from trl 1.20, SFT pads so on the GPUs that use cuDNN"))


def _read_loss(reader: Reader, trainer: str) -> None:
    """TRL's SFT chunks the loss by default in 1.9, and whatever `loss_type` says in 1.15. 1.5 never does."""
    liger = reader.get("use_liger_kernel use_liger", values.flag, False)
    loss = reader.get("loss_type", str, "")
    trl = reader.packages.release("trl")
    if liger.get(False):
        chunked = restate(liger, True)
    elif loss.get("") == "chunked_nll":
        chunked = restate(loss, True)
    elif trainer != "sft":
        chunked = assume(False, "most trainers hold all logits")
    else:
        since = (1, 15) if loss.get("") else (1, 9)
        chunked = assume(trl >= since if trl else not loss.get(""), "it depends on the version of TRL")
    reader.run.memory.chunked_loss = chunked


def _read_sharding(reader: Reader) -> None:
    """With neither key, sharding stays unknown: it is most often set in accelerate's own file."""
    run, document = reader.run, reader.document
    deepspeed, fsdp = (reader.get(key, lambda raw: raw, None) for key in ("deepspeed", "fsdp"))
    sixteen_bit = run.precision.compute.get("fp32") != "fp32"
    if deepspeed.get(True):
        stage = reader.get("deepspeed.zero_optimization.stage", values.whole)
        if stage.get(len(ZERO_STAGES)) < len(ZERO_STAGES):
            run.parallel.sharding = restate(stage, ZERO_STAGES[stage.value])
            offload = reader.get("deepspeed.zero_optimization.offload_optimizer.device", bool, False)
            params = reader.get("deepspeed.zero_optimization.offload_param.device", bool, False)
            run.memory.offload = restate(stage, offload.get(False) or params.get(False))
        if sixteen_bit:
            run.precision.weights = derive(lambda compute: compute, run.precision.compute)
        run.precision.master = restate(deepspeed, sixteen_bit)
        return
    if fsdp.get(False):
        options = str(fsdp.value).lower()
        strategy = next((level for word, level in FSDP_STRATEGIES.items() if word in options), None)
        run.parallel.sharding = restate(fsdp, strategy) if strategy else assume("full", "FSDP's default", "fsdp")
        in_another_file = isinstance((node := document.find("fsdp_config")) and node.value, str)
        if not in_another_file:
            run.memory.offload = restate(fsdp, "offload" in options or reader.hints_at("offload"))
        if in_another_file or reader.hints_at(r"fsdp_config\..*activation_checkpointing"):
            run.memory.checkpointing = assume(True, "`fsdp_config` may turn it on", "gradient_checkpointing")
        if sixteen_bit and document.has("bf16", "fp16") and run.precision.compute.origin == "written":
            run.precision.master = assume(True, "under mixed precision, accelerate's FSDP keeps fp32 weights")
    elif not reader.hints_at("offload"):
        reader.defaults({"memory.offload": False})
    reader.defaults({"precision.master": False})
    if not reader.hints_at(r"(tp|cp|sp|parallel)_size|parallelism_config"):
        reader.defaults({"parallel.model_split": 1})


DIALECT = Dialect("hf", recognises, read)
