"""Checkpoints that are folders: the Trainer's, DeepSpeed's, torch's distributed ones, and a model's."""

import os
import re
from collections import defaultdict
from io import BytesIO
from os.path import join

from preflight.core.checkpoint import Checkpoint, Damage
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.sources.checkpoints import SUFFIXES, TRAINER_FOLDER, TRAINER_STATE, WEIGHTS, names_in, newest_in
from preflight.sources.checkpoints.files import joined, read_file, read_json, read_part, small_file, whole_number
from preflight.sources.checkpoints.outline import outline

MOST_LOOSE_FILES = 64

_ZERO_SHARD = regex(r"(?:bf16_)?zero_pp_rank_(\d+)_mp_rank_\d+_?optim_states\.pt")
_DEEPSPEED_TAG = regex(r"global_step(\d+)")
_SHARD = regex(r"(model|pytorch_model)-\d+-of-\d+\.(safetensors|bin)")
_TRAINER_PARTS = regex(r"(optimizer|scheduler|scaler)\.(pt|bin)|rng_state(_\d+)?\.pth|pytorch_model_fsdp\.bin")
_FSDP_FOLDER = regex(r"(pytorch_model_fsdp|optimizer)_\d+")
_STEP_FOLDER = regex(r"step[-_](\d+)")


def read_checkpoint(path: str) -> Checkpoint:
    """A file or a folder. Raises UnreadableError for a file in no format that we know."""
    if not os.path.isdir(path):
        return read_file(path)
    names = names_in(path)
    inside = newest_in(path)
    if TRAINER_STATE in names and not inside:
        return _trainer(path, names)
    if ".metadata" in names or any(name.endswith(".distcp") for name in names):
        return _distributed(path)
    if any(name.endswith("_model_states.pt") or _ZERO_SHARD.fullmatch(name) for name in names):
        return _deepspeed_step(path)
    if newest_in(path, _DEEPSPEED_TAG) or ("latest" in names and os.path.isdir(join(path, _latest_tag(path) or "\0"))):
        return _deepspeed(path)
    weights = read_weights(path)
    found = weights if weights.files or weights.damage else _loose(path, names)
    return replace(found, newest_inside=inside or newest_in(path, _STEP_FOLDER))


def read_weights(folder: str) -> Checkpoint:
    """The files that `from_pretrained` would load. A repository that holds only a model's JSON files has none."""
    names, found = names_in(folder), Checkpoint(folder, "weights")
    shard = next(filter(None, map(_SHARD.fullmatch, names)), None)
    for name in WEIGHTS:
        if name in names and (shard or not name.endswith(".json") or any(each.endswith(SUFFIXES) for each in names)):
            return joined(found, read_part(join(folder, name)))
    return joined(found, read_part(join(folder, f"{shard[1]}.{shard[2]}.index.json"))) if shard else found


def _trainer(folder: str, names: list[str]) -> Checkpoint:
    state, table = read_json(join(folder, TRAINER_STATE))
    parts = [read_part(join(folder, name)) for name in names if _TRAINER_PARTS.fullmatch(name)]
    parts += [_distributed(join(folder, name)) for name in names if _FSDP_FOLDER.fullmatch(name)]
    has_optimizer = any("optimizer" in name for name in names)
    found = Checkpoint(folder, "trainer", optimizer=has_optimizer, step=whole_number(table.get("global_step")))
    if newest_in(folder, _DEEPSPEED_TAG):
        parts.append(engine := _deepspeed(folder))
        found = replace(found, layout="deepspeed", optimizer=engine.optimizer, zero_ranks=engine.zero_ranks)
    weights = read_weights(folder)
    has_weights = any(os.path.isdir(join(folder, name)) or re.search("model|adapter", name) for name in names)
    if not has_weights and TRAINER_FOLDER.fullmatch(os.path.basename(os.path.abspath(folder))):
        weights = replace(weights, damage=(Damage(folder, "missing", "holds no weights", certain=False),))
    return joined(found, state, weights, *parts)


