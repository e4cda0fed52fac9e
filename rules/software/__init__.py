"""What the run asks of its packages, against what they and the hardware can do."""

from preflight import Machine, Run
from preflight.core.fact import UnknownFactError
from preflight.core.keys import NotApplicableError
from preflight.core.machine import Gpu
from preflight.core.values import UNPROBED_DEVICES


def cuda_cards(run: Run, machine: Machine) -> list[Gpu]:
    """The NVIDIA or AMD cards that the run trains on."""
    if run.hardware.device.get("cuda") != "cuda":
        return []
    return [card for card in machine.gpus.value if card.device == "cuda"]


def card_below(capability: tuple[int, int], run: Run, machine: Machine) -> Gpu | None:
    """Among unlike cards, one process takes the fastest."""
    cards = [card for card in cuda_cards(run, machine) if card.capability]
    older = [card for card in cards if card.capability and card.capability < capability]
    is_reached = len(older) == len(cards) or (
        run.parallel.processes.firm and run.parallel.processes.value >= len(cards)
    )
    return older[0] if older and is_reached else None


def described(card: Gpu) -> str:
    return f"the {card.name} has compute capability {dotted(card.capability or ())}"


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def device_of(run: Run, machine: Machine) -> str:
    """A config that names no device is often checked on a Mac, and meant for another machine."""
    device = run.hardware.device
    if device.origin == "derived" and device.value != "cuda" and not machine.final:
        raise UnknownFactError("machine.gpus")
    if device.value in UNPROBED_DEVICES:
        raise NotApplicableError
    return device.value


def is_before(machine: Machine, package: str, *version: int) -> bool:
    """Whether it is known to be installed, and older."""
    installed = machine.packages.release(package)
    return installed is not None and installed < version
