"""The layout of `USE_V1=1`, which has a training loop of its own and no TrainingArguments."""

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, assume, derive, restate
from preflight.dialects.deepspeed_link import read_named_config
from preflight.dialects.hf import arguments
from preflight.dialects.hf.weights import quantized_bits
from preflight.dialects.llamafactory.tuning import read_tuning
from preflight.dialects.reader import Key, Reader
from preflight.dialects.splits import read_splits
from preflight.dialects.switches import is_set

KEYS = (
    Key("model.name", "model"),
    Key("batch.micro", "micro_batch_size", 1),
    Key("batch.total", "global_batch_size"),
    Key("data.seq_len", "cutoff_len", 2048),
    Key("optim.name", "optim_config.name", "adamw"),
    Key("optim.lr", "learning_rate", 1e-4),
    Key("schedule.epochs", "num_train_epochs", 3.0),
    Key("precision.compute", "bf16", "bf16", lambda raw: "bf16" if values.flag(raw) else "fp32"),
    Key("attention.backend", "flash_attn", "sdpa", arguments.attention_backend),
    Key("memory.checkpointing", "enable_activation_checkpointing", True),
    Key("checkpoint.dir", "output_dir"),
    Key("checkpoint.interval", "save_steps", None, arguments.limit),
    Key("checkpoint.keep", "save_total_limit", None, arguments.limit),
    Key("checkpoint.resume", "resume_from_checkpoint", False, arguments.is_given),
)
ALWAYS: dict[str, object] = {
    "model.pretrained": True,
    "optim.paged": False,
    "precision.master": False,
    "checkpoint.at_end": True,
    "checkpoint.uploaded": False,
}
_OWN_KEYS = ("dist_config", "peft_config", "kernel_config", "quant_config", "cutoff_len", "sample_backend")


def recognises(document: Document) -> bool:
    model, data = document.find("model"), document.find("train_dataset")
    are_names = model is not None and data is not None and not (model.children or data.children)
    return are_names and document.has(*_OWN_KEYS)


def read(reader: Reader) -> None:
    run = reader.run
    reader.apply(KEYS)
    reader.defaults(ALWAYS)
    arguments.read_length(reader, "max_steps")
    _read_weights(reader)
    _read_sharding(reader)
    run.checkpoint.enabled = restate(run.checkpoint.interval, bool(run.checkpoint.interval.get(None)))
    if is_set(reader, "save_epochs"):
        run.checkpoint.enabled = reader.get("save_epochs", bool)
    if not is_set(reader, "global_batch_size"):
        reader.defaults({"batch.accumulation": 1})
    strategy = reader.get("batching_strategy", str, "normal").get("")
    if not strategy.startswith("dynamic"):
        reader.defaults({"batch.token_budget": None})
    compares = reader.job.program.endswith((" dpo", " rm")) or reader.hints_at(r"^pref_")
    run.batch.paired = run.memory.reference_model = assume(compares, "the command's verb picks the trainer")
    arguments.read_rows(reader, Fact(False, "default", key="batching_strategy"))
    if "padding_free" in strategy:
        run.data.padded = reader.get("batching_strategy", lambda _: False)


def _read_weights(reader: Reader) -> None:
    run = reader.run
    kind = reader.get("peft_config.name", values.text, "full")
    read_tuning(reader, kind, rank="peft_config.r", targets="peft_config.target_modules")
    usual_bits = 4 if is_set(reader, "quant_config") else None
    run.model.quantized_bits = reader.get("quant_config.quantization_bit", quantized_bits, usual_bits)
    loaded = assume("bf16", "the checkpoint's own type")
    run.precision.weights = derive(lambda _: "fp32", kind) if kind.get("") == "full" else loaded


def _read_sharding(reader: Reader) -> None:
    engine = reader.get("dist_config.name", values.text, "")
    read_splits(reader, {"parallel.context": "cp_size dist_config.cp_size"})
    if not reader.hints_at(r"(ep|mp_\w+)_size"):
        reader.defaults({"parallel.model_split": 1})
    if engine.get("") == "deepspeed":
        read_named_config(reader, ("dist_config", "config_file"))
    elif engine.known:
        reader.run.parallel.sharding = restate(engine, "full" if engine.value else "none")
        if not reader.hints_at("offload"):
            reader.defaults({"memory.offload": False})