def _latest_tag(folder: str) -> str:
    return (small_file(join(folder, "latest")) or b"")[:255].decode(errors="replace").strip()


def _deepspeed(folder: str) -> Checkpoint:
    tag = _latest_tag(folder)
    step = join(folder, tag) if tag else newest_in(folder, _DEEPSPEED_TAG) or folder
    if not os.path.isdir(step):
        return Checkpoint(
            folder, "deepspeed", damage=(Damage(step, "missing", "is missing, though `latest` names it"),)
        )
    return replace(_deepspeed_step(step), path=folder)


def _deepspeed_step(folder: str) -> Checkpoint:
    names = [name for name in names_in(folder) if name.endswith("_states.pt")]
    first = next((name for name in names if name.endswith("_model_states.pt") and "expert" not in name), None)
    parts = {name: read_part(join(folder, name), with_values=name == first) for name in names}
    found = joined(Checkpoint(folder, "deepspeed"), *parts.values())
    if first is None:
        absent = Damage(folder, "missing", "holds no model states", certain=False)
        return replace(found, damage=(*found.damage, absent))
    ranks = {int(match[1]) for name in names if (match := _ZERO_SHARD.fullmatch(name))}
    if not ranks:  # without ZeRO, the optimizer is in the model's file
        return replace(found, step=parts[first].step)
    size, damage = parts[first].zero_ranks, found.damage
    if size and len(ranks) < size:
        is_one_node = size % len(ranks) == 0 and max(ranks) - min(ranks) + 1 == len(ranks)
        problem = f"holds the optimizer's state of {len(ranks)} of its {size} ranks"
        damage += (Damage(folder, "missing", problem, certain=not is_one_node),)
    return replace(found, damage=damage, optimizer=True, step=parts[first].step, zero_ranks=size)


def _distributed(folder: str) -> Checkpoint:
    """`.metadata` is written last, and gives the place of each tensor in the ranks' files."""
    found, path = Checkpoint(folder, "distributed"), join(folder, ".metadata")
    if not any(name.endswith(".metadata") for name in names_in(folder)):  # each rank may write its own
        return replace(found, damage=(Damage(path, "missing", "is missing, so the save never finished"),))
    if (data := small_file(path)) is None:
        return found
    stream = BytesIO(data)
    metadata = outline(stream)
    if not metadata.complete and stream.tell() == len(data):
        return replace(found, damage=read_part(path).damage or (Damage(path, "cut", "is cut off"),))
    ends: dict[str, int] = defaultdict(int)
    optimizer = None
    for state in metadata.states:
        match state:
            case {"relative_path": str() as name, "offset": int() as offset, "length": int() as length}:
                ends[name] = max(ends[name], whole_number(offset + length) or 0)
            case {"state_dict_metadata": dict() as tensors}:
                optimizer = any(re.search(r"optim|exp_avg|param_groups", str(name)) for name in tensors)
    files = {join(folder, name): end for name, end in sorted(ends.items())}
    damage = tuple(filter(None, (_short_of(file, end) for file, end in files.items())))
    return replace(found, files=(path, *files), damage=damage, optimizer=optimizer)


def _short_of(path: str, end: int) -> Damage | None:
    if not os.path.isfile(path):
        return Damage(path, "missing", "is missing")
    size = os.path.getsize(path)
    return Damage(path, "cut", f"is cut off: it has {size:,} of its {end:,} bytes") if size < end else None


def _loose(folder: str, names: list[str]) -> Checkpoint:
    """In a layout that we do not know, several files may be several checkpoints, of which one is loaded."""
    paths = [join(folder, name) for name in names if name.endswith(SUFFIXES)][:MOST_LOOSE_FILES]
    found = joined(Checkpoint(folder), *map(read_part, paths))
    return replace(found, damage=tuple(replace(each, certain=len(paths) == 1) for each in found.damage))
