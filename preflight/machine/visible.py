"""CUDA_VISIBLE_DEVICES, read as CUDA reads it (torch.cuda._parse_visible_devices)."""

import math
import re

from preflight.core.environment import Environment
from preflight.core.fact import Fact, restate
from preflight.core.machine import Gpu
from preflight.core.records import replace

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


def visible_gpus(gpus: Fact[tuple[Gpu, ...]], env: Environment) -> Fact[tuple[Gpu, ...]]:
    variable = env.get(VISIBLE_DEVICES)
    cards = gpus.get(())
    if not cards or cards[0].vendor == "apple":
        return gpus
    if not variable.known:
        return gpus.assumed(f"only a shell can tell the value of {VISIBLE_DEVICES}")
    if variable.value is None:
        return gpus
    by_uuid = variable.value.startswith(("GPU-", "MIG-"))
    by_index = [cards[index] for index in listed_indices(variable.value, len(cards))]
    chosen = _by_uuid(cards, variable.value.split(",")) if by_uuid else by_index
    narrowed = replace(restate(gpus, tuple(chosen)), span=variable.span or gpus.span, key=VISIBLE_DEVICES)
    mixed = len({card.name for card in cards}) > 1
    if chosen and mixed and not by_uuid and env.get("CUDA_DEVICE_ORDER").get(None) != "PCI_BUS_ID":
        return narrowed.assumed("CUDA numbers unlike cards by speed unless CUDA_DEVICE_ORDER is PCI_BUS_ID")
    return narrowed


def listed_count(env: Environment) -> Fact[int]:
    """How many GPUs a file lets the job see at most, whatever the machine."""
    variable = env.get(VISIBLE_DEVICES)
    if variable.span and variable.known and re.fullmatch(r"\d+(,\d+)*", listed := variable._value or ""):
        return restate(variable, listed.count(",") + 1)
    return Fact.unknown()


def listed_indices(text: str, count: float = math.inf) -> list[int]:
    """The list ends at the first entry that is invalid or out of range, and a repeat empties it."""
    indices: list[int] = []
    for entry in text.split(","):
        match = re.match(r"\s*\+?(\d{1,9})", entry)
        if not match or int(match[1]) >= count:
            break
        if int(match[1]) in indices:
            return []
        indices.append(int(match[1]))
    return indices


def _by_uuid(cards: tuple[Gpu, ...], entries: list[str]) -> list[Gpu]:
    if len(set(entries)) < len(entries):
        return []
    chosen = []
    for position, entry in enumerate(entries[: len(cards)]):
        matches = [card for card in cards if card.uuid and card.uuid.startswith(entry)]
        # A declared card has no UUID, and a MIG instance may be named through its parent's.
        unnamed = cards[position].uuid is None or "MIG" in cards[position].name
        if len(matches) != 1 and not unnamed:
            break
        chosen.append(matches[0] if matches else cards[position])
    return chosen
