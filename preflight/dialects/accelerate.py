"""accelerate's launcher settings. Read in accelerate 1.16.

The flags of `accelerate launch` arrive at the top level, and outrank the file's sections.
"""

from preflight.core import values
from preflight.core.document import Document
from preflight.core.fact import Fact, derive, restate
from preflight.dialects import deepspeed, fsdp
from preflight.dialects.deepspeed_link import forget_defaults, read_named_config
from preflight.dialects.dialect import PYYAML, Dialect
from preflight.dialects.reader import Reader
from preflight.dialects.splits import read_shard_group, read_splits
from preflight.dialects.switches import either, is_set, lenient, switched_on

# YAML reads a bare NO as false.
_kind = values.choice(
    {"deepspeed": "deepspeed", "fsdp": "fsdp", "megatron": "megatron_lm", "plain": r"no|false|multi_\w+"}
)
_KIND_FLAGS = {"use_deepspeed": "deepspeed", "use_fsdp": "fsdp", "use_megatron_lm": "megatron", "multi_gpu": "plain"}


def _in(section: str, *names: str) -> str:
    return " ".join([*names, *(f"{section}.{name}" for name in names)])


_SPLITS = {
    "parallel.tensor": _in("parallelism_config", "parallelism_config_tp_size"),
    "parallel.context": _in("parallelism_config", "parallelism_config_cp_size", "parallelism_config_sp_size"),
}
_MEGATRON_SPLITS = {
    "parallel.tensor": _in("megatron_lm_config", "megatron_lm_tp_degree"),
    "parallel.pipeline": _in("megatron_lm_config", "megatron_lm_pp_degree"),
}


def recognises(document: Document) -> bool:
    holds_a_run = document.has("learning_rate", "lr", "model_name_or_path", "model")
    launches = document.has("compute_environment", "num_processes", "num_machines", "deepspeed_config", "fsdp_config")
    return document.has("distributed_type") and not holds_a_run and (launches or len(document.root.children) <= 3)


def read(reader: Reader) -> None:
    """The file alone. Beside a command, the launcher's reader counts the processes."""
    read_precision(reader)
    read_distribution(reader)
    parallel, why = reader.run.parallel, "a flag of `accelerate launch` may replace it"
    parallel.nodes = lenient(reader).get("num_machines", values.count, 1).assumed(why)
    if reader.run.hardware.device.get("") != "cpu":
        total = lenient(reader).get("num_processes", values.count).assumed(why)
        parallel.processes = derive(lambda total, nodes: max(1, total // nodes), total, parallel.nodes)


def read_precision(reader: Reader) -> None:
    """`mixed_precision` applies where the trainer's config has not chosen."""
    run = reader.run
    mixed = lenient(reader).get("mixed_precision", values.dtype)
    own = run.precision.compute
    if mixed.known and own.origin not in ("written", "default"):
        rivalled = own.origin == "assumed" and own.value not in ("fp32", mixed.value)
        run.precision.compute = mixed.assumed(f"the trainer may choose {own}") if rivalled else mixed
    if (device := switched_on(lenient(reader), {"cpu": "cpu", "use_cpu": "cpu"})).known:
        run.hardware.device = device


def read_distribution(reader: Reader) -> None:
    run = reader.run
    kind = either(switched_on(lenient(reader), _KIND_FLAGS), lenient(reader).get("distributed_type", _kind))
    if kind.get("") == "deepspeed":
        _read_deepspeed(reader)
    elif kind.get("") == "fsdp":
        run.sheet.fill("parallel.fsdp", restate(kind, True))
        fsdp.read_fsdp(reader, ("", "fsdp_config."), Fact(1, "default"))
        fsdp.keep_master_weights(reader)
        if run.parallel.sharding.origin == "default" and not reader.job.unread_launcher:
            run.parallel.sharding = restate(kind, run.parallel.sharding.value)
    elif kind.get("") == "plain":
        if (
            not run.parallel.sharding.firm
            and run.parallel.sharding.get("none") == "none"
            and not run.parallel.sharding.span
        ):
            wraps_itself = run.dialect == "generic"
            stated = restate(kind, "none")
            run.parallel.sharding = stated.assumed("the trainer's code may shard the model") if wraps_itself else stated
    elif kind.known or kind.span:  # Megatron-LM, XLA, or a value that only running could tell
        forget_defaults(reader, "it is up to accelerate's `distributed_type`")
    read_splits(reader, _MEGATRON_SPLITS if kind.get("") == "megatron" else _SPLITS)
    sizes = (_in("parallelism_config", f"parallelism_config_dp_{what}_size") for what in ("shard", "replicate"))
    read_shard_group(reader, *sizes)


def _read_deepspeed(reader: Reader) -> None:
    run = reader.run
    files = _in("deepspeed_config", "deepspeed_config_file").split()
    if key := next((key for key in files if is_set(reader, key)), None):
        read_named_config(reader, tuple(key.split(".")))
        return
    stage = reader.get(_in("deepspeed_config", "zero_stage"), deepspeed.zero_stage, "gradients")
    optimizer, weights = (
        deepspeed.offload(reader, _in("deepspeed_config", f"offload_{what}_device")) for what in ("optimizer", "param")
    )
    deepspeed.state_zero(run, stage, either(optimizer, Fact(False, "default")), weights)
    deepspeed.keep_master_weights(run)
    accumulation = lenient(reader).get(_in("deepspeed_config", "gradient_accumulation_steps"), values.count)
    if accumulation.known and run.dialect == "generic":  # a plain Accelerator takes it over the script's own
        run.batch.accumulation = accumulation
    deepspeed.lay_over(run, "batch.accumulation", accumulation)


DIALECT = Dialect("accelerate", recognises, read, loader=PYYAML, companion=True)
