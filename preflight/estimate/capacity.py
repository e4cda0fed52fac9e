"""How much memory a run can have on its device."""

import math

from preflight.catalog import mps
from preflight.core.fact import UnknownFactError
from preflight.core.machine import Machine
from preflight.core.memory import Capacity
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.core.values import UNPROBED_DEVICES
from preflight.estimate.constants import WORKER_BYTES


def capacity(run: Run, machine: Machine) -> Capacity:
    """Raises UnknownFactError when the machine does not say."""
    device = run.hardware.device.value
    if device == "cpu":
        return _shared_pool(machine, device, "RAM")
    if device in UNPROBED_DEVICES:
        raise UnknownFactError(f"the memory of the {device} device")
    cards = [gpu for gpu in machine.gpus.value if gpu.device == device]
    if cards and cards[0].unified:
        pool = _shared_pool(machine, device, cards[0].name)
        return _under_watermark(pool, run, machine) if device == "mps" else pool
    room = [(gpu.memory - gpu.used, gpu) for gpu in cards if gpu.memory is not None]
    if not room or len(room) < len(cards):
        raise UnknownFactError("machine.gpus")
    stated = run.parallel.gpus.origin in ("written", "set", "derived")
    needed = min(len(room), math.ceil(run.parallel.gpus.value / run.parallel.nodes.get(1))) if stated else len(room)
    free, fullest = min(room[:needed], key=lambda pair: pair[0])
    # The job may be given other cards than the first, so only the roomiest choice makes a failure certain.
    ceiling = sorted((free for free, _ in room), reverse=True)[needed - 1 if stated else 0]
    certain = machine.gpus.firm and run.hardware.device.firm
    return Capacity(
        device, fullest.name, max(0, free), max(0, ceiling) if certain else None, fullest.used, fullest.span
    )


def loader_bytes(run: Run, machine: Machine) -> int:
    """What the loader's workers take from the device's memory, which is nothing unless it is the host's too."""
    device = run.hardware.device.get("cuda")
    is_shared = device in ("cpu", "mps") or any(gpu.unified for gpu in machine.gpus.get(()) if gpu.device == device)
    return run.data.workers.get(0) * WORKER_BYTES * is_shared


def mps_cap(run: Run, machine: Machine) -> int | None:
    """The allocator's own limit, or None when it has none."""
    ratio = mps.watermark(run.env, mps.HIGH).value
    return round(ratio * machine.working_set.value) if 0 < ratio <= mps.LARGEST_RATIO else None


def mac_room(machine: Machine) -> int:
    """What one job can take before macOS has nothing left to compress or swap. The first share is about Metal's own."""
    ram = machine.memory.value
    return max(0, round(min(0.75 * ram, 0.95 * ram - machine.memory_used.get(0))))


def _shared_pool(machine: Machine, device: str, name: str) -> Capacity:
    used = machine.memory_used.get(0)
    return Capacity(device, name, max(0, machine.memory.value - used), None, used, machine.memory.span)


def _under_watermark(pool: Capacity, run: Run, machine: Machine) -> Capacity:
    cap = mps_cap(run, machine)
    if cap is None:
        return replace(pool, free=mac_room(machine))
    # Where the working set is only the usual one, all that is certain is that it is no larger than the RAM.
    ceiling = cap if machine.working_set.firm else round(cap * machine.memory.value / machine.working_set.value)
    # The cap is on the allocator alone, so the workers may take memory beyond it.
    return replace(pool, free=min(mac_room(machine), cap + loader_bytes(run, machine)), ceiling=ceiling)
