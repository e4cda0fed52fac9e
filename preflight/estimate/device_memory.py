"""The estimate: a likely peak between two bounds, against what the device has."""

from collections.abc import Iterator
from dataclasses import replace

from preflight.core.fact import Fact, UnknownFactError
from preflight.core.machine import Machine
from preflight.core.memory import Capacity, MemoryEstimate, Remedy, Verdict
from preflight.core.run import Run
from preflight.estimate import constants
from preflight.estimate.capacity import capacity
from preflight.estimate.tensors import peak
from preflight.estimate.workload import ANY_CLUSTER, Picker, workload


def estimate_memory(run: Run, machine: Machine) -> Fact[MemoryEstimate]:
    try:
        estimate = _estimate(run, machine)
    except UnknownFactError as unknown:
        return Fact.unknown(unknown.needs, reason=run.sheet[unknown.needs].reason)
    if estimate.verdict in ("tight", "oom"):
        estimate = replace(estimate, remedies=tuple(_remedies(run, machine)))
    return Fact(estimate, "derived")


def _estimate(run: Run, machine: Machine) -> MemoryEstimate:
    picker = Picker("likely")
    work = workload(run, picker)
    parts = {name: round(size) for name, size in peak(work).items()}
    allocated = sum(parts.values())
    slack, runtime = round(allocated * constants.ALLOCATOR_SLACK), constants.RUNTIME_BYTES[work.device]

    leanest = workload(run, Picker("low", _most_gpus(run, machine)))
    if leanest.optimizer == "other":  # GaLore, LOMO and the like may keep next to no state, nor all gradients
        leanest = replace(leanest, frozen=True)
    low = min(allocated, round(sum(peak(leanest, constants.LEANEST_ACTIVATIONS).values())))
    most = max(allocated, sum(peak(workload(run, Picker("high"))).values()))
    high = None if picker.missing else round(most * (constants.UPPER_MARGIN + constants.ALLOCATOR_SLACK)) + runtime

    needs = picker.missing[0] if picker.missing else ""
    try:
        room = capacity(run, machine)
    except UnknownFactError as unknown:
        room, needs = None, unknown.needs
    # A model that was only recognised by a likeness of name may be another model altogether.
    identified = run.model.params.firm or (run.model.layers.firm and run.model.hidden.firm)
    return MemoryEstimate(
        parts=parts | {"allocator": slack, "runtime": runtime},
        allocated=allocated,
        reserved=allocated + slack,
        device=allocated + slack + runtime,
        low=low,
        high=high,
        capacity=room,
        verdict=_verdict(low if identified else 0, high or allocated, room, bounded=high is not None),
        needs=needs,
        inputs=tuple(picker.inputs),
        assumptions=(
            *(f"{name} is unknown, so activations are not counted" for name in picker.missing),
            *picker.guesses,
        ),
    )


def _most_gpus(run: Run, machine: Machine) -> int:
    """An assumed count of GPUs is at most all of a declared machine. This host may be one node of many."""
    if machine.local or not (run.parallel.gpus.known and machine.gpus.firm):
        return ANY_CLUSTER
    return max(run.parallel.gpus.value, len(machine.gpus.value) * machine.nodes.get(1))


def _verdict(low: int, high: int, room: Capacity | None, *, bounded: bool) -> Verdict:
    if room is None:
        return "unknown"
    if room.ceiling is not None and low > room.ceiling:
        return "oom"
    if high > room.free:
        return "tight"
    return "fits" if bounded else "unknown"


def _remedies(run: Run, machine: Machine) -> Iterator[Remedy]:
    """For each way of shrinking the run, the mildest step that fits."""
    for steps in _ways_to_shrink(run):
        for advice, changes in steps:
            if (after := _estimate(run.with_facts(changes), machine)).verdict == "fits":
                yield Remedy(advice, after.device)
                break


def _ways_to_shrink(run: Run) -> Iterator[list[tuple[str, dict[str, object]]]]:
    batch = run.batch
    rows = next((fact for fact in batch.forward_pass if fact.get(None)), None)
    smaller: list[tuple[str, dict[str, object]]] = []
    # A step in the backward pass leaves no gradients to accumulate.
    can_accumulate = batch.accumulation.key and batch.accumulation.known and not run.optim.in_backward.get(False)
    if rows is not None:
        least = run.data.seq_len.get(1) if rows is batch.token_budget else 1
        value, factor = rows.value or 0, 2
        while value // factor >= least:
            advice = rows.set_to(value // factor)
            changes: dict[str, object] = {rows.name: value // factor}
            if can_accumulate and value % factor == 0:
                advice += f" and {batch.accumulation.spelling} to {batch.accumulation.value * factor}"
                changes["batch.accumulation"] = batch.accumulation.value * factor
            smaller.append((advice, changes))
            factor *= 2
    yield smaller
    switch = run.memory.checkpointing
    if not switch.get(False):
        advice = switch.set_to(True) if switch.key else "turn on activation checkpointing"
        on: dict[str, object] = {switch.name: True}
        yield [(advice, on), *((f"{advice}; {also}", on | changes) for also, changes in smaller)]
    if run.parallel.gpus.get(1) > 1 and run.parallel.sharding.get("none") != "full":
        yield [("shard the weights across the GPUs (FSDP or ZeRO-3)", {"parallel.sharding": "full"})]
