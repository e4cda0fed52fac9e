"""Finds where a file sits in a Hydra tree: the folders that are searched, and the primary config above it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from preflight.core.document import Document, KeyPath
from preflight.core.lazy import regex
from preflight.core.matching import name_pattern
from preflight.core.records import dataclass
from preflight.launch.files import Files
from preflight.resolve.compose.defaults import Default, Place, entries_of, header_of
from preflight.sources.errors import UnreadableError

_DEEPEST_GROUP = 3
_MOST_CANDIDATES = 30
_USUAL_NAMES = ("train.yaml", "config.yaml", "default.yaml", "main.yaml")
_RUN_GROUPS = r"exp(eriment)?s?(_.*)?|runs?|recipes?"
_NOT_FOR_TRAINING = regex(r"eval|infer|predict|test|generat|sampl|export|serv|^_")


@dataclass(frozen=True)
class Seat:
    """A primary config, and the entry of its defaults list that chooses the file below it."""

    primary: Document
    choice: Default


def folders_above(document: Document) -> Iterator[tuple[Path, KeyPath]]:
    """The file's folder and those above it, each with the group that the file would be in, seen from there."""
    folder, group = os.path.dirname(os.path.abspath(document.source.name)), KeyPath()
    for _ in range(_DEEPEST_GROUP + 1):
        yield Path(folder if os.path.isabs(document.source.name) else os.path.relpath(folder)), group
        folder, name = os.path.split(folder)
        if not name:
            return
        group = (name, *group)


def own_root(document: Document) -> tuple[Path, KeyPath]:
    """The nearest folder that holds what the file names by absolute path."""
    absolute = [entry for entry in entries_of(document) if entry.group.startswith("/")]
    names = [entry.group.strip("/") or f"{entry.options[0]}.yaml" for entry in absolute if entry.options]
    return max(folders_above(document), key=lambda found: sum(os.path.exists(found[0] / name) for name in names))


def search_path(document: Document, files: Files) -> Iterator[Path]:
    """The folders of `hydra.searchpath` that are here. A package is looked for among the project's files."""
    listed = document.find("hydra.searchpath")
    for item in listed.value if listed and isinstance(listed.value, list) else ():
        scheme, _, name = str(item.value).rpartition("://")
        places = files.folder.places(name.replace(".", "/") if scheme == "pkg" else name, item.span)
        yield from (place for place in places if os.path.isdir(place))


def seat_of(document: Document, files: Files) -> Seat | None:
    """For an experiment, the one training config that offers its group. Another option is only a part of a run."""
    entries, header = entries_of(document), header_of(document)
    is_hydra = bool(entries or header)
    # An experiment is often in no defaults list, and is added with `+experiment=name`.
    overrides = [entry for entry in entries if entry.override and "hydra/" not in entry.group]
    adds_itself = header == "_global_" and bool(overrides)
    # The primary's own entry may be what lifts it to the top, as `run@_global_: name` does.
    is_run = adds_itself or any(entry.group.startswith("/") and entry.package == "_global_" for entry in overrides)
    folder_names = os.path.abspath(document.source.name).split(os.sep)[-_DEEPEST_GROUP - 1 : -1]
    if not (is_run or any(map(_is_run_group, folder_names))):
        return None
    for folder, steps in folders_above(document):
        if not steps or not (is_run or _is_run_group(steps[0])):
            continue
        path = (*steps, Path(document.source.name).stem)
        primaries = list(_primaries(folder, files, any_name=is_hydra))
        seats = [Seat(primary, choice) for primary in primaries if (choice := _choice(primary, path))]
        if not seats and (adds_itself or (header == "_global_" and _is_run_group(steps[0]))):
            seats = [Seat(primary, Default(path[0], ("/".join(path[1:]),))) for primary in primaries]
        usual = [seat for seat in seats if Path(seat.primary.source.name).name in _USUAL_NAMES]
        if seats:
            return (usual or seats)[0] if len(usual or seats) == 1 else None
    return None


def _is_run_group(name: str) -> bool:
    return name_pattern(_RUN_GROUPS).matches(name)


def _primaries(folder: Path, files: Files, *, any_name: bool) -> Iterator[Document]:
    paths = sorted(folder.glob("*.yaml")) if any_name else []
    if not 0 < len(paths) <= _MOST_CANDIDATES:
        paths = [folder / name for name in _USUAL_NAMES]
    for path in paths:
        if not _NOT_FOR_TRAINING.search(path.stem) and os.path.isfile(path):
            with suppress(UnreadableError):
                entries = entries_of(document := files.peek(path))
                if entries and not any(entry.override and entry.group.startswith("/") for entry in entries):
                    yield document


def _choice(primary: Document, path: KeyPath) -> Default | None:
    """The entry of the deepest group that holds the file. A group that is used twice has no one entry."""
    for depth in range(len(path) - 1, 0, -1):
        entries = [each for each in entries_of(primary) if each.choosable and each.place(Place()).group == path[:depth]]
        if len(entries) == 1:
            return Default(entries[0].group, ("/".join(path[depth:]),), entries[0].package, override=True)
    return None
