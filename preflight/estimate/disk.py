"""The size of a checkpoint, times the copies that are kept."""

from preflight.core.budget import Disk, Range
from preflight.core.fact import Fact, UnknownFactError
from preflight.core.machine import Machine
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.core.values import flag
from preflight.estimate import state
from preflight.estimate.evidence import Evidence, ordered, unsharded, workloads
from preflight.estimate.host import on_training_host
from preflight.estimate.workload import Workload

# These say where the optimizer's state goes by keys of their own, or keep one copy of it however many are saved.
_MAY_SAVE_WEIGHTS_ALONE = ("torchtune", "litgpt", "lightning")


def disk(run: Run, machine: Machine) -> Disk:
    evidence = Evidence()
    low, likely, high = workloads(run, machine)
    evidence.inputs += [run.model.params] if run.model.params.known else []
    weights = ordered(*map(_weights, (low, likely, high)))
    optimizer = ordered(*(state.optimizer(unsharded(work)) for work in (low, likely, high)))
    alone = run.checkpoint.weights_only
    if alone.get(False):
        optimizer *= Range(0, 0, 0 if alone.firm else 1)
    elif run.dialect in _MAY_SAVE_WEIGHTS_ALONE or (not alone.firm and (alone.known or alone.span)):
        optimizer *= Range(0, 0 if run.dialect == "torchtune" else 1, 1)
    evidence.inputs += [alone] if alone.known else []
    copies = _copies(run, evidence)
    # Each node may write its own shards to a disk of its own.
    share = Range(1 / run.parallel.nodes.value if run.parallel.nodes.firm else 0, 1, 1)
    parts = {"weights": weights * copies * share, "optimizer": optimizer * copies * share}
    return Disk(
        parts={name: size for name, size in parts.items() if size.high},
        size=Range.total(parts.values()),
        room=free_disk(run, machine),
        checkpoint=weights + optimizer,
        copies=copies,
        **evidence.fields(),
    )


def free_disk(run: Run, machine: Machine) -> Fact[int]:
    location = run.checkpoint.location
    try:
        mount = machine.mount_of(location.value) if machine.mounts.value else None
    except UnknownFactError as unknown:
        return Fact.unknown(unknown.needs)
    if mount is None or mount.free is None:
        return Fact.unknown(machine.mounts.name)
    free = Fact(mount.free, machine.mounts.origin, mount.span, about=f"the disk at {mount.path}")
    return on_training_host(free if location.firm else free.assumed(location.reason), machine)


def _weights(work: Workload) -> float:
    """With LoRA, only the adapters are saved."""
    if work.lora_rank:
        count, size = state.trainable(work)
        return count * size
    return state.weights(replace(unsharded(work), reference_model=False, teacher_params=0))


def _copies(run: Run, evidence: Evidence) -> Range:
    """A new checkpoint is written before the oldest is removed."""
    checkpoint = run.checkpoint
    if not checkpoint.enabled.get(True):
        evidence.need(checkpoint.enabled)
        return Range(0, 0, 1)
    saves = _saves(run, evidence)
    keep = evidence.need(checkpoint.keep) if checkpoint.keep.known else None
    if saves is None:
        evidence.assumptions.append("the number of saves is unknown" + ("" if keep else ": one is counted"))
        saves = Range(0, keep or 1, (keep or 0) + 1)
    if any(keys.get("s3_upload.remove_after_upload", flag).get(False) for keys in run.configs.values()):
        copies = Range.each(min, saves, Range(1, 2, saves.high))
    elif not checkpoint.keep.known:  # many trainers write over one file
        evidence.assumptions.append("checkpoint.keep is unknown: one copy is taken to be kept")
        copies = Range(min(1, saves.low), min(1, saves.likely), saves.high)
    else:
        copies = Range.each(min, saves, Range(keep, keep + 1, keep + 1)) if keep else saves
    if not checkpoint.keep.firm:
        copies = replace(copies, low=min(1, copies.low))
    # The copies that a resumed run has left take their room already.
    return copies if checkpoint.resume.known and not checkpoint.resume.value else replace(copies, low=0)


def _saves(run: Run, evidence: Evidence) -> Range | None:
    checkpoint, schedule = run.checkpoint, run.schedule
    steps = run.budget.length.value.steps
    basis: tuple[Fact[object], ...]
    if checkpoint.interval.get(None) and steps:
        basis = checkpoint.interval, schedule.steps if schedule.steps.known else run.data.rows
        saves = steps // (checkpoint.interval.value or 1)
    elif checkpoint.interval_epochs.known and schedule.epochs.known and not schedule.steps.known:
        basis = checkpoint.interval_epochs, schedule.epochs
        saves = int(schedule.epochs.value // checkpoint.interval_epochs.value)
    else:
        return None
    evidence.inputs += basis
    may_stop_early = schedule.seconds.known or any(
        "early_stop" in path[-1].lower() for keys in run.configs.values() for path, _ in keys
    )
    is_firm = all(fact.firm for fact in basis) and not may_stop_early
    at_end = checkpoint.at_end.get(False)
    return Range(saves if is_firm else 0, max(saves, at_end), saves + 1)
