"""LLaMA-Factory. Read in 0.9.5, where LoRA and activation checkpointing are on unless switched off."""

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, assume, derive, restate
from preflight.dialects.dialect import PYYAML, Dialect, Loader
from preflight.dialects.fsdp import read_trainer_fsdp
from preflight.dialects.hf import arguments, only_predicts
from preflight.dialects.hf.weights import quantized_bits
from preflight.dialects.llamafactory import v1
from preflight.dialects.llamafactory.tuning import read_tuning
from preflight.dialects.reader import Key, Reader
from preflight.dialects.splits import read_splits
from preflight.dialects.switches import either, is_set, switched_on

# `stage`: whether a row is a pair, and whether a frozen copy of the model is kept.
STAGES = {
    "pt": (False, False),
    "sft": (False, False),
    "rm": (True, False),
    "dpo": (True, True),
    "kto": (False, True),
    "ppo": (False, True),
}
_backend = values.choice({"eager": "disabled|off", "sdpa": "sdpa|false", "flash": r"fa\d|true"})

KEYS = (
    Key("model.name", "model_name_or_path"),
    Key("model.pretrained", "train_from_scratch", True, lambda raw: not values.flag(raw)),
    Key("model.quantized_bits", "quantization_bit", None, quantized_bits),
    Key("precision.nested_scales", "double_quantization", True),
    Key("model.resize_embeddings", "resize_vocab", False),
    Key("data.seq_len", "cutoff_len max_source_length", 2048),
    Key("memory.checkpointing", "disable_gradient_checkpointing", True, lambda raw: not values.flag(raw)),
    Key("memory.activation_offload", "use_unsloth_gc use_unsloth", False),
    Key("memory.chunked_loss", "enable_liger_kernel use_unsloth", False),
    Key("memory.offload", "use_kt", False),
)
DEFAULTS: dict[str, object] = {"optim.lr": 5e-5, "schedule.epochs": 3.0, "data.workers": 0, "checkpoint.keep": None}
OPTIMIZERS = {"use_muon": "muon"} | dict.fromkeys(("use_galore", "use_apollo", "use_badam", "use_adam_mini"), "other")
SPLITS = {
    "parallel.tensor": "tensor_model_parallel_size",
    "parallel.pipeline": "pipeline_model_parallel_size",
    "parallel.context": "context_parallel_size sequence_parallel_size",
}
_MEGATRON_WORDS = r"model_parallel_size|use_distributed_optimizer"


def recognises(document: Document) -> bool:
    stage = document.find("stage")
    marks = [
        stage is not None and str(stage.value) in STAGES,
        *map(document.has, ("template", "cutoff_len", "dataset")),
    ]
    is_its_own = document.has("finetuning_type") or (marks[0] and sum(marks) >= 2) or sum(marks) >= 3
    trains = document.has("do_train", "learning_rate") and not _does_something_else(document)
    return v1.recognises(document) or (document.has("model_name_or_path") and is_its_own and trains)


def _does_something_else(document: Document) -> bool:
    switch = document.find("do_train")
    evaluates = document.has("do_eval") and not document.has("do_train", "learning_rate")
    return only_predicts(document) or evaluates or (switch is not None and switch.value is False)


def read(reader: Reader) -> None:
    run = reader.run
    _read_loader(reader)
    if reader.document.has("model") and not reader.document.has("model_name_or_path"):
        v1.read(reader)
        return
    if _does_something_else(reader.document):  # `llamafactory-cli train` predicts and evaluates too
        return
    arguments.read_arguments(reader)
    arguments.read_saving(reader)
    reader.apply(KEYS)
    reader.defaults(DEFAULTS)
    if (optimizer := switched_on(reader, OPTIMIZERS)).known:
        run.optim.name = optimizer
    if (layerwise := switched_on(reader, {"galore_layerwise": True, "apollo_layerwise": True})).known:
        run.optim.in_backward = layerwise
    backend = reader.get("flash_attn", _backend)
    run.attention.backend = backend if backend.known else assume("sdpa", "the default of transformers", "flash_attn")
    _read_weights(reader)
    _read_batch(reader)
    read_trainer_fsdp(reader)
    read_splits(reader, SPLITS)
    if not reader.hints_at(_MEGATRON_WORDS):
        by_own_command = reader.job.program.startswith(("llamafactory-cli", "lmf")) and reader.job.accelerate is None
        by_own_command = by_own_command and not is_set(reader, "use_kt")  # which keeps the experts on the host
        usual = Fact("none", "default") if by_own_command else assume("none", "accelerate's own settings may shard it")
        run.sheet.fill("parallel.sharding", usual)
        reader.defaults({"parallel.model_split": 1})
    else:  # Megatron's trainer has precisions, optimizers and a use of experts of its own
        run.precision.weights = Fact.unknown(reason="it is up to Megatron")
        run.parallel.model_split = run.parallel.model_split.assumed("experts may be spread further")


def _read_loader(reader: Reader) -> None:
    config, version = reader.run.config, reader.packages.release("llamafactory")
    if config.loader.known and version is None:
        config.loader = config.loader.assumed("LLaMA-Factory before 0.9.4 used PyYAML")
    elif config.loader.known and version and version < (0, 9, 4):
        config.loader = Fact(PYYAML.name, "default")


def _read_weights(reader: Reader) -> None:
    """The weights that train are cast to fp32, and the others stay as they were loaded."""
    precision = reader.run.precision
    kind = reader.get("finetuning_type", values.text, "lora")
    read_tuning(reader, kind, rank="lora_rank", targets="lora_target")
    pure = switched_on(reader, {"pure_bf16": "bf16"})
    compute = either(pure, switched_on(reader, arguments.MIXED_PRECISION))
    upcast = kind.get("") == "full" and not pure.known and not is_set(reader, "use_badam")
    usual = assume(
        "fp32" if upcast else "bf16", "neither `bf16` nor `fp16` is on, though a launcher may set one", "bf16"
    )
    precision.compute = either(compute, usual)
    precision.weights = derive(lambda _: "fp32", kind) if upcast else derive(lambda each: each, precision.compute)


def _read_batch(reader: Reader) -> None:
    run = reader.run
    arguments.read_micro_batch(reader, "per_device_train_batch_size", Fact(8, "default"))
    stage = reader.get("stage", values.text, "sft")
    paired, reference = STAGES.get(stage.get(""), (False, False))
    needs_none = stage.get("") == "dpo" and reader.get("pref_loss", str).get("") in ("orpo", "simpo")
    run.batch.paired, run.memory.reference_model = restate(stage, paired), restate(stage, reference and not needs_none)
    packing = reader.get("packing", values.flag, stage.get("") == "pt")
    packing = either(switched_on(reader, {"neat_packing": True}), packing)
    arguments.read_rows(reader, packing if stage.get("") in ("pt", "sft") else Fact(False, "default"))
    if stage.get("") != "pt":
        reader.defaults({"data.pad_multiple": 8})


DIALECT = Dialect(
    "llamafactory",
    recognises,
    read,
    loader=Loader("omegaconf"),  # it leaves `${x}` as it is
    programs=r"(llamafactory-cli|lmf|llamafactory\.cli) (train|sft|dpo|rm)|(.*/)?llamafactory/launcher\.py",
)
