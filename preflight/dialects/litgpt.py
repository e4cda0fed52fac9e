"""litgpt's `pretrain` and `finetune` commands. Read in 0.5.13."""

import re
from contextlib import suppress
from pathlib import PurePath

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.lazy import regex
from preflight.dialects.dialect import JSONARGPARSE, Dialect
from preflight.dialects.litgpt_models import read_model
from preflight.dialects.reader import Key, Reader
from preflight.dialects.stating import implied, product

_OPTIMIZER = "optimizer.class_path optimizer"

KEYS = (
    Key("optim.lr", "optimizer.init_args.lr optimizer.lr train.learning_rate"),
    Key("optim.eps", "optimizer.init_args.eps optimizer.eps"),
    Key("optim.beta1", "optimizer.init_args.betas train.beta1"),
    Key("optim.beta2", "optimizer.init_args.betas train.beta2"),
    Key("optim.weight_decay", "optimizer.init_args.weight_decay train.weight_decay"),
    Key("data.workers", "data.init_args.num_workers data.num_workers"),
    Key("parallel.nodes", "num_nodes", 1),
    Key("checkpoint.resume", "resume", False, lambda raw: str(raw).lower() != "false"),
)
PRETRAINING_KEYS = (
    Key("model.name", "model_name model_config.name"),
    Key("model.pretrained", "initial_checkpoint_dir", False, bool),
    Key("batch.total", "train.global_batch_size", 512),
    Key("batch.micro", "train.micro_batch_size", 4),
    Key("schedule.warmup_steps", "train.lr_warmup_steps", 2000),
    Key("schedule.min_lr", "train.min_lr", 4e-5),
    Key("checkpoint.dir", "out_dir", "out/pretrain"),
)
TUNING_KEYS = (
    Key("model.name", "checkpoint_dir"),
    Key("model.quantized_bits", "quantize", None, lambda raw: raw and (8 if "int8" in str(raw) else 4)),
    Key("precision.nested_scales", "quantize", False, lambda raw: str(raw).endswith("-dq")),
    Key("lora.dropout", "lora_dropout", 0.05),
    Key("batch.total", "train.global_batch_size", 16),
    Key("batch.micro", "train.micro_batch_size", 1),
    Key("data.seq_len", "train.max_seq_length"),
    Key("optim.fused", "optimizer.init_args.fused", False),
    Key("schedule.epochs", "train.epochs", 5),
    Key("schedule.steps", "train.max_steps"),
    Key("schedule.warmup_steps", "train.lr_warmup_steps", 100),
    Key("checkpoint.dir", "out_dir"),
)

ALWAYS: dict[str, object] = {
    "model.resize_embeddings": False,
    "batch.token_budget": None,
    "batch.paired": False,
    "data.padded": False,  # rows are padded on the right, under the causal mask alone
    "precision.master": False,
    "attention.dropout": 0.0,
    "memory.chunked_loss": False,  # the cross-entropy is worked out in chunks, but from all the logits
    "memory.offload": False,
    "memory.reference_model": False,
    "parallel.model_split": 1,
    "checkpoint.at_end": True,
    "checkpoint.keep": None,
    "checkpoint.uploaded": False,
}

# Each switch, its default, and the modules that it adapts.
LORA_SWITCHES = {
    "lora_query": (True, ("q_proj",)),
    "lora_key": (False, ("k_proj",)),
    "lora_value": (True, ("v_proj",)),
    "lora_projection": (False, ("o_proj",)),
    "lora_mlp": (False, ("gate_proj", "up_proj", "down_proj")),
}

_MODEL_KEYS = ("checkpoint_dir", "model_name", "model_config")
_OWN_KEYS = regex(
    r"(initial_)?checkpoint_dir|model_(name|config)|(out|tokenizer)_dir|precision|quantize|devices|num_nodes|resume"
    r"|lora_\w+|data|train|eval|log|optimizer|logger_name|seed|access_token"
)
_COMMAND = r"litgpt (pretrain|finetune\w*( \w+)?)|(.*/)?litgpt[./](pretrain|finetune[./]\w+)(\.py)?"
_METHODS = ("pretrain", "adapter", "lora", "full")


