"""nanotron, with the keys of 2024 and of 2026. Read at commit 2411b022."""

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, assume
from preflight.core.records import replace
from preflight.dialects.dialect import PYYAML, Dialect
from preflight.dialects.reader import Key, Reader
from preflight.dialects.stating import fill_head_dim, implied, product

_SCHEDULER = "optimizer.learning_rate_scheduler"
_SHAPE = "model.model_config"
_BACKEND = values.choice({"flash": r".*(flash|ring).*", "flex": r"flex.*", "sdpa": "sdpa", "other": r"\w+"})

KEYS = (
    Key("batch.micro", "tokens.micro_batch_size"),
    Key("batch.accumulation", "tokens.batch_accumulation_per_replica"),
    Key("data.seq_len", "tokens.sequence_length"),
    Key("schedule.steps", "tokens.train_steps"),
    Key("schedule.warmup_steps", f"{_SCHEDULER}.lr_warmup_steps", 0),
    Key("optim.lr", f"{_SCHEDULER}.learning_rate"),
    Key("optim.name", "optimizer.optimizer_factory.name", "adamw"),
    Key("optim.eps", "optimizer.optimizer_factory.adam_eps optimizer.adam_eps"),
    Key("optim.beta1", "optimizer.optimizer_factory.adam_beta1 optimizer.adam_beta1"),
    Key("optim.beta2", "optimizer.optimizer_factory.adam_beta2 optimizer.adam_beta2"),
    Key("optim.weight_decay", "optimizer.weight_decay"),
    Key("schedule.min_lr", f"{_SCHEDULER}.min_decay_lr"),
    Key("optim.fused", "optimizer.optimizer_factory.torch_adam_is_fused optimizer.torch_adam_is_fused"),
    Key("precision.compute", "model.dtype", "bf16"),
    Key("precision.weights", "model.dtype", "bf16"),
    Key("precision.master", "optimizer.accumulate_grad_in_fp32"),
    Key("attention.backend", f"{_SHAPE}._attn_implementation", "flash", _BACKEND),
    Key("memory.checkpointing", "parallelism.recompute_layer", False),
    Key(
        "parallel.sharding", "optimizer.zero_stage", parse=lambda stage: "optimizer" if values.whole(stage) else "none"
    ),
    Key("parallel.data", "parallelism.dp"),
    Key("parallel.tensor", "parallelism.tp"),
    Key("parallel.pipeline", "parallelism.pp"),
    Key("parallel.context", "parallelism.context_parallel_size", 1),
    Key("parallel.expert", "parallelism.expert_parallel_size", 1),
    Key("checkpoint.interval", "checkpoints.checkpoint_interval"),
    Key("checkpoint.dir", "checkpoints.checkpoints_path"),
    Key("checkpoint.uploaded", "s3_upload.upload_s3_path", False, bool),
    Key("checkpoint.resume", "checkpoints.resume_checkpoint_path", False, bool),
)

SHAPE_KEYS = (
    Key("model.layers", f"{_SHAPE}.num_hidden_layers"),
    Key("model.hidden", f"{_SHAPE}.hidden_size"),
    Key("model.heads", f"{_SHAPE}.num_attention_heads"),
    Key("model.kv_heads", f"{_SHAPE}.num_key_value_heads {_SHAPE}.num_kv_heads {_SHAPE}.num_attention_heads"),
    Key("model.ffn", f"{_SHAPE}.moe_config.moe_intermediate_size {_SHAPE}.intermediate_size"),
    Key("model.vocab", f"{_SHAPE}.vocab_size"),
    Key("model.experts", f"{_SHAPE}.moe_config.num_experts {_SHAPE}.moe_num_experts", 0),
    Key("model.active_experts", f"{_SHAPE}.moe_config.top_k {_SHAPE}.num_experts_per_tok"),
)

ALWAYS: dict[str, object] = {
    "hardware.device": "cuda",
    "model.frozen": False,
    "model.quantized_bits": None,
    "model.resize_embeddings": False,
    "lora.rank": None,
    "batch.token_budget": None,
    "batch.paired": False,
    "memory.chunked_loss": False,
    "memory.offload": False,
    "parallel.engine": "megatron",  # its design: gradients add up in one lasting buffer
    "memory.reference_model": False,
    "checkpoint.keep": None,
}


def recognises(document: Document) -> bool:
    return document.has("tokens.batch_accumulation_per_replica") or (
        document.has("tokens.micro_batch_size") and document.has("parallelism.dp")
    )


def read(reader: Reader) -> None:
    run = reader.run
    reader.apply(KEYS)
    reader.defaults(ALWAYS)
    run.checkpoint.enabled = implied(True, run.checkpoint.interval)
    run.checkpoint.at_end = reader.get("checkpoints.save_final_state", values.flag)
    run.sheet.fill("checkpoint.at_end", assume(True, "the default of current versions", "checkpoints.save_final_state"))
    _read_model(reader)
    _read_data(reader)
    _read_world(reader)


def _read_model(reader: Reader) -> None:
    model, document = reader.run.model, reader.document
    if (start := reader.get("model.init_method.path", bool)).known:
        model.pretrained = start
    elif reader.run.checkpoint.resume.get(True) and not reader.get("checkpoints.load_optimizer", values.flag).get(True):
        model.pretrained = Fact.unknown(reason="weights without their optimizer may start more pre-training or tuning")
    else:
        model.pretrained = Fact(False, "default")
    if not document.has(f"{_SHAPE}.num_attention_heads"):  # Mamba, or the shape is in a checkpoint
        return
    reader.apply(SHAPE_KEYS)
    fill_head_dim(reader.run)
    is_starcoder = document.has(f"{_SHAPE}.is_starcoder2_config", f"{_SHAPE}.activation_function")
    model.tied = reader.get(f"{_SHAPE}.tie_word_embeddings", values.flag, is_starcoder)
    reader.defaults({"model.gated": not is_starcoder})
    if document.has(f"{_SHAPE}.moe_config.layers"):
        model.experts = model.experts.assumed("only some layers may have experts")


def _read_data(reader: Reader) -> None:
    """From the first stage. Files of early 2024 have one `data` section instead."""
    data, root = reader.run.data, reader.document.root
    first = reader.of(replace(reader.document, root=root.at("data_stages", 0) or root))
    data.workers = first.get("data.num_loading_workers", values.whole, 1)
    if (tuning := first.get("data.dataset.sft_dataloader", values.flag)).get(False):
        data.varying = data.padded = tuning.assumed("chat rows are not packed")
    reader.defaults({"data.varying": False, "data.padded": False})


def _read_world(reader: Reader) -> None:
    """The degrees settle the number of GPUs: nanotron refuses any other."""
    parallel = reader.run.parallel
    degrees = [parallel.tensor, parallel.pipeline, parallel.context]
    parallel.model_split = product(*degrees)
    world = product(parallel.data, *degrees)
    if parallel.expert.get(1) > 1:
        world = world.assumed("older versions multiply the world's size by the degree of expert parallelism")
    parallel.gpus = world


DIALECT = Dialect("nanotron", recognises, read, loader=PYYAML, programs=r"(.*/)?nanotron/run_train\.py")
