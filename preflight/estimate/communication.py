"""The seconds that the GPUs' traffic of one step takes, before any of it is hidden behind computing."""

from preflight.core.budget import NOTHING, Range
from preflight.core.records import dataclass
from preflight.estimate import state
from preflight.estimate.workload import Workload


@dataclass(frozen=True)
class Cluster:
    """Speeds are bytes a second, one way."""

    gpus: int
    a_node: int
    link: Range  # between the GPUs of a node
    network: Range  # of a node

    def pass_round(self, size: float, members: int, *, stride: int = 1) -> Range:
        """A gather or a scatter among every `stride`-th GPU. An all-reduce is two of them."""
        if members <= 1:
            return NOTHING
        local = Range.exactly(size * (members - 1) / members) / self.link
        nodes = min(members, -(-members * stride // self.a_node))
        if nodes <= 1:
            return local
        # The rings of a node's GPUs that are in different groups share its one way out.
        remote = Range.exactly(size * (nodes - 1) / nodes * min(stride, self.a_node)) / self.network
        return Range.each(max, local, remote)


def state_traffic(work: Workload, cluster: Cluster, passes: int) -> Range:
    """Gradients, and weights where they are sharded."""
    tensor = round(work.tensor)
    split = tensor * work.pipeline
    peers = max(1, cluster.gpus // split)
    gradients = state.trainable(work)[0] * (work.size if work.sharding != "none" else work.stream_size) / split
    if work.sharding in ("none", "optimizer"):
        return cluster.pass_round(2 * gradients, peers, stride=tensor)
    group = max(1, min(peers, work.shard_group // split))
    weights = work.params * (work.quantized_bits / 8 if work.quantized_bits else work.size) / split
    gathers = 2 if work.sharding == "full" else 1  # for forward, and again for backward
    gathered = gathers * weights * passes if work.fsdp or work.sharding == "full" else gradients
    scattered = gradients * (1 if work.defers_reduction else passes)
    within = cluster.pass_round(gathered + scattered, group, stride=tensor)
    return within + cluster.pass_round(2 * gradients / group, peers // group, stride=group * tensor)


def activation_traffic(work: Workload, cluster: Cluster, tokens: float) -> Range:
    """Tensor parallelism all-reduces each layer's output twice forward and twice backward, and waits for each."""
    reductions = (6 if work.checkpointing else 4) * work.shape.depth / work.pipeline
    return cluster.pass_round(2 * reductions * tokens * work.shape.hidden * work.size, round(work.tensor))
