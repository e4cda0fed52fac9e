"""One rank's share of its host: its GPU, and its part of the memory."""

from preflight.core.fact import restate
from preflight.core.machine import Gpu, Machine
from preflight.core.records import dataclass, replace
from preflight.core.run import Run
from preflight.dryrun.planning import Limits, prepare
from preflight.dryrun.ranks.seat import Seat
from preflight.machine.visible import visible_gpus


@dataclass(frozen=True)
class Share:
    run: Run
    machine: Machine
    gpu: Gpu | None = None
    gpu_index: int | None = None  # CUDA's

    def limits(self, whole: Limits, on_host: int, on_gpu: int) -> Limits:
        """Given how many ranks are on this host and on this GPU. Raises CannotDryRunError."""
        sharers = on_gpu if self.gpu and not self.gpu.unified else on_host
        return replace(whole, memory=max(1, prepare(self.run, self.machine, whole).plan.memory_cap // sharers))


def take_share(run: Run, machine: Machine, seat: Seat) -> Share:
    if run.parallel.gpus.origin not in ("written", "set", "derived"):
        run = run.with_facts({"parallel.gpus": seat.world_size})
    visible = visible_gpus(machine.all_gpus, run.env)  # even where the config names one, as trainers spread out anyway
    cards = visible.get(())
    if not cards or run.hardware.device.get(None) == "cpu":
        return Share(run, machine)
    # A launcher that gives each task its own GPU shows it only that one.
    index = (seat.rank if seat.local_rank is None else seat.local_rank) % len(cards)
    machine = machine.copy()
    machine.gpus = restate(visible, (cards[index],))
    cuda_index = index if cards[index].device == "cuda" else None
    return Share(run.with_facts({"hardware.index": index}), machine, cards[index], cuda_index)
