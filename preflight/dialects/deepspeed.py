"""DeepSpeed's JSON. Read in DeepSpeed 0.19. `auto` leaves a value to the trainer."""

from typing import Any

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, derive, restate
from preflight.core.run import SHARDING_LEVELS, Run
from preflight.dialects.dialect import Dialect
from preflight.dialects.reader import Reader
from preflight.dialects.splits import read_splits
from preflight.dialects.switches import either, is_unsettled, lenient, switched_on

_SIGNATURE = ("zero_optimization", "train_micro_batch_size_per_gpu", "steps_per_print", "wall_clock_breakdown")
# Enough of the other top-level keys to tell its file from a trainer's own that holds its sections, as GPT-NeoX's does.
_OTHER_KEYS = frozenset(
    """activation_checkpointing aio amp autotuning bf16 bfloat16 checkpoint comet comms_logger communication_data_type
    compile compression_training csv_monitor curriculum_learning data_efficiency data_types disable_allgather
    dump_state eigenvalue elasticity flops_profiler fp16 gradient_accumulation_steps gradient_clipping
    gradient_predivide_factor hybrid_engine memory_breakdown optimizer pipeline prescale_gradients
    progressive_layer_drop quantize_training scheduler seq_parallel_communication_data_type sequence_parallel_size
    sparse_attention sparse_gradients tensor_parallel tensorboard torch_autocast train_batch_size wandb
    zero_allow_untested_optimizer zero_force_ds_cpu_optimizer""".split()  # noqa: SIM905
)
_SECTIONS = ("fp16.enabled", "bf16.enabled", "optimizer.params")

KEYS = (
    ("batch.micro", "train_micro_batch_size_per_gpu", values.count),
    ("batch.accumulation", "gradient_accumulation_steps", values.count),
    ("optim.lr", "optimizer.params.lr", values.number),
    ("optim.eps", "optimizer.params.eps", values.number),
    ("optim.beta1", "optimizer.params.betas", values.first_beta),
    ("optim.beta2", "optimizer.params.betas", values.second_beta),
    ("optim.weight_decay", "optimizer.params.weight_decay", values.signed),
    ("schedule.warmup_steps", "scheduler.params.warmup_num_steps", values.whole),
)
_PRECISIONS = {"bf16.enabled": "bf16", "bfloat16.enabled": "bf16", "fp16.enabled": "fp16"}
_NO_MASTER = {"fp16.fp16_master_weights_and_grads": False, "bf16.bf16_master_weights_and_grads": False}
_OFFLOAD_BLOCKS = ("zero_optimization.offload_optimizer.device", "zero_optimization.offload_param.device")


def holds_settings(document: Document) -> bool:
    return document.has(*_SIGNATURE, *_SECTIONS, "train_batch_size", "gradient_clipping")


def recognises(document: Document) -> bool:
    keys = [key for key in document.root.children if not key.startswith(("_", "/", "#"))]
    own = [key for key in keys if key in _OTHER_KEYS or key in _SIGNATURE]
    signed = document.has(*_SIGNATURE) or (document.has("train_batch_size") and document.has(*_SECTIONS))
    return signed and document.format != "flags" and len(own) >= 0.8 * len(keys)


def read(reader: Reader) -> None:
    reader.offer_keys("deepspeed")
    run = reader.run
    for name, key, parse in KEYS:
        lay_over(run, name, lenient(reader).get(key, parse))
    total = lenient(reader).get("train_batch_size", values.count)
    if total.known and not (run.batch.micro.firm and run.batch.accumulation.origin == "written"):
        run.sheet.fill("batch.total", total)
    if (optimizer := lenient(reader).get("optimizer.type", _optimizer)).known:  # it replaces the trainer's own
        run.optim.name, run.optim.fused, run.optim.paged = (
            optimizer,
            restate(optimizer, True),
            restate(optimizer, False),
        )
    precision = switched_on(lenient(reader), _PRECISIONS)
    if precision.known and lenient(reader).get("fp16.type", values.dtype).get("") == "bf16":  # GPT-NeoX's own key
        precision = restate(precision, "bf16")
    lay_over(run, "precision.compute", precision)
    keep_master_weights(run)
    if (without := switched_on(lenient(reader), _NO_MASTER)).known:
        run.precision.master = without
    read_zero(reader)
    read_splits(
        reader, {"parallel.tensor": "tensor_parallel.autotp_size", "parallel.context": "sequence_parallel_size"}
    )


