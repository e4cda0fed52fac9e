"""transformers' TrainingArguments, which Axolotl and LLaMA-Factory build on too."""

import re

from preflight.core import values
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.records import replace
from preflight.dialects.reader import SHRINKING_BATCH_WORDS, Key, Reader
from preflight.dialects.switches import either, lenient, switched_on

MIXED_PRECISION = {"bf16": "bf16", "fp16": "fp16"}
_FUSED_KERNELS = dict.fromkeys(
    ("torch_compile", "use_liger_kernel", "use_liger", "enable_liger_kernel", "liger_glu_activation", "use_unsloth"),
    True,
)

# YAML reads a bare `no` as false.
save_strategy = values.choice({"no": "false", "steps": "steps", "epoch": "epoch", "best": "best"})


def attention_backend(raw: object) -> str:
    try:
        return values.attention_backend(raw)
    except ValueError:
        if re.fullmatch(r"[\w|]+|[\w.-]+/\S+", str(raw), re.ASCII):  # a registered name, or a kernel on the Hub
            return "other"
        raise ValueError("expected eager, sdpa, flash_attention_2 or another kernel's name") from None


def number_or_off(raw: object) -> float:
    return 0.0 if str(raw).startswith("-") else values.number(raw)


def whole_or_off(raw: object) -> int:
    return 0 if str(raw).startswith("-") else values.whole(raw)


def limit(raw: object) -> int | None:
    return None if raw is None else whole_or_off(raw) or None


def is_given(raw: object) -> bool:
    return str(raw).lower() not in ("false", "none")


KEYS = (
    Key("batch.accumulation", "gradient_accumulation_steps", 1),
    Key("optim.lr", "learning_rate"),
    Key("optim.eps", "adam_epsilon", 1e-8),
    Key("optim.beta1", "adam_beta1"),
    Key("optim.beta2", "adam_beta2"),
    Key("optim.weight_decay", "weight_decay"),
    Key("schedule.min_lr", "lr_scheduler_kwargs.min_lr"),
    Key("schedule.epochs", "num_train_epochs num_epochs", parse=number_or_off),
    Key("data.workers", "dataloader_num_workers"),
    Key("data.prefetch", "dataloader_prefetch_factor"),
    Key("data.persistent", "dataloader_persistent_workers"),
    Key("checkpoint.dir", "output_dir"),
    Key("checkpoint.keep", "save_total_limit", parse=limit),
    Key("checkpoint.weights_only", "save_only_model", False),
    Key("checkpoint.uploaded", "push_to_hub", False),
    Key("checkpoint.resume", "resume_from_checkpoint", False, is_given),
)


def read_arguments(reader: Reader, *, optimizer: str = "optim") -> None:
    """All that does not depend on the framework around the Trainer. `optimizer` is the key that names it."""
    run = reader.run
    reader.apply(KEYS)
    reader.apply(
        (
            Key("optim.name", optimizer, "adamw"),
            Key("optim.fused", optimizer, parse=lambda raw: "fused" in str(raw)),
            Key("optim.foreach", optimizer, True, lambda raw: raw != "adamw_hf"),
            Key("optim.paged", optimizer, False, lambda raw: "paged" in str(raw)),
            Key("optim.in_backward", optimizer, False, lambda raw: bool(re.search("layerwise|lomo", str(raw)))),
        )
    )
    lenient(reader).apply([Key("lora.dropout", "lora_dropout")])
    run.memory.compiled = either(switched_on(lenient(reader), _FUSED_KERNELS), Fact(False, "default"))
    if reader.hints_at("sync_each_batch"):
        run.parallel.defers_reduction = Fact(False, "derived")
    fused = (reader.packages.release("torch") or (2, 8)) >= (2, 8)
    run.sheet.fill("optim.fused", assume(fused, "the Trainer's default with torch 2.8 and later"))
    reader.defaults({"batch.token_budget": None, "checkpoint.at_end": True, "precision.master": False})
    if (device := switched_on(reader, {"use_cpu": "cpu", "no_cuda": "cpu"})).known:
        run.hardware.device = device
    read_length(reader, "max_steps max_train_steps")
    _read_warmup(reader)


def read_length(reader: Reader, spellings: str) -> None:
    steps = reader.get(spellings, whole_or_off)
    in_epochs = Fact.unknown(reason="the run is counted in epochs", key=steps.key)
    reader.run.schedule.steps = steps if steps.get(0) or (steps.span and not steps.known) else in_epochs


def _read_warmup(reader: Reader) -> None:
    schedule = reader.run.schedule
    ratio = reader.get("warmup_ratio", values.fraction)
    warmup = reader.get("warmup_steps num_warmup_steps", number_or_off, 0.0)
    if 0 < warmup.get(0) < 1:
        schedule.warmup_ratio = warmup
    elif (ratio.get(0) or (ratio.span and not ratio.known)) and not warmup.get(0):
        schedule.warmup_ratio = ratio
    elif warmup.known:
        steps = restate(warmup, int(warmup.value))
        doubt = "which warm-up key wins depends on the version"
        schedule.warmup_steps = steps.assumed(doubt) if ratio.get(0) else steps


def read_saving(reader: Reader, strategy: Fact[str] | None = None) -> None:
    checkpoint = reader.run.checkpoint
    if strategy is None:
        strategy = reader.get("save_strategy", save_strategy, "steps")
    checkpoint.enabled = restate(strategy, strategy.get("") != "no")
    if strategy.get("") == "epoch":
        checkpoint.interval_epochs = restate(strategy, 1)
    if strategy.get("steps") != "steps":
        checkpoint.interval = restate(strategy, None)
    elif strategy.known:
        every = reader.get("save_steps", number_or_off, 500.0)
        if every.get(1) >= 1:
            checkpoint.interval = restate(every, int(every.get(1)))
        elif every.value:
            save_by_share(reader, every)


def save_by_share(reader: Reader, share: Fact[float]) -> None:
    steps = derive(lambda share, steps: max(1, round(share * steps)), share, reader.run.schedule.steps)
    reader.run.checkpoint.interval = replace(steps, key=share.key)


def read_micro_batch(reader: Reader, spellings: str, default: Fact[int]) -> None:
    run = reader.run
    run.batch.micro = reader.get(spellings, values.count)
    run.sheet.fill("batch.micro", default)
    if reader.hints_at(SHRINKING_BATCH_WORDS):
        run.batch.micro = run.batch.micro.assumed("the Trainer shrinks the batch until it fits")


def read_rows(reader: Reader, packing: Fact[bool], to_full_length: Fact[bool] | None = None) -> None:
    """Whether batches differ in shape and carry padding. Call it once the batch and its pairing are read."""
    run = reader.run
    if packing.get(False):
        run.data.varying = run.data.padded = restate(packing, False)
    elif to_full_length is not None and to_full_length.get(False):
        run.data.varying, run.data.padded = restate(to_full_length, False), restate(to_full_length, True)
    else:
        flattened = switched_on(lenient(reader), {"padding_free": True, "batch_flattening": True}).get(False)
        alone = run.batch.micro.get(0) == 1 and not run.batch.paired.get(False)
        why = "unpacked rows are padded to the longest in their batch"
        run.data.varying = replace(assume(True, why, packing.key), span=packing.span)
        run.data.padded = assume(not (flattened or alone), why)
