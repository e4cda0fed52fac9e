"""FSDP's options, which the Trainer, Axolotl and accelerate spell alike, with or without `fsdp_` before them."""

from preflight.core import values
from preflight.core.fact import Fact, assume, restate
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.dialects.reader import Reader
from preflight.dialects.switches import either, is_set, is_unsettled, lenient

# By name, by FSDP 1's number, and as FSDP 2's `reshard_after_forward`.
_strategy = values.choice(
    {
        "gradients": r"shard_grad_op|_?hybrid_shard_zero2|2|5|false",
        "full": r"full_shard|hybrid_shard|1|4|true",
        "none": r"no_shard|no_reshard|3",
    }
)
_WRAP = "transformer_layer_cls_to_wrap"
_STRATEGY_WORDS = ("full_shard", "shard_grad_op", "no_shard", "hybrid_shard", "hybrid_shard_zero2")


def read_trainer_fsdp(reader: Reader, *, config_is_enough: bool = False) -> None:
    """`fsdp`, a switch or a list of words, and `fsdp_config`, a table or a file."""
    run = reader.run
    switch = reader.get("fsdp", _words) if is_set(reader, "fsdp") else Fact.unknown()
    if config_is_enough and not switch.known and is_set(reader, "fsdp_config"):
        switch = reader.get("fsdp_config", lambda _: ("true",))
    if is_unsettled(switch):
        run.parallel.sharding = run.memory.offload = replace(Fact.unknown(reason=switch.reason), span=switch.span)
    if not (words := switch.get(())):
        return
    run.parallel.fsdp = restate(switch, True)
    options = reader.linked("fsdp_config", "json")
    named = next((word for word in words if word in _STRATEGY_WORDS), None)
    if named:
        _state_strategy(reader, restate(switch, named))
    if options is None and is_set(reader, "fsdp_config"):
        why = "`fsdp_config` could not be read"
        run.memory.offload = replace(Fact.unknown(reason=why), span=switch.span)
        run.sheet.fill("parallel.sharding", replace(Fact.unknown(reason=why), span=switch.span))
        if not run.memory.checkpointing.get(False):
            run.memory.checkpointing = assume(True, "`fsdp_config` may turn it on", "gradient_checkpointing")
    else:
        version = lenient(reader).get("fsdp_version", values.count)
        read_fsdp(options or reader, ("",) if options else ("fsdp_config.",), version)
    run.sheet.fill("parallel.wrap_classes", lenient(reader).get(f"fsdp_{_WRAP}", values.names))
    if named and "auto_wrap" not in words and (reader.packages.release("transformers") or (4,)) < (5,):
        run.parallel.wrap_classes = run.parallel.wrap_classes.assumed("`fsdp` does not hold `auto_wrap`")
    if "offload" in words:
        run.memory.offload = restate(switch, True)
    keep_master_weights(reader)


def read_fsdp(options: Reader, sections: tuple[str, ...], version: Fact[int]) -> None:
    """A strategy that is already written stands. Offload and checkpointing are on if anything turns them on."""
    run = options.run
    options = lenient(options)

    def spelled(*names: str) -> str:
        return " ".join(
            f"{section}{prefix}{name}" for section in sections for name in names for prefix in ("fsdp_", "")
        )

    version = either(options.get(spelled("version"), values.count), version)
    is_second = version.get(1) == 2
    run.parallel.engine = Fact("fsdp2" if is_second else "fsdp1", "derived", version.span)
    if not options.hints_at("sync_each_batch"):
        run.sheet.fill("parallel.defers_reduction", assume(True, "accelerate accumulates under `no_sync`"))
    if "transformer" in options.get(spelled("auto_wrap_policy"), str).get("transformer").lower():
        run.sheet.fill("parallel.wrap_classes", options.get(spelled(_WRAP), values.names))
    if run.parallel.sharding.origin != "written":
        old, new = (options.get(spelled(name), str) for name in ("sharding_strategy", "reshard_after_forward"))
        usual = Fact("full_shard", "default")
        _state_strategy(
            options, either(new, old.assumed("FSDP 2 has no such key"), usual) if is_second else either(old, new, usual)
        )
    _turn_on(run, "memory.offload", options.get(spelled("offload_params", "cpu_offload"), values.flag))
    _turn_on(run, "memory.checkpointing", options.get(spelled("activation_checkpointing"), values.flag))
    options.defaults({"memory.offload": False})


def keep_master_weights(reader: Reader) -> None:
    precision = reader.run.precision
    is_asked_for = precision.compute.origin != "derived" and precision.compute.key not in ("dtype", "torch_dtype", None)
    if precision.compute.get("fp32") != "fp32" and is_asked_for:
        precision.master = assume(True, "under mixed precision, accelerate's FSDP keeps fp32 weights")


def _turn_on(run: Run, name: str, switch: Fact[bool]) -> None:
    present = run.sheet[name]
    if (switch.get(False) or is_unsettled(switch)) and not (present.firm and present.value):
        run.sheet[name] = switch


def _state_strategy(reader: Reader, strategy: Fact[str]) -> None:
    parallel, written = reader.run.parallel, strategy.get("").lower()
    try:
        parallel.sharding = restate(strategy, _strategy(written))
    except ValueError:
        parallel.sharding = replace(Fact.unknown(reason="FSDP's strategy could not be read"), span=strategy.span)
    if "hybrid" in written or written in ("4", "5"):  # sharded within a node, copied across nodes
        parallel.shard_group = reader.job.facts.get("parallel.processes", Fact.unknown("parallel.processes"))


def _words(raw: object) -> tuple[str, ...]:
    words = " ".join(map(str, raw)) if isinstance(raw, list) else str(raw)
    return tuple(words.lower().replace(",", " ").split())
