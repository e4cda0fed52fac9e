"""Axolotl. Read in 0.19, where an empty value is the usual way to leave a key off."""

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.records import replace
from preflight.dialects.dialect import PYYAML_TYPED, Dialect
from preflight.dialects.fsdp import read_trainer_fsdp
from preflight.dialects.hf import arguments
from preflight.dialects.reader import Key, Reader
from preflight.dialects.splits import read_shard_group, read_splits
from preflight.dialects.switches import QUANTIZATION_SWITCHES, either, is_set, lenient, switched_on

KEYS = (
    Key("model.name", "base_model"),
    Key("model.pretrained", "reinit_weights", True, lambda raw: not values.flag(raw)),
    Key("data.seq_len", "sequence_len", 512),
    Key("schedule.epochs", "num_epochs", 1.0),
    Key("precision.nested_scales", "bnb_config_kwargs.bnb_4bit_use_double_quant", True),
    Key("lora.targets", "lora_target_modules"),
    Key("memory.checkpointing", "gradient_checkpointing", False, arguments.is_given),
    Key("memory.activation_offload", "activation_offloading", False, arguments.is_given),
    Key("checkpoint.keep", "save_total_limit", 4, lambda raw: arguments.limit(raw) or 4),
    Key("checkpoint.uploaded", "hub_model_id", False, arguments.is_given),
)
SPLITS = {
    "parallel.tensor": "tensor_parallel_size",
    "parallel.context": "context_parallel_size sequence_parallel_degree",
}
PRECISIONS = {"bf16": "bf16", "bfloat16": "bf16", "fp16": "fp16", "float16": "fp16"}
ATTENTION_SWITCHES = {
    "flash_attention": "flash",
    "sdp_attention": "sdpa",
    "flex_attention": "flex",
    "eager_attention": "eager",
    "xformers_attention": "other",
    "sage_attention": "other",
}
CHUNKED_LOSSES = dict.fromkeys(("liger_fused_linear_cross_entropy", "cut_cross_entropy", "chunked_cross_entropy"), True)
# `rl`: whether a row is a pair, and whether a frozen copy of the model is kept.
OBJECTIVES = {
    "dpo": (True, True),
    "ipo": (True, True),
    "simpo": (True, True),
    "orpo": (True, False),
    "kto": (False, True),
}

_TRAINING_KEYS = ("datasets", "pretraining_dataset", "micro_batch_size")
_OWN_KEYS = (
    "sequence_len",
    "sample_packing",
    "adapter",
    "val_set_size",
    "dataset_prepared_path",
    "pretraining_dataset",
)
_FREEZING_WORDS = r"unfrozen_parameters|lisa_n_layers|spectrum|freeze|hatchery"
_QUANTIZED_WORDS = r"^gptq$|quantization_config|quantize_moe|fp4"
_OFFLOAD_WORDS = r"layer_offload|gpu_memory_limit|max_memory|lora_on_cpu|device_map|hatchery"  # which trains remotely


def recognises(document: Document) -> bool:
    """alpaca-lora and its descendants have `base_model` and `micro_batch_size` too."""
    is_its_own = document.has(*_OWN_KEYS) or document.root.at("datasets", 0, "path") is not None
    return document.has("base_model") and document.has(*_TRAINING_KEYS) and is_its_own


def read(reader: Reader) -> None:
    run = reader.run
    arguments.read_arguments(reader, optimizer="optimizer")
    reader.apply(KEYS)
    _read_weights(reader)
    _read_batch(reader)
    _read_schedule(reader)
    _read_precision(reader)
    backend = reader.get("attn_implementation", arguments.attention_backend)
    usual = assume("sdpa", "the default of transformers", "attn_implementation")
    run.attention.backend = either(backend, switched_on(reader, ATTENTION_SWITCHES), usual)
    _read_savings(reader)
    read_trainer_fsdp(reader, config_is_enough=True)
    read_splits(reader, SPLITS)
    read_shard_group(reader, "dp_shard_size", "dp_replicate_size")
    if not reader.hints_at("expert_parallel_size"):
        reader.defaults({"parallel.model_split": 1})
    if not reader.hints_at("dp_shard_size"):
        run.sheet.fill("parallel.sharding", assume("none", "accelerate's own settings may shard it"))
    if not reader.hints_at(_OFFLOAD_WORDS):
        reader.defaults({"memory.offload": False})


def _read_weights(reader: Reader) -> None:
    run = reader.run
    adapter = reader.get("adapter", lambda raw: raw and str(raw), None)
    if adapter.get(None) in ("lora", "qlora"):
        run.lora.rank = either(reader.get("lora_r", values.count), assume(8, "it is that of a saved adapter", "lora_r"))
        if (linear := switched_on(reader, {"lora_target_linear": ("all-linear",)})).known:
            run.lora.targets = linear
    else:
        run.lora.rank = restate(adapter, None)
    other_adapter = adapter.get("") not in (None, "lora", "qlora")
    if not other_adapter and not reader.hints_at(_FREEZING_WORDS) and "spectrum" not in _plugins(reader):
        reader.defaults({"model.frozen": False})
    run.model.quantized_bits = switched_on(reader, QUANTIZATION_SWITCHES)
    if reader.hints_at(_QUANTIZED_WORDS):
        run.sheet.fill("model.quantized_bits", assume(4, "the checkpoint's own quantisation decides"))
    reader.defaults({"model.quantized_bits": None})


