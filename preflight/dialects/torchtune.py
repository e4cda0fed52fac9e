"""torchtune. Read in 0.3.1 and at commit bd2a0fc7.

No key names the recipe. For a config alone it is only assumed, from the comments and the name of the file.
"""

import re
from pathlib import PurePath

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.records import replace
from preflight.dialects.dialect import OMEGACONF, Dialect
from preflight.dialects.reader import Key, Reader
from preflight.dialects.stating import fill_head_dim, forget_defaults, implied, product, recomputed_share
from preflight.dialects.torchtune_models import built_model, built_params


def _trainer(key: str) -> str:
    """Asynchronous GRPO keeps the trainer's keys in a section."""
    return f"{key} training.{key}"


def _model(key: str) -> str:
    return f"model.{key} policy_model.{key}"


_OPTIMIZER = _trainer("optimizer._component_")

KEYS = (
    Key("model.name", f"{_trainer('checkpointer.checkpoint_dir')} {_model('_component_')}"),
    Key("model.layers", _model("num_layers")),
    Key("model.hidden", _model("embed_dim")),
    Key("model.heads", _model("num_heads")),
    Key("model.kv_heads", _model("num_kv_heads")),
    Key("model.head_dim", _model("head_dim")),
    Key("model.ffn", _model("intermediate_dim")),
    Key("model.vocab", _model("vocab_size")),
    Key("model.resize_embeddings", "resize_token_embeddings", False),
    Key("batch.micro", _trainer("batch_size")),
    Key("batch.accumulation", "gradient_accumulation_steps", 1),
    Key("data.seq_len", "tokenizer.max_seq_len dataset.max_seq_len"),
    Key("data.workers", "dataloader.num_workers", 0),
    Key("optim.name", _OPTIMIZER, parse=lambda raw: values.optimizer(str(raw).rpartition(".")[2])),
    Key("optim.paged", _OPTIMIZER, parse=lambda raw: "Paged" in str(raw)),
    Key("optim.fused", _trainer("optimizer.fused"), False),
    Key("optim.foreach", _trainer("optimizer.foreach")),
    Key("optim.in_backward", "optimizer_in_bwd", False),
    Key("optim.lr", _trainer("optimizer.lr")),
    Key("optim.eps", _trainer("optimizer.eps")),
    Key("optim.beta1", _trainer("optimizer.betas")),
    Key("optim.beta2", _trainer("optimizer.betas")),
    Key("optim.weight_decay", _trainer("optimizer.weight_decay")),
    Key("schedule.epochs", "epochs"),
    Key("schedule.warmup_steps", "lr_scheduler.num_warmup_steps"),
    Key("precision.compute", "dtype"),
    Key("precision.weights", "dtype"),
    Key("precision.adapters", "dtype"),
    Key("lora.dropout", "model.lora_dropout", 0.0),
    Key("memory.compiled", "compile.model compile", False, lambda raw: isinstance(raw, dict) or values.flag(raw)),
    Key("memory.compiled_loss", "compile.loss compile", False, lambda raw: isinstance(raw, dict) or values.flag(raw)),
    Key("attention.dropout", _model("attn_dropout"), 0.0),
    Key("memory.checkpointing", _trainer("enable_activation_checkpointing"), False),
    Key("memory.activation_offload", _trainer("enable_activation_offloading"), False),
    Key("memory.offload", "fsdp_cpu_offload fsdp.cpu_offload", False),
    Key("parallel.shards_embeddings", "custom_sharded_layers", False, bool),
    Key("parallel.tensor", "tensor_parallel_dim", 1),
    Key("parallel.context", "context_parallel_dim", 1),
    Key("parallel.replicate", "data_parallel_replicate_dim", 1),
    Key("checkpoint.interval", _trainer("save_every_n_steps"), None),
    Key("checkpoint.keep", _trainer("checkpointer.keep_last_n_checkpoints"), None),
    Key("checkpoint.dir", f"{_trainer('checkpointer.output_dir')} output_dir"),
    Key("checkpoint.resume", "resume_from_checkpoint", False),
)