def lay_over(run: Run, name: str, fact: Fact[Any]) -> None:
    """A value that the trainer's config may state too. The Trainer refuses a difference; other code picks one."""
    own = run.sheet[name]
    if not fact.known:
        return
    if own.origin != "written":
        run.sheet[name] = fact
    elif own.value != fact.value:
        run.sheet[name] = own.assumed(f"DeepSpeed's {fact.spelling} is {fact}")


def keep_master_weights(run: Run) -> None:
    """In 16 bits, the engine casts the model and its optimizer keeps an fp32 copy."""
    compute = run.precision.compute
    if compute.get("fp32") != "fp32":
        run.precision.weights = derive(lambda compute: compute, compute)
        run.precision.master = derive(lambda _: True, compute)


def state_zero(run: Run, stage: Fact[str], optimizer: Fact[bool], weights: Fact[bool]) -> None:
    """The stage, and whether each kind of offload is asked for. Weights are offloaded only at stage 3."""
    run.parallel.sharding = stage
    run.parallel.engine = Fact("deepspeed", "derived", stage.span)
    run.memory.weight_offload = (
        either(weights, Fact(False, "default")) if stage.get("full") == "full" else restate(stage, False)
    )
    run.parallel.zero_stage = restate(stage, SHARDING_LEVELS.index(stage.get("none")))
    asked = [optimizer, weights] if stage.get("full") == "full" else [optimizer]
    stated = [fact for fact in asked if fact.get(False)] + [fact for fact in asked if is_unsettled(fact)]
    run.memory.offload = either(*stated, *asked, restate(stage, False) if stage.known else Fact(False, "default"))


def zero_stage(raw: object) -> str:
    if (stage := values.whole(raw)) >= len(SHARDING_LEVELS):
        raise ValueError("expected a stage from 0 to 3")
    return SHARDING_LEVELS[stage]


def offload(reader: Reader, spellings: str) -> Fact[bool]:
    """From the name of a device. `none` is read as null, and the other placeholders are unknown."""
    return reader.get(spellings, lambda raw: str(raw).lower() in ("cpu", "nvme"))


def read_zero(reader: Reader) -> None:
    section = reader.document.find("zero_optimization")
    if section is not None and section.value is True:  # the oldest form
        stage = reader.get("zero_optimization", lambda _: "optimizer")
    else:
        absent = Fact("none", "written", (section or reader.document.root).span, "zero_optimization.stage")
        written = reader.document.find("zero_optimization.stage")
        is_tuned = written is not None and isinstance(written.value, list)  # autotuning tries each
        stage = either((lenient(reader) if is_tuned else reader).get("zero_optimization.stage", zero_stage), absent)
    optimizer, weights = (offload(reader, key) for key in _OFFLOAD_BLOCKS)
    old = lenient(reader).get("zero_optimization.cpu_offload", values.flag)
    old_weights = lenient(reader).get(
        "zero_optimization.cpu_offload_params zero_optimization.cpu_offload_param", values.flag
    )
    state_zero(reader.run, stage, either(optimizer, old), either(weights, old_weights))
    group = lenient(reader).get("zero_optimization.mics_shard_size", values.count)
    if group.known:
        reader.run.parallel.shard_group = group


def _optimizer(raw: object) -> str:
    return values.optimizer(str(raw).lower().removeprefix("cpu_").removeprefix("cpu"))


DIALECT = Dialect("deepspeed", recognises, read, companion=True)
