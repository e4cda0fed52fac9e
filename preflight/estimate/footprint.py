"""What a run asks of one device, whatever the device has: a likely peak between two bounds."""

from preflight.core.machine import Machine
from preflight.core.records import dataclass, replace
from preflight.core.run import Run
from preflight.estimate import allocator, constants, state
from preflight.estimate.constants import Overheads
from preflight.estimate.picker import ANY_CLUSTER, Picker
from preflight.estimate.tensors import STATE, Parts, least, moments, total
from preflight.estimate.workload import workload


@dataclass(frozen=True)
class Footprint:
    """In bytes, without the runtime."""

    tensors: Parts
    moment: str
    holes: float
    low: float
    high: float  # holes included
    picker: Picker  # what the likely figure rests on
    idle: float = 0  # this and the next take room only while there is some
    paged: float = 0


def transformer_footprint(run: Run, machine: Machine, overheads: Overheads) -> Footprint:
    picker = Picker("likely")
    work = workload(run, picker, machine.packages)
    step = moments(work)
    moment = max(step, key=lambda name: total(step[name]))
    if allocator.has_expandable_segments(run):
        overheads = replace(overheads, logit_holes=0, activation_holes=0, idle_blocks=0)

    leanest = workload(run, Picker("low", _most_gpus(run, machine)), machine.packages)
    if leanest.optimizer == "other":  # GaLore, LOMO and the like may keep next to no state, nor all gradients
        leanest = replace(leanest, frozen=True)

    heaviest = moments(workload(run, Picker("high"), machine.packages))
    padded = [_with_margins(parts) for parts in (*step.values(), *heaviest.values())]
    return Footprint(
        tensors=step[moment],
        moment=moment,
        holes=allocator.holes(step.values(), overheads),
        low=least(leanest),
        high=max(map(total, padded)) + allocator.holes(padded, overheads),
        picker=picker,
        idle=allocator.idle_blocks(work, step.values(), overheads),
        paged=state.optimizer(work) if work.paged else 0,
    )


def _with_margins(parts: Parts) -> Parts:
    return {
        part: size * (constants.STATE_MARGIN if part in STATE else constants.TRANSIENT_MARGIN)
        for part, size in parts.items()
    }


def _most_gpus(run: Run, machine: Machine) -> int:
    """An assumed count of GPUs is at most all of a declared machine. This host may be one node of many."""
    if machine.local or not (run.parallel.gpus.known and machine.gpus.firm):
        return ANY_CLUSTER
    return max(run.parallel.gpus.value, len(machine.gpus.value) * machine.nodes.get(1))
