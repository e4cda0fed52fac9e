"""Which of a machine's hardware a job gets."""

from dataclasses import replace

from preflight.catalog.mps import usual_working_set
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.machine import Machine, best_device
from preflight.core.run import Run
from preflight.machine.visible import visible_gpus


def narrow_machine(whole: Machine, run: Run, *, final: bool) -> Machine:
    machine = whole.copy()
    machine.gpus = visible_gpus(whole.gpus, run.env)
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


def place_run(run: Run, machine: Machine) -> None:
    """An unstated device is the machine's best, and an unstated GPU count is all of them."""
    fill = run.sheet.fill
    if not run.hardware.device.known:  # unstated, or `auto` and the like
        run.hardware.device = replace(derive(best_device, machine.gpus), span=None)
    if run.parallel.processes.known:
        fill("parallel.nodes", Fact(1, "default"))
        run.parallel.gpus = derive(int.__mul__, run.parallel.processes, run.parallel.nodes)
    fill("parallel.nodes", Fact(machine.nodes.get(1), "default"))
    if run.hardware.device.get("cuda") != "cuda":
        fill("parallel.gpus", Fact(1, "default"))
    elif run.hardware.index.known:  # though some trainers write cuda:0 and spread out anyway
        fill("parallel.gpus", assume(1, f"{run.hardware.index.spelling} names one GPU"))
    elif machine.gpus.get(()):
        fill("parallel.gpus", Fact(len(machine.gpus.value) * run.parallel.nodes.get(1), "default"))
    else:
        fill("parallel.gpus", Fact.unknown("machine.gpus"))