def recognises(document: Document) -> bool:
    """litgpt refuses keys that it does not know, so a file with several such keys is another trainer's."""
    strangers = [key for key in document.root.children if not _OWN_KEYS.fullmatch(key)]
    trains = document.has("train.global_batch_size", "train.micro_batch_size")
    return trains and document.has(*_MODEL_KEYS, "out_dir") and len(strangers) <= 1 and not document.has("model")


def read(reader: Reader) -> None:
    method = _method(reader)
    pretraining = method.value == "pretrain"
    reader.apply((*KEYS, *(PRETRAINING_KEYS if pretraining else TUNING_KEYS)))
    reader.defaults(ALWAYS)
    if (words := reader.document.find("_positional")) is not None and isinstance(words.value, list):
        for word in (word for word in words.value if word.value not in (*_METHODS, "adapter_v2")):
            reader.run.model.name = reader.fact("model_name" if pretraining else "checkpoint_dir", word, values.text)
    block_size = read_model(reader, pretraining=pretraining)
    if pretraining:
        _read_pretraining(reader, block_size)
    else:
        _read_tuning(reader, method)
    _read_precision(reader)
    _read_optimizer(reader)
    _read_devices(reader, pretraining=pretraining)
    _read_saving(reader)
    # Gemma 2 caps its attention logits, which SDPA cannot do.
    capped = "gemma-2-" in reader.run.model.name.get("").lower()
    reader.defaults({"attention.backend": "eager" if capped else "sdpa"})


def _method(reader: Reader) -> Fact[str]:
    """From the command, or else from the keys that only one command takes."""
    document = reader.document
    if re.fullmatch(_COMMAND, program := reader.job.program):
        verbs = program.rpartition("litgpt")[2].removesuffix(".py")
        if verbs == " finetune" and (word := document.root.at("_positional", 0)) is not None:  # before 0.4
            verbs += f" {word.value}" if word.value in (*_METHODS, "adapter_v2") else ""
        return Fact(next((method for method in _METHODS if method in verbs), "lora"), "derived")
    if document.has("model_name", "model_config", "tokenizer_dir", "initial_checkpoint_dir"):
        return Fact("pretrain", "derived")
    if any(key.startswith("lora_") for key in document.root.children):
        return Fact("lora", "derived")
    names = f"{PurePath(document.source.name).name} {reader.get('out_dir', str).get('')}".lower()
    methods = _METHODS[1:] if document.has("checkpoint_dir") else _METHODS
    named = next((method for method in methods if method in names), "lora" if document.has("quantize") else "full")
    return assume(named, "the file does not say which of litgpt's commands it is for")


