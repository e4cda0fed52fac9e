"""Hydra's own flags, which choose the primary config and add to the search path."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from preflight.core.document import Document
from preflight.launch.flags import Flag
from preflight.resolve.compose.opener import Opener
from preflight.sources.load import format_of

# Spelt with a dash only: `--config_name` is the Trainer scripts' own.
_SWITCHES = {
    "config-name": "name",
    "cn": "name",
    "config-path": "path",
    "cp": "path",
    "config-dir": "dir",
    "cd": "dir",
}


class Start(NamedTuple):
    primary: Document
    folders: list[Path]  # the search path, where the flags set it
    flags: list[Flag]  # the others


def start_of(document: Document, opener: Opener, flags: Sequence[Flag]) -> Start:
    """`document` is the primary config that the script names. It is emptied when another is chosen but not found."""
    own = [flag for flag in flags if _is_switch(flag)]
    given = {_SWITCHES[flag.key]: flag.values[0] for flag in own if flag.values}
    if not given or document.format != "yaml":
        return Start(document, [], list(flags))
    usual, job_folder = Path(document.source.name), opener.files.folder
    name = given["name"].shown if "name" in given else usual.name
    name += "" if name.endswith((".yaml", ".yml")) else ".yaml"
    folder = usual.parent
    if path := given.get("path"):  # relative to the script, which is most often above its usual config
        places = list(job_folder.places(path.text, document.root.span))
        nearest = (place for place in places[1:] + places[:1] if os.path.isfile(place / name))
        folder = next(nearest, Path(path.shown))
    added = job_folder.places(given["dir"].text, given["dir"].span) if "dir" in given else ()
    folders = [folder, *(place for place in added if os.path.isdir(place))]
    found = next((each / name for each in folders if os.path.isfile(each / name)), None)
    if found is None:
        opener.note(str(folder / name), "it was not found")
    primary = opener.open(Path(os.path.normpath(found)), ()) if found else None
    empty = replace(document, root=replace(document.root, value={}))
    return Start(primary or empty, folders, [flag for flag in flags if flag not in own])


def _is_switch(flag: Flag) -> bool:
    """Other trainers take a file after `--config-path`, and a degree of parallelism after `-cp`."""
    if flag.key not in _SWITCHES or flag.prefix != ("-" if len(flag.key) == 2 else "--"):
        return False
    return _SWITCHES[flag.key] == "name" or not (format_of(flag.text) or flag.text.isdecimal())
