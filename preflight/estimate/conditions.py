"""What must hold for a run to need as much as its likely figure."""

from collections.abc import Mapping

from preflight.core.run import Run
from preflight.estimate.tensors import STATE
from preflight.estimate.workload import other_optimizer

_LEAST_SHARE = 0.2  # of the tensors, below which a guess is not worth naming


def conditions(run: Run, tensors: Mapping[str, float]) -> tuple[str, ...]:
    """The guesses that, if wrong, would lower the figure most."""
    batch, data, several = run.batch, run.data, run.parallel.gpus.get(1) > 1
    least = _LEAST_SHARE * sum(tensors.values())
    found = []
    if tensors.get("activations", 0) + tensors.get("logits", 0) > least and not batch.token_budget.get(None):
        if batch.size.known and not batch.micro.known and several:
            found.append(f"{batch.size.spelling} ({batch.size}) is one device's batch")
        if data.seq_len.known and data.varying.get(True):
            found.append(f"rows reach {data.seq_len} tokens")
    if sum(tensors.get(part, 0) for part in STATE) > least:
        if not run.model.frozen.known and not run.lora.rank.get(None):
            found.append("the whole model trains")
        other = other_optimizer(run)
        if not (other or run.optim.name.known):
            found.append("the optimizer keeps as much state as AdamW")
        is_lean = other is not None and other.saves_memory
        if run.precision.weights.origin == "assumed" and run.precision.weights.span and not is_lean:
            found.append(f"{run.precision.weights.spelling} leaves the weights in {run.precision.weights}")
        if several and not run.parallel.sharding.known:
            found.append("nothing is sharded")
        if run.memory.offload.span and not run.memory.offload.known:
            found.append("nothing is offloaded")
    return tuple(found)
