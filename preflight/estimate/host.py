"""The RAM and the /dev/shm of one node."""

from contextlib import suppress

from preflight.core.budget import NOTHING, Demand, Range
from preflight.core.fact import Fact, UnknownFactError
from preflight.core.machine import Machine
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.estimate import rates, state
from preflight.estimate.evidence import Evidence, ordered, ranks, ranks_on_node, unsharded, workloads
from preflight.estimate.workload import BYTES, Workload

YOLO = ("ultralytics", "yolov5")
_TOKEN_BYTES = Range(2, 24, 48)  # from one short integer, to ids, mask and labels in 64 bits and as many again
_RAM_EFFICIENT = "fsdp_cpu_ram_efficient_loading cpu_ram_efficient_loading"


def on_training_host(fact: Fact[int], machine: Machine) -> Fact[int]:
    """What was measured on a host without the run's device says nothing about the one that will train."""
    is_elsewhere = machine.local and fact.origin == "measured" and not machine.gpus.known
    return Fact.unknown("machine.gpus", reason=machine.gpus.reason) if is_elsewhere else fact


def host_memory(run: Run, machine: Machine) -> Demand:
    """The larger of two moments: loading the model, and training."""
    evidence = Evidence()
    processes = ranks(run, evidence)
    workers = processes * _workers(run, machine, evidence)
    base = {"processes": processes * rates.PROCESS_BYTES}
    training = base | {"workers": workers * rates.WORKER_BYTES}
    loading = dict(base)
    with suppress(UnknownFactError):
        training["batches"] = _batches_in_flight(run, machine, evidence) * Range(0, 1, 2)  # pinning copies them
    if run.data.cached.get(False):
        training["cached data"] = processes * _cached_images(run, evidence)
    if run.dialect == "prime" and not run.keys("prime").get("data.fake").get(False):
        training["data files"] = Range.each(max, workers, processes) * _parquet_file(run, evidence)
    try:
        works = workloads(run, machine)
        loading["model while loading"] = _loaded_copies(run, works[1], evidence)
        if run.memory.offload.get(False):
            training["offloaded state"] = _offloaded(run, works, evidence)
    except UnknownFactError:
        if run.memory.offload.get(False):
            raise
        evidence.assumptions.append("the model is not counted in the RAM")
    moments = [(Range.total(parts.values()), parts) for parts in (training, loading)]
    parts = max(moments, key=lambda moment: moment[0].likely)[1]
    return Demand(
        parts={name: size for name, size in parts.items() if size.high},
        size=Range.each(max, *(size for size, _ in moments)),
        room=on_training_host(machine.memory, machine),
        **evidence.fields(),
    )


def shared_memory(run: Run, machine: Machine) -> Demand:
    evidence = Evidence()
    parts = {}
    if run.data.workers.get(1):
        try:
            evidence.need(run.data.workers)
            parts["batches"] = _batches_in_flight(run, machine, evidence)
        except UnknownFactError as unknown:
            if ranks_on_node(run) == 1:
                raise
            evidence.assumptions.append(f"{unknown.needs} is unknown, so batches are not counted in /dev/shm")
    uses_nccl = run.hardware.device.get("cuda") == "cuda" and run.env.get("NCCL_SHM_DISABLE").get(None) != "1"
    if uses_nccl and ranks_on_node(run) > 1 and run.job.launcher.get("") != "python":
        parts["NCCL"] = ranks(run, evidence) * rates.NCCL_SHM_BYTES
    room = on_training_host(machine.shm, machine)
    return Demand(parts=parts, size=Range.total(parts.values()), room=room, **evidence.fields())


