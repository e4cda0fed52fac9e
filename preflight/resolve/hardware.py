"""Which of a machine's hardware a job gets."""

import math
import os

from preflight.catalog.mps import usual_working_set
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.lazy import regex
from preflight.core.machine import Machine, Mount, best_device
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.core.values import UNPROBED_DEVICES
from preflight.launch.files import Folder
from preflight.launch.job import Job
from preflight.machine.visible import listed_count, visible_gpus

# The options of sbatch and srun that may give a task more than one CPU.
_MORE_CPUS = regex(r"c|.*(cpus?|cores?|sockets?|threads?|tres).*|exclusive|B|extra_node_info")


def assume_default_cpus(run: Run, job: Job) -> None:
    """SLURM gives a task one CPU unless it is asked for more, or the cluster is set up otherwise."""
    flags = job.context.allocation if job.context else None
    if not flags or run.job.cpus.known or run.job.cpus.span or any(_MORE_CPUS.fullmatch(flag.name) for flag in flags):
        return
    if run.job.tasks.known or not any(flag.name in ("n", "ntasks", "ntasks_per_node") for flag in flags):
        why = "SLURM's default is one CPU a task, though some clusters give more"
        run.job.cpus = replace(assume(run.job.tasks.get(1), why, "--cpus-per-task"), span=flags[0].span)


def narrow_machine(whole: Machine, run: Run, folder: Folder, *, final: bool) -> Machine:
    machine = whole.copy()
    _limit(machine, run)
    if folder.volumes is not None:
        machine.mounts = _container_mounts(whole, folder)
        if best_device(machine.gpus.get(())) == "mps":
            machine.gpus = Fact.unknown(reason="a container on a Mac runs in a virtual machine")
    machine.final, machine.all_gpus = final, machine.gpus
    machine.gpus = visible_gpus(machine.gpus, run.env)
    index, cards = run.hardware.index, machine.gpus.get(())
    if index.known and run.parallel.processes.known:  # each rank picks its own
        run.hardware.index = Fact.unknown()
    elif index.known and cards and cards[0].device == "cuda":
        machine.gpus = replace(restate(machine.gpus, cards[index.value : index.value + 1]), key=index.key)
    wanted = run.hardware.device.get(None)
    devices = {gpu.device for gpu in machine.gpus.get(())}
    if machine.gpus.known and not final and wanted != "cpu" and not (wanted in devices if wanted else devices):
        # A config is often checked on a laptop or in CI, far from the hardware that it is for.
        machine.gpus = Fact.unknown(reason=f"this host has no {wanted or 'GPU'} device")
    if "mps" in devices:
        usual = derive(lambda memory: usual_working_set(memory, machine.os_version.get(None)), machine.memory)
        machine.sheet.fill("machine.working_set", usual.assumed("Metal's usual share on a Mac of this size"))
    return machine


def _limit(machine: Machine, run: Run) -> None:
    """To what the scheduler or the container allows. A limit is known even where the machine is not."""
    job = run.job
    for name, limit in (("machine.cpus", job.cpus), ("machine.memory", job.memory)):
        if limit.known and limit.value < machine.sheet[name].get(math.inf):
            machine.sheet[name] = limit
            if name == "machine.memory":
                machine.memory_used = Fact(0, "default")
    if job.shm.known:
        machine.shm = job.shm
    if job.gpus.known and job.gpus.value < len(machine.gpus.get(())):
        machine.gpus = derive(lambda count, cards: cards[:count], job.gpus, machine.gpus)


def _container_mounts(host: Machine, folder: Folder) -> Fact[tuple[Mount, ...]]:
    if not folder.all_volumes:
        return Fact.unknown("machine.mounts", reason="the container's volumes are unknown")
    mounts = [Mount("/", "overlay")]
    for inside, outside in folder.volumes or ():
        is_placed = outside and host.mounts.known and (host.local or outside.startswith("/"))
        holder = host.mount_of(os.path.realpath(outside) if host.local else outside) if is_placed else None
        mounts.append(replace(holder or Mount(inside), path=inside))
    return Fact(tuple(mounts), "derived")


def place_run(run: Run, machine: Machine) -> None:
    """An unstated device is the machine's best, and an unstated GPU count is all of them."""
    fill = run.sheet.fill
    if not run.hardware.device.known:  # unstated, or `auto` and the like
        run.hardware.device = replace(derive(best_device, machine.gpus), span=None)
    parallel = run.parallel
    if not parallel.nodes.known and parallel.nodes.span and machine.nodes.known:
        given = run.job.nodes.assumed("SLURM's") if run.job.nodes.known else machine.nodes.assumed("the target's")
        parallel.nodes = replace(given, span=parallel.nodes.span)
    if parallel.processes.known:
        fill("parallel.nodes", Fact(1, "default"))
        if (total := derive(int.__mul__, parallel.processes, parallel.nodes)).known or not parallel.gpus.known:
            parallel.gpus = replace(total, span=parallel.processes.span)
    # Without a launcher, a batch script's command runs on its first node alone.
    is_alone = run.job.nodes.known and run.job.launcher.get("") == "python"
    fill("parallel.nodes", Fact(1 if is_alone else run.job.nodes.get(machine.nodes.get(1)), "default"))
    if run.hardware.device.get("cuda") in UNPROBED_DEVICES:
        fill("parallel.gpus", Fact.unknown(reason=f"{run.hardware.device} devices are not counted"))
    elif run.hardware.device.get("cuda") != "cuda":
        fill("parallel.gpus", Fact(1, "default"))
    elif run.hardware.index.known:  # though some trainers write cuda:0 and spread out anyway
        fill("parallel.gpus", assume(1, f"{run.hardware.index.spelling} names one GPU"))
    elif each := len(machine.gpus.get(())) or listed_count(run.env).get(run.job.gpus.get(0)):
        is_firm = parallel.nodes.firm and not parallel.processes.span and not run.job.without_gpus.get(False)
        total = Fact(each * parallel.nodes.get(1), "default")
        fill("parallel.gpus", total if is_firm else total.assumed("all that the job can see"))
    else:
        fill("parallel.gpus", Fact.unknown("machine.gpus"))
