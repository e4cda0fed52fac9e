"""What the estimates of RAM, disk and time share: the record of what they rest on, and the model as a whole."""

from typing import Any, TypeVar

from preflight.core.budget import Range
from preflight.core.fact import Fact
from preflight.core.machine import Machine
from preflight.core.records import dataclass, field, replace
from preflight.core.run import Run
from preflight.core.units import show
from preflight.estimate.workload import Picker, Workload, workload

T = TypeVar("T")

_GENERATING_KEYS = "num_generations|rollout_batch_size|actor_rollout_ref|max_response_length|n_samples_per_prompt"
_ONLINE_METHODS = frozenset({"ppo", "grpo", "rloo", "dapo", "gspo", "xpo"})
_MOST_STATE = (4, 0.0)  # Prodigy's, the largest that is modelled


@dataclass(eq=False)
class Evidence:
    inputs: list[Fact[Any]] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)

    def need(self, fact: Fact[T]) -> T:
        """Raises UnknownFactError."""
        value = fact.value
        self.inputs.append(fact)
        return value

    def take(self, fact: Fact[T], usual: T) -> T:
        if fact.known:
            return self.need(fact)
        self.assumptions.append(f"{fact.name} is unknown: {show(usual)} is taken")
        return usual

    def amount(self, fact: Fact[int], usual: int, *, least: int) -> Range:
        """A count whose lower bound trusts it only if it is firm."""
        value = self.take(fact, usual)
        return Range(value if fact.firm else min(least, value), value, value)

    def fields(self) -> dict[str, Any]:
        inputs = {fact.name: fact for fact in self.inputs}
        return {"inputs": tuple(inputs.values()), "assumptions": tuple(dict.fromkeys(self.assumptions))}


def generates(run: Run) -> bool:
    """Whether the model writes the rows that it trains on."""
    if (keys := run.configs.get(run.dialect)) is None:
        return False
    methods = [str(node.value) for key in ("stage", "rl", "rlhf_type") if (node := keys.document.find(key))]
    program = run.job.program.get("").rpartition("/")[2].replace(".", " ").replace("_", " ")
    return not _ONLINE_METHODS.isdisjoint([*methods, *program.split()]) or bool(keys.document.named(_GENERATING_KEYS))


def ranks_on_node(run: Run) -> int:
    parallel = run.parallel
    return parallel.processes.get(0) or max(1, parallel.gpus.get(1) // parallel.nodes.get(1))


def ranks(run: Run, evidence: Evidence) -> Range:
    """Without a launcher that says so, one process may drive all the GPUs."""
    count, stated = ranks_on_node(run), run.parallel.processes
    evidence.inputs += [fact for fact in (stated, run.parallel.gpus) if fact.known][:1]
    return Range(count if stated.firm else 1, count, count)


def unsharded(work: Workload) -> Workload:
    """The whole model and its state in one place."""
    single: dict[str, Any] = dict.fromkeys(("shard_group", "model_split", "pipeline", "context", "expert"), 1)
    return replace(work, offload=False, weight_offload=False, sharding="none", **single)


def workloads(run: Run, machine: Machine) -> tuple[Workload, Workload, Workload]:
    """The lowest, the likely and the highest. Raises UnknownFactError."""
    low, likely, high = (workload(run, Picker(bound), machine.packages) for bound in ("low", "likely", "high"))
    if low.optimizer == "other":  # GaLore, LOMO and the like may keep next to no state
        low = replace(low, optimizer="adafactor", other_state=None)
    if high.optimizer == "other" and high.other_state is None:
        high = replace(high, other_state=_MOST_STATE)
    # A model that was only recognised by a likeness of name may be another model altogether.
    if not (run.model.params.firm or (run.model.layers.firm and run.model.hidden.firm)):
        low = replace(low, params=1, lora_rank=None, frozen=True)
    return low, likely, high


def ordered(low: float, likely: float, high: float) -> Range:
    return Range(min(low, likely), likely, max(likely, high))