def loader_workers(run: Run, machine: Machine) -> int:
    """Those of one process. YOLO starts no more than its share of all the node's CPUs. Raises UnknownFactError."""
    workers = run.data.workers.value
    if run.dialect not in YOLO:
        return workers
    if machine.cpus.known and not run.job.cpus.known:
        workers = min(workers, machine.cpus.value // ranks_on_node(run))
    return min(workers, run.batch.micro.get(workers)) if run.dialect == "yolov5" else workers


def _workers(run: Run, machine: Machine, evidence: Evidence) -> Range:
    written = evidence.amount(run.data.workers, 0, least=0)
    most = loader_workers(run, machine) if run.data.workers.known else 0
    return Range.each(min, written, Range.exactly(most))


def _batches_in_flight(run: Run, machine: Machine, evidence: Evidence) -> Range:
    """Each worker's queue, and the batch in use. Where the GPU is the faster, the queues stay empty."""
    workers = _workers(run, machine, evidence)
    if not workers.high:
        return NOTHING
    ahead = evidence.take(run.data.prefetch, 4 if run.dialect == "ultralytics" else rates.PREFETCH)
    batches = Range(min(1, workers.low), workers.likely * ahead + 1, workers.high * ahead + 1)
    return ranks(run, evidence) * batches * _batch_bytes(run, evidence)


def _batch_bytes(run: Run, evidence: Evidence) -> Range:
    batch, data = run.batch, run.data
    if batch.token_budget.get(None):
        return _TOKEN_BYTES * Range(0, 1, 1) * (evidence.need(batch.token_budget) or 0)
    if batch.micro.known or not batch.size.known:
        evidence.need(batch.micro)
        rows = evidence.amount(batch.micro, 1, least=1)
    else:  # it may be the total
        rows = Range(1, evidence.need(batch.size), batch.size.value)
    if not data.image_size.known:
        return rows * _TOKEN_BYTES * Range(0, 1, 1) * evidence.need(data.seq_len)
    numbers = 3 * evidence.need(data.image_size) ** 2
    if run.dialect in YOLO:  # its images stay bytes until they reach the GPU
        return rows * Range(numbers * rates.IMAGE_FILL.low, numbers, numbers)
    evidence.assumptions.append("images are taken to leave the loader as fp32")
    return rows * Range(0, 4 * numbers, 4 * numbers)


def _cached_images(run: Run, evidence: Evidence) -> Range:
    """The trainer does without the cache where it sees too little RAM, so none of it is certain."""
    if not (run.data.rows.known and run.data.image_size.known):
        evidence.assumptions.append("data.rows is unknown, so the cached data is not counted")
        return NOTHING
    pixels = evidence.need(run.data.rows) * evidence.need(run.data.image_size) ** 2
    return replace(rates.IMAGE_FILL, low=0) * 3 * pixels


def _parquet_file(run: Run, evidence: Evidence) -> Range:
    """Prime's workers each decode one whole file, and not always the largest."""
    if run.data.file_size.known:
        return rates.DECODED_PARQUET * Range(0, 1, 1) * evidence.need(run.data.file_size)
    evidence.assumptions.append("data.file_size is unknown: parquet files of 256 MiB are taken")
    return rates.DECODED_PARQUET * rates.USUAL_PARQUET_BYTES


def _offloaded(run: Run, works: tuple[Workload, Workload, Workload], evidence: Evidence) -> Range:
    """A node's share of what is sharded; what is not, each of its processes holds whole."""
    evidence.need(run.memory.offload)
    evidence.inputs += [run.model.params] if run.model.params.known else []
    low, likely, high = (_offloaded_bytes(run, work) for work in works)
    nodes, processes = run.parallel.nodes, ranks_on_node(run)
    if run.memory.offload.firm and nodes.firm and (nodes.span or run.parallel.processes.firm or run.parallel.gpus.firm):
        low /= nodes.value
    else:  # any number of nodes may share it
        low = 0
    work = works[1]
    share = processes / work.shard_group if work.sharding != "none" else processes / work.model_split
    margin = rates.ZERO_OFFLOAD_MARGIN if work.engine == "deepspeed" else rates.OFFLOAD_MARGIN
    return ordered(low, likely * share, high * share) * margin


def _offloaded_bytes(run: Run, work: Workload) -> float:
    whole = unsharded(work)
    count, size = state.trainable(whole)
    # DeepSpeed's optimizer on the host takes its gradients in fp32.
    parts = {"optimizer": state.optimizer(whole) + count * (4 if work.engine == "deepspeed" else size)}
    parts["param"] = state.weights(whole) if work.weight_offload else 0
    if (keys := run.configs.get("deepspeed")) is not None:  # either may be on the GPU, or on NVMe
        old_switch = keys.get("zero_optimization.cpu_offload").get(False)
        devices = {part: keys.get(f"zero_optimization.offload_{part}.device").get(None) for part in parts}
    elif work.engine == "deepspeed" and (keys := run.configs.get("accelerate")) is not None:
        old_switch = False
        spellings = {part: f"offload_{part}_device deepspeed_config.offload_{part}_device" for part in parts}
        devices = {part: keys.get(spellings[part]).get(None) for part in parts}
    else:
        return sum(parts.values())
    return sum(size for part, size in parts.items() if devices[part] == "cpu" or (old_switch and part == "optimizer"))


def _loaded_copies(run: Run, work: Workload, evidence: Evidence) -> Range:
    """transformers builds the whole model in each process's RAM, unless it goes straight to its device or is split."""
    if run.dialect not in ("hf", "axolotl", "llamafactory") or work.quantized_bits:
        return NOTHING
    if work.engine == "deepspeed" and work.sharding == "full":
        return NOTHING
    copies = ranks_on_node(run) if run.job.launcher.get("") != "python" else 1
    most = work.params * 4 * copies
    if work.fsdp and _loads_once(run):
        copies, most = 1, work.params * 4
    elif not work.fsdp and (run.dialect != "hf" or (copies == 1 and work.weights != "fp32")):
        return Range(0, 0, most)  # by a device map, or from a file that is only mapped
    if not run.parallel.sharding.known:
        copies = 1
    evidence.inputs += [run.model.params] if run.model.params.known else []
    return Range(0, work.params * BYTES[work.weights] * copies, most)


def _loads_once(run: Run) -> bool:
    """Whether one rank alone reads the weights: the default of `accelerate launch`, and not the Trainer's."""
    spellings = " ".join(f"{section}{key}" for section in ("fsdp_config.", "") for key in _RAM_EFFICIENT.split())
    switches = (keys.get(spellings, str) for keys in run.configs.values())
    stated = next((switch for switch in switches if switch.known), None)
    if stated is not None:
        return stated.value.lower() == "true"
    is_in_file = isinstance(run.keys(run.dialect).get("fsdp_config").get(None), str)
    return is_in_file or "accelerate" in run.configs or not run.job.launcher.known
