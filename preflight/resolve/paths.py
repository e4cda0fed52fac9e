"""The data, models and settings that a config names by path."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import repeat

from preflight.core.document import KeyPath, Node
from preflight.core.fact import Fact
from preflight.core.keys import node_fact
from preflight.core.lazy import regex
from preflight.core.machine import Machine
from preflight.core.matching import name_pattern, part_starts
from preflight.core.named_path import NamedPath, Role
from preflight.core.run import Run
from preflight.core.values import text
from preflight.launch.job import Job
from preflight.resolve.derived import absolute_path

_SPLIT = r"((train|training|val|valid|validation|eval|instance)_)?"
_PLACE = r"(dir|dirs|directory|path|paths|root|folder|file|files)"
# Each matches the end of a dotted key in snake case.
_ROLES: dict[Role, str] = {
    "media": rf"{_SPLIT}(images?|imgs?|videos?|audio|media)_{_PLACE}|dataroot(_gt|_lq)?",
    "data": rf"{_SPLIT}(data|datasets?)(_?{_PLACE}|_name_or_paths?)?|(train|val|valid|validation)_{_PLACE}"
    rf"|(data|datasets?|datamodule)(\.\w+)?\.(root_)?{_PLACE}",
    "model": r"(pretrained_)?(model|tokenizer)_name_or_path|base_model|tokenizer\.path|checkpointer\.checkpoint_dir",
    "settings": r"deepspeed|fsdp_config",
}
# In the image examples of transformers; the text ones name files.
_IMAGE_FOLDERS = ("train_dir", "validation_dir")
# The keys whose path each framework opens before it trains.
_REQUIRED = {
    "hf": r"model_name_or_path|train_file|validation_file|deepspeed",
    "axolotl": r"base_model|deepspeed",
    "llamafactory": r"model_name_or_path|deepspeed",
    "torchtune": r"tokenizer\.path|checkpointer\.checkpoint_dir",
    "ultralytics": r"data",
    "yolov5": r"data",
}
_FILE = regex(r"\.(jsonl?|csv|tsv|txt|parquet|arrow|bin|npy|h5|tar|zip|ya?ml|data|model)$")
_SEVERAL = regex(r"[*?\[{,:@\s]")
_ADDED_SUFFIXES = ("", ".bin", ".idx", ".yaml")  # Megatron takes a prefix, and YOLO a name without its suffix
# Lines of a script that make no file.
_INERT = regex(r"\s*(#.*|(set|export|cd|echo|unset|ulimit|module|conda activate|\w+=)[^;&|>`(]*)?")


def named_paths(run: Run, job: Job, machine: Machine) -> tuple[NamedPath, ...]:
    if job.config is None:
        return ()
    is_starting = machine.final and machine.local and job.context is not None and job.context.is_here
    found = []
    for key, role, written in _written(run, job.config.root):
        name = written.value
        is_local = name.startswith(("/", "./", "../", "~")) or bool(_FILE.search(name))
        if not (is_local or "/" in name or re.search(f"{_PLACE}$", key)):
            continue
        # YOLO looks for a relative name among its own files too.
        is_local &= not _SEVERAL.search(name) and (key != "data" or name.startswith("/"))
        is_required = bool(re.fullmatch(_REQUIRED.get(run.dialect, ""), key))
        exists = _exists(written, job) if is_starting and is_local else Fact.unknown("a launch on this host")
        location = absolute_path(written, machine, job.files.folder)
        location = location if location.known else Fact.unknown(machine.workdir.name)
        found.append(NamedPath(written, role, location, is_local, is_required, exists))
    return tuple(found)


def earlier_work(job: Job) -> str:
    """Why files may be other than we see them by the time the job starts. Empty if nothing runs before it."""
    for command in job.context.commands if job.context else ():
        if not all(map(_INERT.fullmatch, command.source.text[: command.start].splitlines())):
            return "a command that runs before it may make or change the file"
    return ""


def _written(run: Run, root: Node) -> Iterator[tuple[str, Role, Fact[str]]]:
    listed = run.configs["yolo-data"].document.root.children if "yolo-data" in run.configs else {}
    # A dataset's own file may put the images far from itself.
    images = next((key for key in ("train", "path") if key in listed and str(listed[key].value)[:1] == "/"), None)
    if images:
        yield "", "media", node_fact(images, listed[images], text)
    for path, node in _texts(root, ()):
        key = ".".join(path).lower().replace("-", "_")
        if (role := _role_of(key)) and (fact := node_fact(".".join(path), node, text)).known:
            if run.dialect == "hf" and key in _IMAGE_FOLDERS:
                role = "media"
            yield key, "settings" if images and key == "data" else role, fact


@lru_cache(maxsize=8192)
def _role_of(key: str) -> Role | None:
    """By the longest end of the key that has one."""
    patterns = [(role, name_pattern(keys)) for role, keys in _ROLES.items()]
    return next((role for at in part_starts(key) for role, pattern in patterns if pattern.matches(key, at)), None)


def _texts(node: Node, path: KeyPath) -> Iterator[tuple[KeyPath, Node]]:
    """Below a section or a list, save links. The items of a list take its key."""
    is_list = isinstance(node.value, list)
    if is_list and len(path) >= 4:
        return
    for key, child in zip(repeat(""), node.value) if is_list else node.children.items():
        if isinstance(value := child.value, str):
            if "\0" not in value and "://" not in value:
                yield path if is_list else (*path, key), child
        elif isinstance(value, dict | list):
            yield from _texts(child, path if is_list else (*path, key))


def _exists(written: Fact[str], job: Job) -> Fact[bool]:
    folder, name = job.files.folder, written.value
    if folder.on_host(name) is None:
        return Fact.unknown("the job's folder")
    places = (f"{place}{suffix}" for place in folder.places(name, written.span) for suffix in _ADDED_SUFFIXES)
    if any(map(os.path.exists, places)) or os.path.normpath(name) in job.files.written:
        return Fact(True, "measured")
    doubt = earlier_work(job)
    return Fact(False, "assumed" if doubt else "measured", reason=doubt)
