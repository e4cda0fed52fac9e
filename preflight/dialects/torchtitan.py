"""torchtitan's TOML, from 2024 until it was removed after 0.2.2. Read in 0.1.0, 0.2.2 and at commit 3e3909a0."""

import posixpath
import re

from preflight.catalog.models import find_model
from preflight.catalog.shape import Shape
from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.records import replace
from preflight.dialects.dialect import Dialect
from preflight.dialects.reader import Key, Reader
from preflight.dialects.stating import forget_defaults, implied, product, recomputed_share, state_shape


def _degree(name: str) -> str:
    """The degrees were under [training] and [experimental] before they had a section."""
    return " ".join(f"{section}.{name}_degree" for section in ("parallelism", "training", "experimental"))


def _count_or_unset(raw: object) -> int | None:
    return None if str(raw).startswith("-") else values.count(raw)


KEYS = (
    Key("batch.micro", "training.local_batch_size training.batch_size", 8),
    Key("data.seq_len", "training.seq_len", 2048),
    Key("data.workers", "training.dataloader.num_workers", 0),
    Key("data.prefetch", "training.dataloader.prefetch_factor"),
    Key("schedule.steps", "training.steps", 10_000),
    Key("schedule.warmup_steps", "lr_scheduler.warmup_steps training.warmup_steps", 200),
    Key("optim.name", "optimizer.name", "adamw"),
    Key("optim.lr", "optimizer.lr", 8e-4),
    Key("optim.eps", "optimizer.eps", 1e-8),
    Key("optim.beta1", "optimizer.beta1"),
    Key("optim.beta2", "optimizer.beta2"),
    Key("optim.weight_decay", "optimizer.weight_decay"),
    Key("optim.in_backward", "optimizer.early_step_in_backward", False),
    # FSDP casts the weights themselves, so no activation stays in the type that they are stored in.
    Key("precision.compute", "training.mixed_precision_param", "bf16"),
    Key("precision.weights", "training.mixed_precision_param", "bf16"),
    Key("precision.master", "training.dtype", True, lambda raw: values.dtype(raw) == "fp32"),
    Key("memory.offload", "training.enable_cpu_offload", False),
    Key("parallel.tensor", _degree("tensor_parallel"), 1),
    Key("parallel.pipeline", _degree("pipeline_parallel"), 1),
    Key("parallel.context", _degree("context_parallel"), 1),
    Key("parallel.expert", _degree("expert_parallel"), 1),
    Key("parallel.replicate", _degree("data_parallel_replicate"), 1),
    Key("checkpoint.enabled", "checkpoint.enable checkpoint.enable_checkpoint", False),
    Key("checkpoint.keep", "checkpoint.keep_latest_k", 10, lambda raw: values.whole(raw) or None),
)

ALWAYS: dict[str, object] = {
    "hardware.device": "cuda",
    "model.frozen": False,
    "model.quantized_bits": None,
    "model.resize_embeddings": False,
    "lora.rank": None,
    "batch.token_budget": None,
    "batch.paired": False,
    "data.varying": False,
    "data.padded": False,
    "memory.chunked_loss": False,
    "memory.reference_model": False,
    "parallel.engine": "fsdp2",
}