def _read_pretraining(reader: Reader, block_size: Fact[int]) -> None:
    run = reader.run
    reader.defaults(
        {"lora.rank": None, "model.frozen": False, "model.quantized_bits": None}
        | {"data.varying": False, "optim.fused": True, "memory.compiled": True}
    )
    run.data.seq_len = reader.get("train.max_seq_length", values.count)
    run.sheet.fill("data.seq_len", block_size)
    budget = reader.get("train.max_tokens", values.count, 3 * 10**12)
    step_tokens = product(run.batch.total, run.data.seq_len)
    run.schedule.steps = derive(lambda budget, step: max(1, budget // step), budget, step_tokens)
    if (ratio := reader.get("train.lr_warmup_fraction", values.fraction)).get(0):
        run.schedule.warmup_steps = Fact.unknown(reason=f"{ratio.spelling} is a share of the dataset")
    if run.model.pretrained.get(False):
        run.model.pretrained = Fact.unknown(reason="continued pre-training has the rates of neither kind of run")


def _read_tuning(reader: Reader, method: Fact[str]) -> None:
    run = reader.run
    reader.defaults({"model.pretrained": True, "data.varying": True})
    run.model.frozen = implied(method.value == "adapter", method)
    if method.value != "lora":
        run.lora.rank = implied(None, method)
        return
    rank = reader.get("lora_r", values.whole, 8)
    run.lora.rank = restate(rank, rank.get(0) or None) if method.firm else rank.assumed(method.reason)
    switches = [reader.get(key, values.flag, default) for key, (default, _) in LORA_SWITCHES.items()]
    run.lora.targets = derive(
        lambda *on: tuple(
            name for is_on, (_, names) in zip(on, LORA_SWITCHES.values(), strict=True) if is_on for name in names
        ),
        *switches,
    )


def _read_precision(reader: Reader) -> None:
    """`-true` stores the weights in that type, and `-mixed` in fp32."""
    precision = reader.run.precision
    written = reader.get("precision", lambda raw: str(raw).lower())
    if written.get("none") == "none" and (written.known or written.span is None):
        written = assume("bf16-mixed", "the default on a GPU that has bf16", "precision")
    if re.fullmatch(r"(bf16|16|32)(-true|-mixed)?", written.get("")):
        precision.compute = restate(written, values.dtype(written.value))
        is_true = written.value.endswith("-true")
        precision.weights = precision.adapters = restate(written, precision.compute.value if is_true else "fp32")


def _read_optimizer(reader: Reader) -> None:
    optim = reader.run.optim
    name = reader.get(_OPTIMIZER, lambda raw: "AdamW" if isinstance(raw, dict) else str(raw), "AdamW")
    with suppress(ValueError):
        optim.name = restate(name, values.optimizer(name.get("").rpartition(".")[2]))
    # With quantised weights, litgpt swaps in bitsandbytes' PagedAdamW.
    optim.paged = derive(lambda bits, name: bool(bits) or "Paged" in name, reader.run.model.quantized_bits, name)
    if optim.name.get("") == "adamw":
        reader.run.sheet.fill("optim.lr", assume(1e-3, "AdamW's own default, which litgpt keeps from 0.4 on"))


def _read_devices(reader: Reader, *, pretraining: bool) -> None:
    """Several devices turn on FSDP, and in fine-tuning activation checkpointing too. Neither has a key."""
    run, parallel = reader.run, reader.run.parallel
    # 0 stands for all that there are.
    devices = reader.get("devices", lambda raw: 0 if str(raw) == "-1" else values.whole(raw), 0 if pretraining else 1)
    if devices.get(0):
        parallel.processes = devices
    world = product(parallel.processes, parallel.nodes)
    parallel.sharding = restate(world, "none") if world.get(0) == 1 else Fact("full", "default")
    parallel.engine = derive(lambda sharding: "none" if sharding == "none" else "fsdp1", parallel.sharding)
    parallel.defers_reduction = Fact(True, "default")  # Fabric's `no_backward_sync`
    if pretraining:
        parallel.replicate = implied(parallel.nodes.get(1), parallel.nodes)  # it shards within a node
        run.memory.checkpointing = Fact(False, "default")
    else:
        run.memory.checkpointing = derive(lambda world: world > 1, world)


def _read_saving(reader: Reader) -> None:
    checkpoint = reader.run.checkpoint
    key = "train.save_interval"
    node = reader.document.find(key)  # here a null is not the default: it turns saving off
    parse = values.optional(values.count)
    checkpoint.interval = reader.get(key, parse, 1000) if node is None else reader.fact(key, node, parse, complain=True)
    checkpoint.enabled = derive(lambda interval: interval is not None, checkpoint.interval)


DIALECT = Dialect("litgpt", recognises, read, loader=JSONARGPARSE, programs=_COMMAND, in_order=True)