ALWAYS: dict[str, object] = {
    "model.pretrained": True,
    "batch.token_budget": None,
    "precision.master": False,
    "precision.nested_scales": True,
    "parallel.engine": "fsdp2",
    "checkpoint.enabled": True,
    "checkpoint.at_end": True,
    "checkpoint.uploaded": False,
}

_COMPONENTS = ("model", "policy_model", "tokenizer", "checkpointer", "dataset", "loss")
_PARTS = ("decoder", "encoder", "fusion")
_TRAINING_RECIPE = r"tune run \S*(finetune|dpo|qat|knowledge_distillation)\S*"


def recognises(document: Document) -> bool:
    """Generation, evaluation and quantization have components too, but no optimizer."""
    nodes = (document.find(f"{section}._component_") for section in _COMPONENTS)
    is_torchtune = any(node is not None and str(node.value).startswith("torchtune.") for node in nodes)
    return is_torchtune and document.has("optimizer", "training.optimizer")


def read(reader: Reader) -> None:
    run = reader.run
    reader.apply(KEYS)
    reader.defaults(ALWAYS)
    _read_model(reader)
    _read_lora(reader)
    _read_rows(reader)
    _read_loss(reader)
    _read_world(reader)
    if reader.get("device", str).get("").startswith(("cuda", "cpu", "mps", *values.UNPROBED_DEVICES)):
        run.hardware.device = reader.get("device", values.device)
    if "Offload" in reader.get(_OPTIMIZER, str).get(""):  # torchao's CPUOffloadOptimizer
        run.memory.offload = assume(True, "the optimizer keeps its state on the host")
        run.memory.weight_offload = Fact(False, "default")
    if reader.get("ac_mode", str).get("") in ("full", "selective") and not run.memory.checkpointing.get(False):
        run.memory.checkpointing = implied(True, reader.get("ac_mode", str))
        run.memory.recomputed = reader.get("ac_option", recomputed_share).assumed("a rough share")
        run.memory.by_operator = reader.get("ac_option", lambda raw: raw == "op", False)
    if run.checkpoint.interval.get(1) is None:
        run.checkpoint.interval_epochs = reader.get("save_every_n_epochs", values.count, 1)
    if not reader.document.has(*_OPTIMIZER.split()):  # as with `--config llama3/8B_lora`, which is in the package
        forget_defaults(run, "torchtune's config was not read")
    if (alone := _single_device(reader)).get(False):
        run.parallel.gpus, run.parallel.sharding = restate(alone, 1), restate(alone, "none")


def _read_model(reader: Reader) -> None:
    run = reader.run
    builder = reader.get(_model("_component_"), str)
    if known := built_model(builder.get("")):
        run.model.base = implied(known.hub_id, builder)
    elif params := built_params(builder.get("")):
        run.model.params = implied(params, builder)
    fill_head_dim(run)
    if builder.get("").startswith("torchtune.models.gemma2."):  # it caps its attention logits, which SDPA cannot do
        run.attention.backend = implied("eager", builder)
    # The multimodal builders say which parts train: true, false, or with LoRA "full", "lora" and "frozen".
    parts = [reader.get(f"model.{part}_trainable", lambda raw: str(raw).lower()) for part in _PARTS]
    if frozen := [part for part in parts if part.get("") in ("false", "frozen")]:
        run.model.frozen = implied(True, frozen[0])
    elif builder.get("").startswith("torchtune.") and "vision" not in builder.value:
        reader.defaults({"model.frozen": False} | ({"model.gated": True} if run.model.hidden.known else {}))
    teacher = reader.get("teacher_model._component_", str)
    if params := built_params(teacher.get("")):
        run.memory.teacher_params = implied(params, teacher)