# A family's flavours by their names in the catalogue.
FAMILIES = {"llama2": "Llama-2-{}", "llama3": "Llama-3.1-{}", "qwen3": "Qwen3-{}", "gpt_oss": "gpt-oss-{}"}
PRESETS = {
    "llama3/debugmodel": Shape(6, 256, 16, 16, 16, 768, 2048),
    "qwen3/debugmodel": Shape(8, 256, 16, 8, 128, 3072, 2048, tied=True),
}
# Mixtures of experts, with their sizes: a Shape leaves out their shared experts, dense layers and latent attention.
MIXTURES = {
    "llama4/17bx16e": (Shape(48, 5120, 40, 8, 128, 8192, 202_048, experts=16, active_experts=1), 108e9),
    "llama4/17bx128e": (Shape(48, 5120, 40, 8, 128, 8192, 202_048, experts=128, active_experts=1), 401e9),
    "deepseek_v3/16B": (Shape(27, 2048, 16, 16, 128, 1408, 102_400, experts=64, active_experts=6), 15.7e9),
    "deepseek_v3/236B": (Shape(60, 5120, 128, 128, 128, 1536, 102_400, experts=160, active_experts=6), 236e9),
    "deepseek_v3/671B": (Shape(61, 7168, 128, 128, 128, 2048, 129_280, experts=256, active_experts=8), 671e9),
}
_FORKS_ACCUMULATION = "training.gradient_accumulation_steps"  # not torchtitan's own, but forks such as flame add it
ATTENTION_ENDINGS = {"flex": "flex", "flex_attn": "flex", "irope": "flex", "varlen": "flash", "varlen_attn": "flash"}


def recognises(document: Document) -> bool:
    return document.has("model.flavor") and document.has("job", "training", "parallelism", "activation_checkpoint")


def read(reader: Reader) -> None:
    reader.apply(KEYS)
    reader.defaults(ALWAYS)
    _read_model(reader)
    _read_world(reader)
    _read_batch(reader)
    _read_recomputation(reader)
    _read_compilation(reader)
    _read_saving(reader)
    fused = reader.get("optimizer.implementation optimizer.fused", lambda raw: str(raw).lower() in ("fused", "true"))
    reader.run.optim.fused = fused if fused.known else assume(True, "the default from 0.1.0 on")
    if reader.document.has("module"):
        forget_defaults(reader.run, "torchtitan's config was not read")


def _read_model(reader: Reader) -> None:
    run = reader.run
    family, flavor = reader.get("model.name", values.text, "llama3"), reader.get("model.flavor", str)
    start = reader.get("checkpoint.initial_load_path", bool, False)
    run.model.pretrained = start if start.get(True) else reader.get("checkpoint.initial_load_in_hf", values.flag, False)
    if (hub_name := reader.get("hf_transformers.model", values.text)).known:
        run.model.name = hub_name.assumed("the flavour may change its shape")
        return
    if not (family.known and flavor.known):
        return
    run.model.name = restate(flavor, f"{family}/{flavor}")
    if family.value == "flux":  # a diffusion model, which leaves `seq_len` unused
        run.data.seq_len = Fact.unknown(reason="its rows are images")
        run.data.image_size = reader.get("training.img_size", values.count, 256)
        return
    size, _, ending = flavor.value.partition("_")
    if ending and ending not in ATTENTION_ENDINGS:
        return
    # Experiments wrap a family under a longer name: simple_fsdp.llama3, llama3_ft.
    plain = re.sub(r"^\w+\.|_(ft|simple_fsdp)$", "", family.value)
    if ending or plain in ("llama2", "llama3", "qwen3"):
        run.attention.backend = implied(ATTENTION_ENDINGS.get(ending, "sdpa"), flavor)
    if shape := PRESETS.get(f"{plain}/{size}"):
        state_shape(run, shape, flavor.assumed("the debug models differ between versions"))
    elif mixture := MIXTURES.get(f"{plain}/{size}"):
        state_shape(run, mixture[0], flavor)
        run.model.params = implied(round(mixture[1]), flavor)
    elif known := find_model(FAMILIES.get(plain, "").format(size)):
        run.model.base = implied(known.hub_id, flavor)
    if plain == "qwen3":
        run.model.qk_norm = implied(True, family)


