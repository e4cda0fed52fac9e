"""What one checkpoint file holds."""

import json
import os
from typing import Any

from preflight.core.checkpoint import Checkpoint, Damage
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.sources.checkpoints.containers import DamagedError, read_container
from preflight.sources.checkpoints.outline import MOST_BYTES
from preflight.sources.errors import UnreadableError

_WEIGHTS_KEYS = regex(r"(model|net|module|ema)(_state(_dict)?)?|state_dict")
_PROGRESS_KEYS = regex(r"epoch|(global_)?steps?|iter(ation|_num)?|config|args")
_OPTIMIZER_KEYS = regex(r"optim|(^|_)opt($|_)|param_groups")


def read_file(path: str, *, with_values: bool = True) -> Checkpoint:
    """Raises UnreadableError for a file in no format that we know."""
    if path.endswith(".index.json"):
        return _read_shards(path)
    try:
        saved = read_container(path, with_values=with_values)
    except DamagedError as error:
        return Checkpoint(path, damage=(Damage(path, error.fault, str(error)),))
    found = Checkpoint(path, files=(path,))
    if path.endswith(".safetensors"):
        return replace(found, layout="weights")
    return _describe(found, saved) if isinstance(saved, dict) else found


def read_part(path: str, *, with_values: bool = False) -> Checkpoint:
    """One file among several. Where its format is unknown, so is its state."""
    try:
        return read_file(path, with_values=with_values)
    except UnreadableError:
        return Checkpoint(path)


def joined(whole: Checkpoint, *parts: Checkpoint) -> Checkpoint:
    files = (*whole.files, *(file for part in parts for file in part.files))
    return replace(whole, files=files, damage=(*whole.damage, *(each for part in parts for each in part.damage)))


def read_json(path: str) -> tuple[Checkpoint, dict[str, Any]]:
    """The file as a part of a checkpoint, and its table."""
    if not os.path.exists(path):
        return Checkpoint(path, damage=(Damage(path, "missing", "is missing"),)), {}
    if (data := small_file(path)) is None:
        return Checkpoint(path), {}
    try:
        table = json.loads(data)
    except (ValueError, RecursionError):
        return Checkpoint(path, damage=read_part(path).damage or (Damage(path, "cut", "is not whole JSON"),)), {}
    return Checkpoint(path, files=(path,)), table if isinstance(table, dict) else {}


def small_file(path: str) -> bytes | None:
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= MOST_BYTES:
            with open(path, "rb") as file:
                return file.read()
    except OSError:
        pass
    return None


def whole_number(value: object, plus: int = 0) -> int | None:
    return value + plus if type(value) is int and 0 <= value + plus < 2**63 else None


def _read_shards(path: str) -> Checkpoint:
    index, table = read_json(path)
    places = table.get("weight_map")
    names = {name for name in places.values() if isinstance(name, str)} if isinstance(places, dict) else set()
    shards = (os.path.join(os.path.dirname(path), name) for name in sorted(names) if not name.endswith(".json"))
    return joined(replace(index, layout="weights"), *map(read_part, shards))


def _describe(found: Checkpoint, saved: dict[Any, Any]) -> Checkpoint:
    if "pytorch-lightning_version" in saved:
        step = whole_number(saved.get("global_step"))
        return replace(found, layout="lightning", optimizer="optimizer_states" in saved, step=step)
    if {"epoch", "best_fitness", "model", "optimizer"} <= saved.keys():
        arguments = saved.get("train_args") or saved.get("opt")
        return replace(
            found,
            layout="yolo",
            optimizer=saved["optimizer"] is not None,
            epoch=whole_number(saved["epoch"], plus=1),  # -1 once it is stripped
            planned_epochs=whole_number(arguments.get("epochs")) if isinstance(arguments, dict) else None,
        )
    if "dp_world_size" in saved:
        step, ranks = (whole_number(saved.get(key)) for key in ("global_steps", "dp_world_size"))
        return replace(found, layout="deepspeed", step=step, zero_ranks=ranks)
    keys = [str(key).lower() for key, value in saved.items() if isinstance(key, str) and value is not None]
    if any(_OPTIMIZER_KEYS.search(key) for key in keys):
        return replace(found, optimizer=True)
    # Any other key may hold the optimizer under a name of the trainer's own.
    is_state_dict = all("." in key or key in ("weight", "bias") for key in keys)
    is_wrapped = all(_WEIGHTS_KEYS.fullmatch(key) or _PROGRESS_KEYS.fullmatch(key) for key in keys)
    return replace(found, layout="weights", optimizer=False) if keys and (is_state_dict or is_wrapped) else found