def _read_lora(reader: Reader) -> None:
    run = reader.run
    builder = reader.get(_model("_component_"), lambda raw: str(raw).rpartition(".")[2])
    quantized = reader.get("model.quantize_base", values.flag, builder.get("").startswith("qlora_"))
    run.model.quantized_bits = derive(lambda on, _: 4 if on else None, quantized, builder)
    if not (re.match("q?lora_", builder.get("")) or reader.document.has("model.lora_rank", "model.lora_attn_modules")):
        run.lora.rank = implied(None, builder)
        if not reader.get(_model("_component_"), str).get("").startswith("torchtune."):
            run.lora.rank = run.lora.rank.assumed("the model's builder is not torchtune's own")
        return
    run.lora.rank = reader.get("model.lora_rank", values.count, 8)
    run.lora.targets = derive(
        lambda attention, mlp: (
            *(name.replace("output_proj", "o_proj") for name in attention),
            *(("gate_proj", "up_proj", "down_proj") if mlp else ()),
        ),
        reader.get("model.lora_attn_modules", _names),
        reader.get("model.apply_lora_to_mlp", values.flag, False),
    )


def _names(raw: object) -> tuple[str, ...]:
    """A list, or its text on the command line."""
    return tuple(re.findall(r"\w+", raw)) if isinstance(raw, str) else values.names(raw)


def _read_rows(reader: Reader) -> None:
    run, document = reader.run, reader.document
    # A list of datasets is packed when all of them are.
    first = document.root.at("dataset", 0)
    packed = (
        reader.of(replace(document, root=first)).get("packed", values.flag, False)
        if first
        else reader.get("dataset.packed dataloader.packed", values.flag, False)
    )
    run.data.varying = replace(derive(lambda packed: not packed, packed), key=packed.key)
    run.data.padded = Fact(False, "default")  # rows are padded on the right, under the causal mask alone
    flex = assume("flex", "packed rows use flex attention from torch 2.5 on")
    run.sheet.fill("attention.backend", flex if packed.get(False) else implied("sdpa", packed))
    if document.has("ppo_batch_size"):  # `batch_size` is then the rows that are sampled before any step
        rows = reader.get("ppo_batch_size", values.count)
        run.batch.micro = derive(lambda rows, passes: max(1, rows // passes), rows, run.batch.accumulation)
    elif document.has("grpo_samples"):
        run.batch.micro = run.batch.micro.assumed("each prompt becomes `grpo_samples` rows")


def _read_loss(reader: Reader) -> None:
    memory = reader.run.memory
    loss = reader.get(_trainer("loss._component_"), str)
    memory.chunked_loss = derive(lambda name: bool(re.search("Chunked|Linear|Liger", name)), loss)
    reader.run.batch.paired = derive(lambda name: bool(re.search("(DPO|RSO|IPO|SimPO)Loss", name)), loss)
    memory.reference_model = derive(lambda name: bool(re.search("(DPO|RSO|IPO|PPO|GRPO)", name)), loss)
    if reader.document.has("teacher_model") and not memory.teacher_params.known:
        memory.reference_model = assume(True, "the teacher is taken to be of the student's size")


def _read_world(reader: Reader) -> None:
    parallel = reader.run.parallel
    parallel.model_split = product(parallel.tensor, parallel.context)
    shards = reader.get("data_parallel_shard_dim", lambda raw: 0 if str(raw) == "-1" else values.count(raw), 0)
    if shards.get(0):
        parallel.data = replace(product(shards, parallel.replicate), key=shards.key)
        parallel.gpus = product(parallel.data, parallel.model_split)
    reshards = reader.get("fsdp_reshard_after_forward", values.flag, True)
    parallel.sharding = derive(lambda reshards: "full" if reshards else "gradients", reshards)


def _single_device(reader: Reader) -> Fact[bool]:
    if program := reader.job.program:
        return Fact("single_device" in program, "derived")
    source = reader.document.source
    commands = re.findall(r"^\s*#.*\btune run (.*?)--config", source.text, re.MULTILINE)
    if commands:
        return assume("single_device" in commands[0], "the file's comments name a recipe for one device")
    return assume("single_device" in PurePath(source.name).name, "the file is named after a recipe for one device")


DIALECT = Dialect("torchtune", recognises, read, loader=OMEGACONF, programs=_TRAINING_RECIPE)