def _read_world(reader: Reader) -> None:
    """A shard degree of -1 takes the GPUs that the other degrees leave, so only another value settles their number."""
    parallel = reader.run.parallel
    degrees = [parallel.tensor, parallel.pipeline, parallel.context]
    parallel.model_split = product(*degrees)
    shards = reader.get(_degree("data_parallel_shard"), _count_or_unset, None)
    if shards.get(None):
        parallel.data = replace(product(restate(shards, shards.value or 1), parallel.replicate), key=shards.key)
        parallel.gpus = product(parallel.data, *degrees)
    policy = reader.get("parallelism.fsdp_reshard_after_forward", str, "default")
    if shards.get(None) == 1 and parallel.context.get(0) == 1:
        parallel.sharding = restate(shards, "none")
    elif parallel.pipeline.get(1) > 1 and policy.get("") == "default":  # so as not to gather for each micro-batch
        parallel.sharding = implied("gradients", parallel.pipeline)
    else:
        parallel.sharding = derive(lambda policy: "gradients" if policy == "never" else "full", policy)
    parallel.shards_embeddings = assume(True, "they are units of their own from 0.2 on")
    parallel.defers_reduction = derive(lambda stages: stages > 1, parallel.pipeline)


def _read_batch(reader: Reader) -> None:
    batch, pipeline = reader.run.batch, reader.run.parallel.pipeline
    local = batch.micro
    if pipeline.get(1) > 1:  # the local batch goes through the stages in pieces
        pieces = reader.get("experimental.pipeline_parallel_microbatches", values.count)
        if pieces.known or reader.document.has("experimental.pipeline_parallel_degree"):
            batch.micro = derive(
                lambda rows, pieces: max(1, rows // pieces), local, pieces if pieces.known else pipeline
            )
        else:
            batch.micro = reader.get("parallelism.pipeline_parallel_microbatch_size", values.count, 1)
    total = reader.get("training.global_batch_size", _count_or_unset, None)
    if total.get(1) is not None:
        batch.total = restate(total, total.get(1) or 1)
    elif reader.document.has(_FORKS_ACCUMULATION):
        batch.accumulation = reader.get(_FORKS_ACCUMULATION, values.count)
    else:
        batch.accumulation = derive(lambda rows, micro: max(1, rows // micro), local, batch.micro)


def _read_recomputation(reader: Reader) -> None:
    memory = reader.run.memory
    modes = values.one_of("none", "selective", "full", "memory_budget")
    mode = reader.get("activation_checkpoint.mode", modes, "selective")
    memory.checkpointing = derive(lambda mode: mode != "none", mode)
    if mode.get("") == "selective":
        memory.recomputed = reader.get("activation_checkpoint.selective_ac_option", recomputed_share, 0.5)
        memory.by_operator = reader.get("activation_checkpoint.selective_ac_option", lambda raw: raw == "op", False)
    elif mode.get("") == "memory_budget":
        kept = reader.get("activation_checkpoint.memory_budget", values.fraction, 0.5)
        memory.recomputed = derive(lambda kept: 1 - kept, kept)
    memory.recomputed = memory.recomputed.assumed("a rough share")


def _read_compilation(reader: Reader) -> None:
    memory = reader.run.memory
    switch = reader.get("compile.enable training.compile", values.flag, False)
    parts: Fact[tuple[str, ...]] = reader.get("compile.components", values.names, ("model", "loss"))
    memory.compiled = derive(lambda on, parts: on and "model" in parts, switch, parts)
    memory.compiled_loss = derive(lambda on, parts: on and "loss" in parts, switch, parts)
    if switch.get(False) and not reader.document.has("compile.enable"):
        memory.compiled_loss = memory.compiled_loss.assumed("the releases of 2024 compile only the model")


def _read_saving(reader: Reader) -> None:
    checkpoint = reader.run.checkpoint
    if (load_only := reader.get("checkpoint.load_only", values.flag)).get(False):
        checkpoint.enabled = replace(implied(False, load_only), key="checkpoint.enable")
    checkpoint.at_end = checkpoint.enabled
    if reader.get("checkpoint.interval_type", str, "steps").get("") == "steps":
        checkpoint.interval = reader.get("checkpoint.interval", values.count, 500)
    parts = reader.get("job.dump_folder", str, "./outputs"), reader.get("checkpoint.folder", str, "checkpoint")
    checkpoint.dir = replace(derive(posixpath.join, *parts), key=parts[0].key)


DIALECT = Dialect("torchtitan", recognises, read, programs=r"torchtitan\.train|(.*/)?torchtitan/train\.py")
