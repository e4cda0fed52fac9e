"""The arguments of Lightning's Trainer. The script's `trainer_defaults` may replace any default, so none is firm."""

import re
from typing import Any

from preflight.core import values
from preflight.core.document import Node
from preflight.core.fact import Fact, assume, restate
from preflight.core.records import replace
from preflight.core.run import SHARDING_LEVELS
from preflight.dialects import deepspeed
from preflight.dialects.lightning.layout import class_name
from preflight.dialects.reader import Reader
from preflight.dialects.switches import lenient

# Of Lightning 2, then the commonest of those that it removed.
ARGUMENTS = frozenset(
    """accelerator strategy devices num_nodes precision logger callbacks callbacks+ fast_dev_run max_epochs min_epochs
    max_steps min_steps max_time limit_train_batches limit_val_batches limit_test_batches limit_predict_batches
    overfit_batches val_check_interval check_val_every_n_epoch num_sanity_val_steps log_every_n_steps
    enable_checkpointing enable_progress_bar enable_model_summary accumulate_grad_batches gradient_clip_val
    gradient_clip_algorithm deterministic benchmark inference_mode use_distributed_sampler profiler detect_anomaly
    barebones plugins sync_batchnorm reload_dataloaders_every_n_epochs default_root_dir enable_autolog_hparams
    model_registry gpus resume_from_checkpoint auto_lr_find auto_scale_batch_size auto_select_gpus amp_backend
    amp_level replace_sampler_ddp track_grad_norm tpu_cores num_processes""".split()  # noqa: SIM905
)
USUAL = "Lightning's default, unless the script changes it"

_FSDP_SHARDING = values.choice(
    {"full": r"(.*\.)?(full|hybrid)_shard", "gradients": r".*(shard_grad_op|zero2)", "none": r".*no_shard"}
)
_UNSHARDED = r"auto|dp|(ddp|single_?device)(?!.*(sharded|fully)).*"


def unread(node: Node, reason: str) -> Fact[Any]:
    """Unknown, and with a place, so that nothing else fills it."""
    return replace(Fact.unknown(reason=reason), span=node.span)


def read_trainer(reader: Reader) -> None:
    run = reader.run
    _read_length(reader)
    _read_devices(reader)
    run.batch.accumulation = reader.get("trainer.accumulate_grad_batches", _fixed_accumulation)
    precision = reader.get("trainer.precision", lambda raw: str(raw).lower())
    if precision.known and not re.match("64|transformer-engine", precision.value):
        run.precision.compute = compute = reader.get("trainer.precision", values.dtype)
        run.precision.weights = compute if precision.value.endswith("-true") else restate(compute, "fp32")
    elif node := reader.document.find("trainer.precision") if precision.span else None:
        run.precision.compute = run.precision.weights = unread(node, f"{precision.spelling} is not one that we model")
    _read_strategy(reader)
    usual = {"batch.accumulation": 1, "precision.compute": "fp32", "precision.weights": "fp32"}
    for name, value in usual.items():
        run.sheet.fill(name, assume(value, USUAL))
    run.checkpoint.resume = reader.get("ckpt_path trainer.resume_from_checkpoint", bool, False)


def _fixed_accumulation(raw: object) -> int:
    """Lightning 1 also takes a table by epoch, of which the last entry lasts."""
    return values.count(list(raw.values())[-1] if isinstance(raw, dict) and raw else raw)


def _read_length(reader: Reader) -> None:
    """-1 is no limit. Beside a limit of the Trainer's, a length among the model's keys is only its schedule's."""
    nodes = {
        (name, key): node
        for name, key in (("schedule.steps", "trainer.max_steps"), ("schedule.epochs", "trainer.max_epochs"))
        if (node := reader.document.find(key)) is not None and str(node.value) not in ("-1", "None")
    }
    for node in nodes.values():
        reader.run.schedule.steps = reader.run.schedule.epochs = unread(node, "")
    for (name, key), node in nodes.items():
        reader.run.sheet[name] = reader.fact(key, node, values.count)
    reader.run.schedule.seconds = lenient(reader).get("trainer.max_time", values.duration)


