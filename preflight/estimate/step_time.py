"""The time of one optimizer step: arithmetic over a share of the GPU's peak, and the waits that it does not hide."""

from preflight.catalog.gpus import Speed, speed_of
from preflight.core.budget import NOTHING, Range, Step
from preflight.core.fact import UnknownFactError
from preflight.core.machine import Machine
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.core.units import parse_rate
from preflight.estimate import rates, state
from preflight.estimate.communication import Cluster, activation_traffic, state_traffic
from preflight.estimate.evidence import Evidence, generates, ranks_on_node
from preflight.estimate.length import row_fill
from preflight.estimate.workload import Picker, Workload, workload


def step_time(run: Run, machine: Machine) -> Step:
    evidence = Evidence()
    if run.schedule.step_seconds.get(0):
        return Step(seconds=Range.exactly(evidence.need(run.schedule.step_seconds)), **evidence.fields())
    if generates(run):
        raise UnknownFactError("schedule.step_seconds")  # most of such a step goes on generating
    picker = Picker("likely")
    work = workload(run, picker, machine.packages)
    speed = _speed(machine, work)
    if picker.missing:
        raise UnknownFactError(picker.missing[0])
    evidence.inputs += picker.inputs
    gpus, passes = evidence.need(run.parallel.gpus), _passes(run, work, evidence)
    fill = row_fill(run, evidence)
    tokens = fill * (work.rows * work.length * passes)
    operations = tokens * Range.each(lambda share: operations_a_token(work, share), fill) / work.model_split
    busy = operations / (_peak(work, speed, evidence) * rates.UTILISATION)
    launches = rates.LAYER_SECONDS * (passes * work.shape.depth / work.pipeline)
    computing = Range.each(max, busy, launches) * _bubble(work, passes) + _offloading(run, work, passes)

    cluster = Cluster(gpus, min(gpus, ranks_on_node(run)), _link(speed, work, evidence), rates.USUAL_NETWORK)
    if gpus > cluster.a_node:
        cluster = replace(cluster, network=_network(machine, evidence))

    def waiting(cluster: Cluster, computing: Range) -> Range:
        traffic = state_traffic(work, cluster, passes)
        unhidden = Range.each(lambda a, b, share: max(0, a - b) + share * min(a, b), traffic, computing, rates.UNHIDDEN)
        return unhidden + activation_traffic(work, cluster, tokens.likely / work.context)

    seconds = computing + waiting(cluster, computing)
    # The share is least where the GPUs are slow and the links fast.
    opposite = Range(computing.high, computing.likely, computing.low)
    share = Range.each(lambda wait, busy: wait / (wait + busy), waiting(cluster, opposite), opposite)
    speedup = None
    if work.model_split <= cluster.a_node < gpus:
        alone = computing + waiting(replace(cluster, gpus=cluster.a_node), computing)
        speedup = gpus / cluster.a_node * alone.likely / seconds.likely
    return Step(
        seconds=seconds,
        utilisation=rates.UTILISATION,
        communication=share if gpus > 1 else None,
        one_node_speedup=speedup,
        **evidence.fields(),
    )


def _passes(run: Run, work: Workload, evidence: Evidence) -> int:
    """Where no key gives them, as many as make up the tokens that the run's length is counted in."""
    batch = run.batch
    if not batch.accumulation.firm and batch.step_tokens.known and not batch.token_budget.get(None):
        rows = work.rows // (2 if batch.paired.get(False) else 1) * max(1, work.gpus // work.model_split)
        passes = max(1, round(batch.step_tokens.value / (rows * work.length)))
        if passes != batch.accumulation.get(None):
            evidence.need(batch.step_tokens)
            evidence.assumptions.append(f"a step's tokens are taken to need {passes} forward passes")
            return passes
    return evidence.take(batch.accumulation, 1)


def operations_a_token(work: Workload, fill: float) -> float:
    """Backward costs twice forward, or once where the weights are frozen. Checkpointing repeats forward."""
    shape = work.shape
    idle_experts = shape.params - replace(shape, experts=shape.active_experts).params
    looked_up = 0 if shape.tied else shape.vocab * shape.hidden
    products = 2 * work.params * (1 - (idle_experts + looked_up) / shape.params)
    if shape.decoder_layers:  # a token passes through one of the two stacks, and a target has some too
        products *= (shape.layers + shape.decoder_layers * work.target_length / work.length) / shape.depth
    attention = (2 if shape.kind == "decoder" else 4) * shape.depth * shape.query_width * work.length * fill
    repeats = work.checkpointing * work.recomputed + work.reference_model
    teacher = 2 * work.teacher_params
    return products * (2 + work.trains_base + repeats) + attention * (3.5 + repeats) + teacher


def _speed(machine: Machine, work: Workload) -> Speed:
    """The slowest card sets the pace."""
    speeds = [speed_of(name) for name in {gpu.name for gpu in machine.gpus.value if gpu.device == work.device}]
    if not speeds or None in speeds:
        raise UnknownFactError("a GPU whose speed is in the catalogue")
    return min(filter(None, speeds), key=lambda speed: speed.operations)


def _peak(work: Workload, speed: Speed, evidence: Evidence) -> Range:
    evidence.assumptions.append(f"the GPU's peak is {speed.operations / 1e12:,.0f} TFLOP/s, and data is never late")
    peak = Range.exactly(speed.operations)
    if work.compute == "fp32" and speed.has_matrix_units:
        evidence.assumptions.append("fp32 is taken to run at an eighth of that peak")
        peak *= rates.FP32_SPEED
    return peak * rates.QUANTIZED_SPEED if work.quantized_bits else peak


def _bubble(work: Workload, passes: int) -> Range:
    """Stages idle while the pipeline fills and drains. Interleaved schedules shorten that."""
    idle = (work.pipeline - 1) / passes
    return Range(1, 1 + idle, 1 + idle)


def _offloading(run: Run, work: Workload, passes: int) -> Range:
    if not work.offload:
        return NOTHING
    count, share = state.trainable(work)[0], 1 / (work.shard_group if work.sharding != "none" else work.model_split)
    moved = (count * (passes + 1) + 2 * work.params * passes * work.weight_offload) * work.size * share
    stepped = count * min(1, share * ranks_on_node(run))
    return Range.exactly(moved) / rates.PCIE + Range.exactly(stepped) / rates.HOST_STEP_PARAMS


def _link(speed: Speed, work: Workload, evidence: Evidence) -> Range:
    if speed.link:
        return rates.LINK_EFFICIENCY * speed.link
    if work.gpus > 1:
        evidence.assumptions.append("a node's GPUs are taken to talk over PCIe")
    return rates.PCIE


def _network(machine: Machine, evidence: Evidence) -> Range:
    if rate := parse_rate(machine.network.get("")):
        evidence.need(machine.network)
        return rates.LINK_EFFICIENCY * rate
    evidence.assumptions.append("machine.network is unknown: 800 Gbit/s a node is taken")
    return rates.LINK_EFFICIENCY * rates.USUAL_NETWORK
