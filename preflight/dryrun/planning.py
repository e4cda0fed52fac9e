"""From a run to the stand-in's plan, or to the reason why it must not start."""

import re
from dataclasses import asdict

from preflight.core.fact import UnknownFactError
from preflight.core.machine import Machine, best_device
from preflight.core.records import dataclass, replace
from preflight.core.run import Run
from preflight.core.units import GIB, show_size
from preflight.dryrun.standin.plan import Plan
from preflight.estimate import constants
from preflight.estimate.capacity import capacity
from preflight.estimate.tensors import BYTES, least, peak
from preflight.estimate.workload import USUAL_TARGETS, Picker, Workload, workload

# RAM that is left alone. The watch overshoots by about 70 MiB at the fastest rate that one core can fill.
HOST_MARGIN = 3 * GIB // 2
_OTHER_LENGTHS = (3 / 4, 1 / 2, 1 / 4)
_USUAL_LR = 1e-4
# Without these savings the stand-in would take more memory than the run, and fail where the run does not.
_BEYOND_THE_STANDIN = {
    "offload": "offload state",
    "activation_offload": "offload activations",
    "in_backward": "step during the backward pass",
}


class CannotDryRunError(Exception):
    """No stand-in can be built here, or the command cannot be guarded. That says nothing about the run."""


@dataclass(frozen=True)
class Limits:
    steps: int = 3
    seconds: float = 120
    memory: int | None = None
    command_steps: int | None = None  # where the user has asked for a number
    try_save: bool = False


@dataclass(frozen=True)
class Preparation:
    plan: Plan
    differences: tuple[str, ...]
    refusal: str | None  # set when the stand-in is certain not to fit


def host_margin(available: int) -> int:
    return min(HOST_MARGIN, available // 4)


def prepare(run: Run, machine: Machine, limits: Limits) -> Preparation:
    if not run.model.transformer.get(True):
        raise CannotDryRunError("the stand-in is a transformer, and this model is not one")
    differences = []
    wanted = run.hardware.device.get(None)
    if wanted != "cpu" and wanted not in {gpu.device for gpu in machine.gpus.get(())}:
        if not machine.gpus.known:
            raise CannotDryRunError("this machine's GPUs could not be read")
        device = best_device(machine.gpus.value)
        differences.append(f"it ran on {device}, since this machine has no {wanted} device")
        run = run.with_facts({"hardware.device": device, "parallel.gpus": run.parallel.gpus.get(1)})
    picker = Picker("likely")
    try:
        work, room = workload(run, picker), capacity(run, machine)
        if picker.missing:
            raise UnknownFactError(picker.missing[0])
    except UnknownFactError as unknown:
        hint = "" if unknown.needs.startswith("machine.") else f"; give it with --set {unknown.needs}=VALUE"
        raise CannotDryRunError(f"{unknown.needs} is unknown{hint}") from None
    if not run.model.layers.known:
        differences.append("the model's shape is unknown, so a usual one for its size was built")
    for saving, words in _BEYOND_THE_STANDIN.items():
        if getattr(work, saving):
            raise CannotDryRunError(f"the stand-in cannot {words} as this run does")

    free = room.free
    if work.device != "cuda" or machine.gpus.value[0].unified:  # here, a full device is a frozen machine
        available = machine.memory.value - machine.memory_used.get(0)
        free = min(free, available - host_margin(available))
    cap = min(free, limits.memory or free)
    if not run.parallel.sharding.known and work.gpus > 1 and sum(peak(work).values()) > cap:
        work = replace(work, sharding="full")
    shares = _shares(work, differences)
    # State that the real optimizer can page out, or that we know nothing about, must not count against the run.
    if run.optim.paged.get(False) or work.optimizer == "other":
        work = replace(work, optimizer="other", paged=True)
    if work.frozen and not work.lora_rank:
        differences.append("which weights are frozen is unknown, so only its norms train")
    need = least(work)
    refusal = f"it needs at least {show_size(need)}, and {show_size(cap)} can be spared" if need > cap else None
    if work.reference_model and not work.lora_rank:
        differences.append("it holds no reference model")
    if work.teacher_params:
        differences.append("it holds no teacher model")
    return Preparation(_plan(run, work, cap, shares, limits), tuple(differences), refusal)


def _shares(work: Workload, differences: list[str]) -> tuple[float, float]:
    """Of the layers and of the vocabulary. Reused weights keep the whole model's activations, on less state."""
    shards = work.model_split if work.sharding == "none" else work.shard_group
    if shards > 1:
        differences.append(f"it holds one GPU's share of the state (1/{shards}), and sends nothing")
    packing = 1.0
    if work.quantized_bits:
        packing = min(1, work.quantized_bits / 8 / BYTES[work.weights])
        differences.append(f"fewer unquantised weights of the same size stand in for {work.quantized_bits}-bit ones")
    return packing / shards, 1 / shards


def _plan(run: Run, work: Workload, cap: int, shares: tuple[float, float], limits: Limits) -> Plan:
    shape = asdict(work.shape)
    if work.shape.heads % work.shape.kv_heads:
        shape["kv_heads"] = work.shape.heads
    adapts_more = not all(re.fullmatch("|".join(USUAL_TARGETS), target) for target in work.lora_targets)
    return Plan(
        **shape,
        device=work.device,
        gpu_index=run.hardware.index.get(0),
        memory_cap=cap,
        steps=limits.steps,
        shapes=_shapes(run, work),
        padded=run.data.padded.get(False),
        accumulates=work.accumulates,
        layer_share=shares[0],
        vocab_share=shares[1],
        frozen=work.frozen or bool(work.quantized_bits),
        qk_norm=run.model.qk_norm.get(False),
        lora_rank=work.lora_rank,
        lora_everywhere=adapts_more,
        compute=work.compute,
        weights=work.weights,
        master=work.master,
        attention=work.attention,
        cudnn=run.attention.cudnn.get(True),
        dropout=work.dropout,
        checkpointing=work.checkpointing,
        loss_chunk=constants.LOSS_CHUNK_TOKENS if work.chunked_loss else None,
        optimizer=work.optimizer,
        fused=work.fused or work.master,  # its master copies need fp32 gradients, so it saves the temporaries
        lr=run.optim.lr.get(_USUAL_LR),
        eps=run.optim.eps.get(1e-8),
    )


def _shapes(run: Run, work: Workload) -> list[tuple[int, int]]:
    """At the usual powers of two these include a length of 64 modulo 128, where cuDNN's masked attention fails."""
    shapes = [(work.rows, work.length)]
    if run.data.varying.get(False):
        multiple = run.data.pad_multiple.get(None) or 1
        for share in _OTHER_LENGTHS:
            length = int(work.length * share)
            if length > 128 and length % 128 != 64:
                length -= (length - 64) % 128
            length = min(work.length, max(multiple, length // multiple * multiple))
            rows = work.rows * work.length // length if run.batch.token_budget.get(None) else work.rows
            shapes.append((rows, length))
    return list(dict.fromkeys(shapes))
