"""The estimate: a run's footprint against what the device has."""

from functools import cache

from preflight.catalog.gpus import find_gpu, gpu_names
from preflight.core.fact import Fact, UnknownFactError, watch_assumptions
from preflight.core.machine import Machine
from preflight.core.memory import Capacity, MemoryEstimate, Remedy, Verdict
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.core.units import GIB, show_size
from preflight.estimate import constants
from preflight.estimate.capacity import capacity, loader_bytes
from preflight.estimate.constants import Overheads
from preflight.estimate.evidence import generates
from preflight.estimate.footprint import Footprint, transformer_footprint
from preflight.estimate.remedies import remedies
from preflight.estimate.workload import other_optimizer
from preflight.estimate.yolo import OVER_TOKENS, yolo_footprint

_AMPERE = (8, 0)
_GENERATION = "generation (a cache, or an engine such as vLLM), a critic or a reward model"
# In the types of models that are trained for their tower's sake. Gemma 3 and its like are mostly trained on text.
_WITH_A_TOWER = ("_vl", "llava", "paligemma", "mllama", "idefics", "internvl", "smolvlm")
_LIKE_ANOTHER = "--set optim.name=adamw, adamw-8bit or adafactor counts the optimizer's state as that one's"


def estimate_memory(run: Run, machine: Machine, overheads: Overheads = constants.FITTED) -> Fact[MemoryEstimate]:
    try:
        estimate = _estimate(run, machine, overheads)
    except UnknownFactError as unknown:
        reason = next((fact.reason for fact in run.sheet.unknown() if fact.name == unknown.needs), "")
        reason = run.model.transformer.reason if unknown.needs == OVER_TOKENS else reason
        return Fact.unknown(unknown.needs, reason=reason)
    short = estimate.verdict in ("tight", "oom")

    def after(changes: dict[str, object]) -> MemoryEstimate:
        return _estimate(run.with_facts(changes), machine, overheads)

    # A rule may be the first to ask for these. What they assume is not what its finding rests on.
    @cache
    def find_remedies() -> tuple[Remedy, ...]:
        with watch_assumptions():
            return remedies(run, after) if short else ()

    @cache
    def find_gpus() -> tuple[str, ...]:
        with watch_assumptions():
            return () if estimate.left_out else _gpus_that_fit(run, machine, overheads)

    if estimate.verdict == "tight" and (launched := _if_sharded(run)) and after(launched).verdict != "tight":
        estimate = replace(estimate, needs="parallel.sharding")
    return Fact(replace(estimate, find_remedies=find_remedies, find_gpus=find_gpus), "derived")


def _if_sharded(run: Run) -> dict[str, object]:
    """What a launcher that we were not shown may set. One that shards nearly always sets mixed precision too."""
    if run.parallel.gpus.get(1) == 1 or run.parallel.sharding.known:
        return {}
    mixed = {} if run.precision.compute.firm else {"precision.compute": "bf16"}
    return {"parallel.sharding": "full", **mixed}


def _footprint(run: Run, machine: Machine, overheads: Overheads) -> Footprint:
    if run.model.transformer.get(True):
        return transformer_footprint(run, machine, overheads)
    return yolo_footprint(run, overheads)


def _estimate(run: Run, machine: Machine, overheads: Overheads) -> MemoryEstimate:
    footprint = _footprint(run, machine, overheads)
    picker = footprint.picker
    omitted = _omissions(run)
    needs = next(iter([*picker.missing, *omitted.values()]), "")
    try:
        room = capacity(run, machine)
    except UnknownFactError as unknown:
        room, needs = None, unknown.needs

    parts = {name: round(size) for name, size in footprint.tensors.items()}
    allocated = sum(parts.values())
    runtime = _runtime(run, overheads)
    loader = loader_bytes(run, machine)
    needed = allocated + round(footprint.holes) + runtime + loader
    spare = max(0, room.free - needed) if room else footprint.paged + footprint.idle
    paged = round(min(footprint.paged, spare))
    slack = round(footprint.holes) + round(min(footprint.idle, spare - paged))
    parts |= {"allocator": slack, "runtime": runtime}
    parts |= {name: size for name, size in (("paged", paged), ("loader", loader)) if size}
    device = sum(parts.values())
    high = None if picker.missing else max(device, _most(footprint, runtime) + loader)

    notes = [f"{name} is unknown, so activations are not counted" for name in picker.missing] + picker.guesses
    if (spilled := round(footprint.paged) - paged) > 0:
        notes.append(f"{show_size(spilled)} of the optimizer's state is paged out to the host, which slows each step")
    notes += [f"the estimate does not count {part}" for part in omitted]
    notes += [_LIKE_ANOTHER] if "optim.name" in omitted.values() else []
    is_bounded = high is not None and not omitted
    low = min(allocated, round(footprint.low))
    return MemoryEstimate(
        parts=parts,
        allocated=allocated,
        reserved=allocated + slack,
        device=device,
        low=low,
        counted_high=high,
        capacity=room,
        verdict=_verdict(low if _is_identified(run) else 0, high or allocated, room, bounded=is_bounded),
        needs=needs,
        inputs=tuple(dict.fromkeys(picker.inputs)),
        assumptions=tuple(notes),
        moment=footprint.moment,
        left_out=", nor ".join(omitted),
    )


def _omissions(run: Run) -> dict[str, str]:
    """What the run keeps on its devices uncounted, each with what a verdict would need."""
    found = {}
    if generates(run):
        found[_GENERATION] = "the memory of generation"
    types = f"{run.model.type.get('')} {run.model.architecture.get('')}"
    if any(word in types for word in _WITH_A_TOWER):
        found["the vision tower and its activations"] = "the memory of the vision tower"
    if run.model.transformer.get(True) and (other := other_optimizer(run)) and other.state is None:
        found["this optimizer's state"] = "optim.name"
    return found


def _runtime(run: Run, overheads: Overheads) -> int:
    on_cuda = overheads.context_gib + overheads.collectives_gib * (run.parallel.gpus.get(1) > 1)
    return constants.RUNTIME_BYTES.get(run.hardware.device.get("cuda"), round(on_cuda * GIB))


def _most(footprint: Footprint, runtime: int) -> int:
    return round(footprint.high) + runtime + constants.RUNTIME_MARGIN_BYTES


def _is_identified(run: Run) -> bool:
    """A model that was only recognised by a likeness of name may be another altogether, and a YOLO's range is rough."""
    model = run.model
    return model.transformer.get(True) and (model.params.firm or (model.layers.firm and model.hidden.firm))


def _verdict(low: int, high: int, room: Capacity | None, *, bounded: bool) -> Verdict:
    if room is None:
        return "unknown"
    if room.ceiling is not None and low > room.ceiling:
        return "oom"
    if high > room.free:
        return "tight"
    return "fits" if bounded else "unknown"


def _gpus_that_fit(run: Run, machine: Machine, overheads: Overheads) -> tuple[str, ...]:
    run = run.with_facts({"hardware.device": "cuda"})
    footprint = _footprint(run, machine, overheads)
    if footprint.picker.missing:
        return ()
    needed = _most(footprint, _runtime(run, overheads))
    is_modern = run.precision.compute.get("") == "bf16" or run.attention.backend.get("") == "flash"
    sizes = {
        gpu.name: gpu.memory
        for gpu in map(find_gpu, gpu_names())
        if gpu and gpu.memory and gpu.memory >= needed and not gpu.unified
        if not (is_modern and (gpu.capability or _AMPERE) < _AMPERE)
    }
    return tuple(sorted(sizes, key=sizes.__getitem__))
