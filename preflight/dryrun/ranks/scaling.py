"""What the ranks send each other in a step, and the speed-up that is left."""

from collections.abc import Sequence

from preflight.core.fact import UnknownFactError
from preflight.core.ranks import SpeedUp
from preflight.core.records import dataclass
from preflight.core.run import Run
from preflight.estimate.state import trainable
from preflight.estimate.workload import Picker, workload

_BACKWARD_SHARE = 2 / 3  # of a pass. Only during it are there gradients to send


@dataclass(frozen=True)
class Traffic:
    gradient_bytes: int
    passes: int  # in an optimizer step
    all_reduces: float | None  # what a step sends, in all-reduces of the gradients; None where that is no measure
    hidden_passes: float  # how much computing the sending can hide behind


def traffic_of(run: Run) -> Traffic | None:
    """None when it is unknown what trains."""
    try:
        work = workload(run, Picker("likely"))
    except UnknownFactError:
        return None
    count, size = trainable(work)
    if not count:
        return None
    passes, gradients = run.batch.accumulation.get(1), round(count * (work.size if work.fsdp else size))
    if work.model_split > 1 or work.expert > 1 or (work.sharding != "none" and work.shard_group < work.gpus):
        return Traffic(gradients, passes, None, 0)  # activations travel too, or only among some of the ranks
    # A reduce-scatter, and an all-gather, each send half of what an all-reduce does.
    if work.sharding == "full":  # each pass gathers all the weights twice, frozen or not
        weights = work.params * (work.quantized_bits / 8 if work.quantized_bits else work.size)
        return Traffic(gradients, passes, passes * (0.5 + weights / gradients), passes)
    if work.sharding == "gradients":
        return Traffic(gradients, passes, 0.5 * passes + 0.5, passes * _BACKWARD_SHARE)
    return Traffic(gradients, passes, 1, _BACKWARD_SHARE)


def speed_up(traffic: Traffic, step_seconds: Sequence[float], all_reduce_seconds: float) -> SpeedUp | None:
    """`step_seconds` has a figure for each rank. All wait for the slowest."""
    if traffic.all_reduces is None:
        return None
    slowest = max(step_seconds)
    alone = len(step_seconds) * traffic.passes * min(step_seconds)
    compute, sending = traffic.passes * slowest, traffic.all_reduces * all_reduce_seconds
    exposed = max(0.0, sending - traffic.hidden_passes * slowest)
    return SpeedUp(alone / (compute + sending), alone / (compute + exposed), compute, sending)
