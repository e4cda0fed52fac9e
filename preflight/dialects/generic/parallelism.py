"""How a home-grown trainer spreads over GPUs."""

import math

from preflight.core import values
from preflight.core.fact import Fact, assume, derive, restate
from preflight.dialects.generic.keys import DATA, OPTIMIZER, SAVING, SCHEDULE
from preflight.dialects.generic.leaves import Search

_STRATEGIES = values.choice(
    {
        "full": r"full_shard|fsdp2?|(deepspeed_stage_|zero_?)3",
        "gradients": r"shard_grad_op|(deepspeed_stage_|zero_?)2",
        "optimizer": r"(deepspeed_stage_|zero_?)1",
        "none": r"ddp|no_shard",
    }
)
_ZERO_STAGES = values.choice({"none": "0", "optimizer": "1", "gradients": "2", "full": "3"})
_WITH_OTHER_STRATEGIES = f"{OPTIMIZER}|{SCHEDULE}|{DATA}|{SAVING}|lr|loss|log|logging|init|mask|masking"
_SIGNS_OF_FSDP = r"fsdp|dtensor.*enabled|axis_resources|^trainer\.mp$"  # the last two are levanter's


def settle(search: Search) -> None:
    for step in (_sharding, _split, _nodes, _index):
        step(search)


def _sharding(search: Search) -> None:
    fill = search.reader.run.sheet.fill
    stages = search.all(r"(zero|deepspeed)_stage") + search.all("stage", "zero")
    fill("parallel.sharding", search.agreed([(leaf, _ZERO_STAGES) for leaf in stages]))
    named = search.all(r"(sharding_|distributed_)?strategy|fsdp_type|sharding")
    named = [leaf for leaf in named if leaf.name != "strategy" or not leaf.is_within(_WITH_OTHER_STRATEGIES)]
    strategy = search.agreed([(leaf, _STRATEGIES) for leaf in named])
    if (whole := search.find("enable_full_shard", values.flag, "fsdp")).known and strategy.get("full") == "full":
        fill("parallel.sharding", restate(whole, "full" if whole.value else "gradients"))
    fill("parallel.sharding", strategy)
    spread = search.find("use_distributed_optimizer", values.flag)
    if spread.get(False) and not search.reader.hints_at("fsdp"):
        fill("parallel.sharding", restate(spread, "optimizer"))
    switches = search.all(r"(use|enable)_fsdp|fsdp(_enabled?)?") + search.all(r"enabled?", "fsdp")
    is_on = search.agreed([(leaf, values.flag) for leaf in switches]).get(True)
    if is_on and search.reader.hints_at(_SIGNS_OF_FSDP):
        fill("parallel.sharding", assume("full", "a key speaks of FSDP"))


def _split(search: Search) -> None:
    parallel = search.reader.run.parallel
    degrees = [each for each in (parallel.tensor, parallel.pipeline, parallel.context) if each.known or each.span]
    if degrees:
        split = derive(lambda *stated: math.prod(stated), *degrees)
        parallel.model_split = split if split.known else Fact(1, None, degrees[0].span, reason=split.reason)


def _index(search: Search) -> None:
    """A device without a number is no index that could not be read."""
    hardware = search.reader.run.hardware
    if hardware.device.known and hardware.index.span and not hardware.index.known:
        hardware.index = Fact.unknown()


def _nodes(search: Search) -> None:
    """A graph has a `num_nodes` too, so that counts only beside the GPUs of one."""
    run = search.reader.run
    role = "actor_" if search.has(r"actor_num_(gpus_per_node|nodes)") else ""  # the other GPUs generate or judge
    if (per_node := search.find(rf"{role}(n_|num_)?gpus_per_node", values.count)).known:
        run.sheet.fill("parallel.processes", per_node)
        run.sheet.fill("parallel.nodes", search.find(rf"{role}(n|num)_?nodes", values.count))