def _read_batch(reader: Reader) -> None:
    run, batch = reader.run, reader.run.batch
    arguments.read_micro_batch(reader, "micro_batch_size", Fact(1, "default"))
    if batch.accumulation.origin == "default" and is_set(reader, "batch_size"):  # one device's rows in a step
        rows = reader.get("batch_size", values.count)
        batch.accumulation = derive(lambda rows, micro: max(1, rows // micro), rows, batch.micro)
    objective = reader.get("rl", lambda raw: str(raw or "").lower(), "")
    paired, reference = OBJECTIVES.get(objective.get(""), (False, False))
    batch.paired = either(switched_on(reader, {"reward_model": True}), restate(objective, paired))
    run.memory.reference_model = restate(objective, reference)
    if objective.get("") and objective.value not in OBJECTIVES:  # GRPO and its kin
        has_penalty = lenient(reader).get("trl.beta", values.number).get(0) > 0
        run.memory.reference_model = assume(has_penalty, "a `trl.beta` above 0 needs the starting model")
    packing = reader.get("sample_packing", values.flag, False)
    to_full_length = reader.get("pad_to_sequence_len", values.flag)
    # The RL trainers and multimodal models have collators of their own.
    has_own_collator = bool(objective.get("")) or is_set(reader, "processor_type")
    arguments.read_rows(reader, packing, None if has_own_collator else to_full_length)
    if not (has_own_collator or to_full_length.known or packing.get(False)):
        reader.apply([Key("data.pad_multiple", "pad_to_multiple_of", 64)])


def _read_schedule(reader: Reader) -> None:
    schedule, checkpoint = reader.run.schedule, reader.run.checkpoint
    if schedule.warmup_steps.origin == "default" and not reader.get("warmup_ratio", values.fraction).known:
        usual = derive(lambda steps: min(100, int(0.03 * steps)), schedule.steps)
        schedule.warmup_steps = replace(usual, span=None, key="warmup_steps")
    if (automatic := switched_on(reader, {"auto_resume_from_checkpoints": True})).known:
        checkpoint.resume = automatic.assumed("it resumes only if it finds a checkpoint")
    per_epoch = reader.get("saves_per_epoch", values.number)
    share = derive(lambda saves, epochs: 1 / (saves * epochs) if saves * epochs else 1, per_epoch, schedule.epochs)
    if share.get(1) < 1:
        checkpoint.enabled = restate(per_epoch, True)
        arguments.save_by_share(reader, share)
    elif is_set(reader, "save_steps"):  # it outranks `save_strategy`
        arguments.read_saving(reader, reader.get("save_steps", lambda _: "steps"))
    elif per_epoch.known or per_epoch.span is None:
        each_epoch = restate(per_epoch, "epoch") if per_epoch.known else Fact("epoch", "default", key="saves_per_epoch")
        arguments.read_saving(reader, either(reader.get("save_strategy", arguments.save_strategy), each_epoch))


def _read_precision(reader: Reader) -> None:
    """The model is loaded in the precision that it is trained in."""
    precision = reader.run.precision
    compute = switched_on(lenient(reader), PRECISIONS)
    if not compute.known:
        bf16 = lenient(reader).get("bf16", values.flag)
        automatic = assume("bf16", "`bf16: auto` is fp16 on a GPU without bf16", "bf16")
        compute = restate(bf16, "fp32") if bf16.known else replace(automatic, span=bf16.span)
    precision.compute, precision.weights = compute, derive(lambda compute: compute, compute)


def _read_savings(reader: Reader) -> None:
    """Ways of saving memory that plugins and kernels bring."""
    memory, plugins = reader.run.memory, _plugins(reader)
    memory.chunked_loss = switched_on(reader, CHUNKED_LOSSES)
    if "cut_cross_entropy" in plugins and not reader.document.has("cut_cross_entropy"):
        memory.chunked_loss = reader.get("plugins", lambda _: True)
    if reader.hints_at(r"^(reward_model|process_reward_model|num_labels)$"):
        reader.run.sheet.fill("memory.chunked_loss", assume(True, "a classifier has no logits over the vocabulary"))
    usual = assume(False, "a plugin may chunk it") if plugins else Fact(False, "default")
    reader.run.sheet.fill("memory.chunked_loss", usual)
    offloaded = reader.get("gradient_checkpointing", lambda raw: str(raw).startswith(("offload", "unsloth")))
    if offloaded.get(False):
        memory.activation_offload = offloaded


def _plugins(reader: Reader) -> str:
    return reader.get("plugins", lambda raw: str(raw or ""), "").get("")


DIALECT = Dialect(
    "axolotl",
    recognises,
    read,
    loader=PYYAML_TYPED,
    programs=r"axolotl train|axolotl\.cli\.train|(.*/)?axolotl/cli/train\.py",
)
