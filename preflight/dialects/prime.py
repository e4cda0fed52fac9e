"""Prime (PrimeIntellect's zeroband), in its 2024 and 2025 schemas. Read at commits 36d1d356 and de5b9317."""

from preflight.catalog.shape import Shape
from preflight.core import values
from preflight.core.document import Document, Problem
from preflight.core.fact import Fact, assume, restate
from preflight.dialects.dialect import Dialect
from preflight.dialects.reader import Key, Reader
from preflight.dialects.stating import state_shape

KEYS = (
    Key("model.name", "name_model", "150M"),
    Key("batch.micro", "train.micro_bs", 1),
    Key("batch.per_node", "optim.batch_size", 512),
    Key("data.seq_len", "data.seq_length", 1024),
    Key("data.workers", "data.num_workers", 4),
    Key("schedule.steps", "optim.total_steps", 88_000),
    Key("schedule.warmup_steps", "optim.warmup_steps", 1000),
    Key("optim.name", "optim.optim.type", "adamw"),
    Key("optim.beta1", "optim.optim.betas1 optim.adam_betas1"),
    Key("optim.beta2", "optim.optim.betas2 optim.adam_betas2"),
    Key("optim.weight_decay", "optim.optim.weight_decay optim.weight_decay"),
    Key("memory.chunked_loss", "train.fused_linear_ce", False),
    Key("memory.compiled", "train.torch_compile", True),
    Key("memory.offload", "train.fsdp_cpu_offload", False),
    # 2 or more wraps only the first layer, through a counter bug in utils/activation_ckpt.py.
    Key("memory.checkpointing", "train.ac_ckpt", False, lambda raw: str(raw).lower() in ("true", "1")),
    Key(
        "parallel.sharding",
        "train.reshard_after_forward",
        "full",
        lambda on: "full" if values.flag(on) else "gradients",
    ),
    Key("checkpoint.interval", "ckpt.interval", None),
    Key("checkpoint.keep", "ckpt.topk", None),
    Key("checkpoint.dir", "ckpt.path"),
    Key("checkpoint.uploaded", "ckpt.remote.path", False, bool),
    Key("checkpoint.resume", "ckpt.resume", False, bool),
)

ALWAYS: dict[str, object] = {
    "hardware.device": "cuda",
    "model.type": "llama",
    "model.pretrained": False,
    "model.frozen": False,
    "model.qk_norm": False,
    "model.quantized_bits": None,
    "model.resize_embeddings": False,
    "lora.rank": None,
    "optim.fused": False,
    "optim.in_backward": False,
    "batch.token_budget": None,
    "batch.paired": False,
    "data.varying": False,
    "data.padded": False,
    "precision.compute": "bf16",
    # FSDP casts the weights themselves, so unlike under autocast no activation stays in fp32.
    "precision.weights": "bf16",
    "precision.master": True,
    "attention.cudnn": True,
    "memory.reference_model": False,
    "memory.compiled_loss": False,
    "parallel.engine": "fsdp2",
    "parallel.model_split": 1,
    "checkpoint.at_end": False,
}

VOCABULARY = {"llama2": 32_000, "llama3": 128_256}
FAKE_VOCABULARY = 1024

# hidden, layers, heads, kv heads, ffn
PRESETS = {
    "llama2": {
        "debugmodel": (256, 2, 8, 8, 768),
        "70M": (512, 6, 8, 8, 1536),
        "150M": (1024, 12, 16, 16, 2816),
        "271M": (1024, 16, 8, 8, 2816),
        "1B": (2048, 18, 16, 16, 5632),
        "7B": (4096, 32, 32, 32, 11008),
        "10B": (5120, 32, 40, 40, 13824),
        "13B": (5120, 40, 40, 40, 13824),
        "26B": (5120, 80, 40, 40, 13824),
        "70B": (8192, 80, 64, 8, 28672),
    },
    "llama3": {
        "debugmodel": (256, 8, 16, 16, 768),
        "1B": (2048, 18, 16, 8, 7168),
        "10B": (4096, 42, 32, 8, 14336),
        "70B": (8192, 80, 64, 8, 28672),
    },
}


def recognises(document: Document) -> bool:
    """Home-grown trainers use either of these names too, so one alone is not enough."""
    signs = ("name_model", "train.micro_bs", "type_model", "diloco", "train.ac_ckpt", "train.reshard_after_forward")
    if document.has("model", "optimizer"):
        return False
    return document.has(*signs[:2]) and sum(document.has(key) for key in (*signs, "optim.batch_size")) >= 2


def read(reader: Reader) -> None:
    run, document = reader.run, reader.document
    reader.apply(KEYS)
    reader.defaults(ALWAYS)
    old_schema = document.has("optim.lr", "optim.adam_betas1", "optim.weight_decay", "train.sequence_packing")
    run.optim.lr = reader.get("optim.lr" if old_schema else "optim.optim.lr", values.number, 4e-4)
    run.attention.backend = reader.get("train.attn_fn", values.attention_backend, "flash" if old_schema else "flex")
    interval = run.checkpoint.interval
    run.checkpoint.enabled = restate(interval, interval.get(None) is not None)
    if document.has("diloco"):
        run.parallel.nodes = assume(1, "DiLoCo peers step alone between outer steps")
    _read_model(reader)


def _read_model(reader: Reader) -> None:
    name = reader.run.model.name
    family = reader.get("type_model", values.one_of(*PRESETS), "llama3")
    if not (name.known and family.known):
        return
    presets = PRESETS[family.value]
    if name.value not in presets:
        if span := name.span or family.span:
            choices = ", ".join(presets)
            reader.run.invalid.append(Problem(f"`name_model`: {family} has no {name}; it has {choices}", span))
        reader.run.model.params = Fact.unknown(reason=f"Prime's {family} has no {name}")
        return
    hidden, layers, heads, kv_heads, ffn = presets[name.value]
    fake = name.value == "debugmodel" and reader.get("data.fake", values.flag).get(False)
    vocab = FAKE_VOCABULARY if fake else VOCABULARY[family.value]
    shape = Shape(layers, hidden, heads, kv_heads, hidden // heads, ffn, vocab)
    state_shape(reader.run, shape, name)


DIALECT = Dialect(
    "prime", recognises, read, programs=r"(.*/)?zeroband/train\.py|zeroband\.train", in_order=True, loose_flags=True
)
