"""Hugging Face TrainingArguments and TRL. Read in transformers 4.57 to 5.27 and trl 1.0 to 1.20.

Such a config belongs to a script, which adds keys and may change defaults. So a default that differs between the
Trainer and TRL, or between their releases, is only assumed.
"""

import re

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, assume, derive
from preflight.dialects.dialect import PYYAML_TYPED, Dialect
from preflight.dialects.fsdp import read_trainer_fsdp
from preflight.dialects.hf import arguments, scripts, trainers
from preflight.dialects.hf.weights import read_weights
from preflight.dialects.reader import Key, Reader
from preflight.dialects.splits import read_splits
from preflight.dialects.switches import lenient, says_no, switched_on

KEYS = (
    Key("data.pad_multiple", "pad_to_multiple_of"),
    Key("precision.weights", "dtype torch_dtype"),
    Key("attention.backend", "attn_implementation", parse=arguments.attention_backend),
    Key(
        "memory.checkpointing",
        "gradient_checkpointing activation_checkpointing use_gradient_checkpointing",
        parse=lambda raw: raw in ("unsloth", "offload") or values.flag(raw),
    ),
)
# Keys that scripts add, each with a meaning and special values of its own.
SCRIPT_KEYS = (
    Key("model.resize_embeddings", "resize_token_embeddings resize_embeddings resize_vocab"),
    Key(
        "data.seq_len",
        "max_length max_seq_length max_seq_len model_max_length block_size"
        " cutoff_len seq_length seq_len max_source_length source_max_len",
    ),
    Key("data.target_len", "max_target_length target_max_len"),
    Key("precision.nested_scales", "use_bnb_nested_quant bnb_4bit_use_double_quant use_nested_quant double_quant"),
    Key("lora.targets", "lora_target_modules target_modules"),
    Key("memory.activation_offload", "activation_offloading"),
)
_MICRO_BATCH = "per_device_train_batch_size per_gpu_train_batch_size"
_FLASH_SWITCHES = dict.fromkeys(("use_flash_attn", "use_flash_attention_2", "flash_attn"), "flash")
_OWN_CHECKPOINTING = "grad_checkpoint grad_checkpointing grad_ckpt gradient_checkpoint enable_gradient_checkpointing"


def only_predicts(document: Document) -> bool:
    """Many scripts train whatever `do_train` says, so its absence alone means nothing."""
    predict, train = (document.find(key) for key in ("do_predict", "do_train"))
    return predict is not None and not says_no(predict) and (train is None or says_no(train))


def recognises(document: Document) -> bool:
    if only_predicts(document):
        return False
    if document.has("per_device_train_batch_size"):
        return True
    if document.has("model_name_or_path") and document.has("per_gpu_train_batch_size"):
        return True
    # A script with a plain `batch_size` has borrowed a name or two, and runs no Trainer.
    borrowed = document.has("batch_size", "train_batch_size")
    named = document.has("model_name_or_path") or scripts.is_swift(document)
    commanded = document.format == "flags" and document.has("do_train")
    return named and (document.has("learning_rate") or commanded) and not borrowed


def read(reader: Reader) -> None:
    run = reader.run
    trainer = trainers.trainer_of(reader)
    swift = scripts.is_swift(reader.document, reader.job.program)
    if reader.document.format == "yaml" and re.fullmatch(scripts.TRL_PROGRAMS, reader.job.program):
        reader.defaults({"config.loader": PYYAML_TYPED.name})
    arguments.read_arguments(reader)
    reader.apply(KEYS)
    lenient(reader).apply(SCRIPT_KEYS)
    run.sheet.fill("optim.lr", lenient(reader).get("lr", values.number))
    why = f"the default of {'TRL' if trainer.of_trl else 'the Trainer'}, which the script may change"
    arguments.read_micro_batch(reader, _MICRO_BATCH, Fact.unknown() if swift else assume(8, why))
    read_weights(reader)
    if scripts.has_own_loop(reader):
        scripts.read_own_loop(reader)
    else:
        arguments.read_saving(reader)
    if (flash := switched_on(lenient(reader), _FLASH_SWITCHES)).known:
        run.sheet.fill("attention.backend", flash)
    if (recomputes := lenient(reader).get(_OWN_CHECKPOINTING, values.flag)).known:
        run.sheet.fill("memory.checkpointing", recomputes.assumed(f"{recomputes.spelling} is the script's own switch"))
    run.precision.compute = switched_on(reader, arguments.MIXED_PRECISION)
    if swift:
        scripts.read_swift(reader)
    run.sheet.fill("precision.compute", _usual_precision(reader, trainer))
    trainers.read_rows(reader, trainer)
    trainers.read_loss(reader, trainer)
    if _loads_fp32(reader, trainer):
        reader.defaults({"precision.weights": "fp32"})
    usual = {
        "optim.lr": trainer.lr,
        "memory.checkpointing": trainer.of_trl,
        "precision.weights": "fp32",
        "model.resize_embeddings": False,
        "data.pad_multiple": None,
        "data.workers": 0,
        "checkpoint.keep": None,
    }
    for name, value in usual.items():
        run.sheet.fill(name, assume(value, why))
    _read_sharding(reader)
    scripts.doubt_own_code(reader)


def _loads_fp32(reader: Reader, trainer: trainers.Trainer) -> bool:
    """The example scripts do before transformers 5, which keeps the checkpoint's type."""
    is_plain = reader.job.launcher in ("python", "torchrun") and not reader.hints_at("deepspeed|fsdp|dtype")
    is_old = (reader.packages.release("transformers") or (5,)) < (5,)
    return is_plain and is_old and not trainer.of_trl and scripts.is_stock(reader)


def _usual_precision(reader: Reader, trainer: trainers.Trainer) -> Fact[str]:
    weights = reader.run.precision.weights
    switched_off = reader.document.has("bf16")
    if switched_off and weights.known:
        return derive(lambda weights: weights, weights)
    if trainer.of_trl and not switched_off:
        return assume("bf16", "TRL's default", "bf16")
    needs_half = reader.run.attention.backend.get("") == "flash"
    fallback = weights.get("bf16" if needs_half else "fp32")
    return assume(fallback, "neither `bf16` nor `fp16` is on, though a launcher may set one", "bf16")


def _read_sharding(reader: Reader) -> None:
    """For a config alone, sharding stays unknown: it is most often set in accelerate's own file."""
    read_trainer_fsdp(reader)
    read_splits(reader, {"parallel.context": "sequence_parallel_size"})
    if reader.job.launcher not in ("", "accelerate"):
        by_variable = any(reader.run.env.get(f"ACCELERATE_USE_{engine}").span for engine in ("FSDP", "DEEPSPEED"))
        is_plain = reader.job.launcher == "torchrun" and scripts.is_stock(reader) and not by_variable
        unset = Fact("none", "default") if is_plain else assume("none", "neither `deepspeed` nor `fsdp` is set")
        reader.run.sheet.fill("parallel.sharding", unset)
    if not reader.hints_at("(?<!activation_)offload"):
        reader.defaults({"memory.offload": False})
    if not reader.hints_at(r"(tp|cp|sp|parallel)_size|parallelism_config|device_map"):
        reader.defaults({"parallel.model_split": 1})


DIALECT = Dialect("hf", recognises, read, programs=f"{scripts.TRL_PROGRAMS}|{scripts.SWIFT_PROGRAMS}")