def read_accelerator(reader: Reader) -> None:
    """`gpu` is CUDA or MPS, whichever the machine has."""
    accelerator = reader.get("trainer.accelerator", lambda raw: str(raw).lower())
    if accelerator.get("") in ("cuda", "mps", "cpu", *values.UNPROBED_DEVICES):
        reader.run.hardware.device = accelerator


def _read_devices(reader: Reader) -> None:
    run = reader.run
    read_accelerator(reader)
    run.parallel.nodes = reader.get("trainer.num_nodes", values.count)
    for key in ("trainer.gpus", "trainer.devices"):
        node = reader.document.find(key)
        if node is not None and (devices := reader.fact(key, node, _device_count)).known:
            run.parallel.processes = devices


def _device_count(raw: object) -> int:
    """A number is a count, and a list or `0,1` holds indices. `auto` and -1, which are all devices, give none."""
    if isinstance(raw, str) and "," in raw:
        raw = re.findall(r"\d+", raw)
    return values.count(len(raw) if isinstance(raw, list) else raw)


def _read_strategy(reader: Reader) -> None:
    run, node = reader.run, reader.document.find("trainer.strategy")
    if node is None or node.value is None:
        run.sheet.fill("parallel.sharding", assume("none", USUAL))
        return
    named = reader.fact("trainer.strategy", node.at("class_path") or node, str)
    name = class_name(node).lower() if named.known else ""
    arguments = "trainer.strategy.init_args"
    if re.fullmatch(_UNSHARDED, name):
        run.parallel.sharding = restate(named, "none")
    elif name.startswith("fsdp"):
        run.parallel.sharding = _or(reader.get(f"{arguments}.sharding_strategy", _FSDP_SHARDING), named, "full")
        offload = reader.get(f"{arguments}.cpu_offload", lambda raw: "true" in str(raw).lower())
        run.memory.offload = _or(offload, named, "offload" in name)
        policy = reader.get(f"{arguments}.activation_checkpointing_policy {arguments}.activation_checkpointing", bool)
        run.sheet.fill("memory.checkpointing", policy)
    elif name.startswith("deepspeed") and _read_zero(reader, arguments, named, name):
        if run.precision.compute.get("fp32") != "fp32":  # DeepSpeed casts the weights, and keeps fp32 copies
            run.precision.weights, run.precision.master = run.precision.compute, restate(named, True)
    else:
        for fact in ("parallel.sharding", "parallel.model_split", "memory.offload", "precision.master"):
            run.sheet[fact] = unread(node, "the strategy's own settings were not read")


def _read_zero(reader: Reader, arguments: str, named: Fact[str], name: str) -> bool:
    """False where it is up to settings that could not be read. Their batch size is only for logs."""
    if reader.get(f"{arguments}.config", bool).span:
        if settings := reader.linked(f"{arguments}.config", "json"):
            settings.offer_keys("deepspeed")
            deepspeed.read_zero(settings)
        return settings is not None
    run, stage = reader.run, re.search(r"stage_([123])", name)
    written = reader.get(f"{arguments}.stage", lambda raw: SHARDING_LEVELS[min(3, values.whole(raw))])
    run.parallel.sharding = _or(written, named, SHARDING_LEVELS[int(stage[1]) if stage else 2])
    switches = [reader.get(f"{arguments}.offload_{part}", values.flag) for part in ("optimizer", "parameters")]
    run.memory.offload = next((on for on in switches if on.get(True) and on.span), restate(named, "offload" in name))
    return True


def _or(argument: Fact[Any], strategy: Fact[str], default: object) -> Fact[Any]:
    return argument if argument.span else restate(strategy, default)
