"""Everything that is looked up or worked out before the rules run."""

from collections.abc import Mapping
from functools import partial

from preflight.core.fact import Fact
from preflight.core.machine import Machine
from preflight.core.memory import MemoryEstimate
from preflight.core.run import NO_DIALECT, Run
from preflight.core.sheet import SLOTS
from preflight.dialects import dialect_named
from preflight.dialects.checkpoints import read_resuming
from preflight.dialects.companions import read_companions
from preflight.dialects.reader import Reader
from preflight.dialects.stating import forget_defaults
from preflight.estimate.budget import budget
from preflight.launch.job import Job
from preflight.resolve.checkpoints import find_checkpoints
from preflight.resolve.datasets import read_datasets
from preflight.resolve.derived import derive_facts
from preflight.resolve.hardware import assume_default_cpus, narrow_machine, place_run
from preflight.resolve.model import resolve_model
from preflight.resolve.paths import named_paths


def resolve(
    job: Job,
    dialect: str | None,
    machine: Machine,
    *,
    facts: Mapping[str, Fact[object]],
    keys: Mapping[str, str],
    final: bool,
) -> tuple[Run, Machine]:
    """The run, and the machine as this job gets it.

    `facts` outrank the file. `keys` maps a trainer's own keys to facts. `final` says that the job will certainly run on
    this very machine, so that hardware which it lacks is missing, not merely elsewhere.
    """
    run = Run(dialect or NO_DIALECT, job.env)
    run.checkpoints += job.checkpoints
    run.own_parser, run.refusals = job.own_parser, job.files.refusals
    for name, fact in facts.items():
        run.sheet.pin(name, fact)
    if job.config is not None and dialect is not None:
        reader = Reader(job.config, run, machine.packages, job)
        for key, name in keys.items():
            if (node := job.config.find(key)) is not None:
                run.sheet.pin(name, reader.fact(key, node, SLOTS[name].parse, complain=True))
        if loader := dialect_named(dialect).loader:
            reader.defaults({"config.loader": loader.name} if job.config.format == "yaml" else {})
        reader.offer_keys(dialect)
        dialect_named(dialect).read(reader)
        if job.config.has("trainer._target_"):
            from preflight.dialects.lightning import offer_instantiated

            offer_instantiated(reader)
        _doubt_defaults(run, job)
        read_companions(reader)
        read_resuming(reader)
        resolve_model(run, job)
        read_datasets(run, job)
        find_checkpoints(run, job)
    for name, fact in job.facts.items():
        # What a launcher states outranks the config. What it leaves to a default, or to run time, does not.
        # Nor does srun, which only counts its tasks.
        is_stated = (
            fact.known and fact.span is not None and not (job.launcher == "srun" and name.startswith("parallel."))
        )
        if is_stated or not run.sheet[name].known or run.sheet[name].span is None:
            run.sheet[name] = fact
    assume_default_cpus(run, job)
    machine = narrow_machine(machine, run, job.files.folder, final=final)
    place_run(run, machine)
    if job.config is not None and len(machine.gpus.get(())) > 0 and not machine.packages.get("torch").known:
        from preflight.resolve.pins import pinned_torch

        run.sheet.fill("config.torch", pinned_torch(job.config.source))
    derive_facts(run, machine, job.files.folder)
    run.estimator = partial(_estimate, run, machine)
    run.budget = budget(run, machine)
    run.paths = named_paths(run, job, machine)
    run.sheet.freeze()
    machine.sheet.freeze()
    return run, machine


def _estimate(run: Run, machine: Machine) -> Fact[MemoryEstimate]:
    from preflight.estimate.device_memory import estimate_memory  # a check against no device never asks

    return estimate_memory(run, machine)


def _doubt_defaults(run: Run, job: Job) -> None:
    """A key that is absent means a default only where we have seen all that could set it."""
    is_own_parser = job.config is not None and job.config.format == "flags" and run.dialect == "generic"
    if job.unread_config:
        forget_defaults(run, job.unread_config)
    elif doubt := job.unread_flags or ("the trainer's own defaults were not read" if is_own_parser else ""):
        for fact in list(run.sheet.known()):
            if fact.span is None and fact.firm:
                run.sheet[fact.name] = fact.assumed(doubt)
