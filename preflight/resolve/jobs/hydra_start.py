"""Where Hydra starts: the primary config that `@hydra.main` names, unless the command's own flags name another."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from preflight.launch.entry_code import EntryCode
from preflight.launch.files import Files, Unread
from preflight.launch.flags import Flag
from preflight.launch.launchers.step import Options
from preflight.launch.words import Word, joined
from preflight.sources.load import format_of

_SWITCHES = "config_name cn config_path cp config_dir cd"
_USUAL_FOLDERS = ("configs", "config", "conf", ".")


class Start(NamedTuple):
    primary: Word | None
    folders: list[Path]  # where its groups are looked for
    flags: list[Flag]  # those that are not Hydra's own


def hydra_start(flags: Sequence[Flag], files: Files, code: EntryCode | None) -> Start:
    """`--config_name` is the Trainer scripts' own, and `-cp` alone may be a degree of parallelism."""
    declared = code.hydra if code else None
    if declared is None and not any(flag.key in ("config-name", "cn") for flag in flags):
        return Start(None, [], list(flags))
    own = Options(tuple(flag for flag in Options(tuple(flags)).all(_SWITCHES) if flag.prefix.startswith("-")))
    others = [flag for flag in flags if flag not in own.flags]
    usual = {
        key: Word.of(node.value, node.span) for key, node in (declared or {}).items() if isinstance(node.value, str)
    }
    if (name := own.word("config_name cn") or usual.get("config_name")) is None:
        files.unread.append(Unread("a Hydra config", "only running could tell which"))
        return Start(None, [], others)
    if not format_of(name.text):
        name = joined([name, Word.of(".yaml", name.span)], "")
    path = own.word("config_path cp") or usual.get("config_path")
    if path and code and path.known:  # it starts at the Python file, where `--config-dir` starts at the job's folder
        path = Word.of(os.path.normpath(Path(code.source.name).absolute().parent / path.text), path.span, path.doubt)
    folders = [word for word in (path, own.word("config_dir cd")) if word]
    if not folders:
        folders = [Word.of(folder, name.span, f"Hydra's folder is taken to be {folder}") for folder in _USUAL_FOLDERS]
    candidates = [Word(joined([folder, name], "/").pieces, name.span) for folder in folders]
    primary = next((each for each in candidates if files.folder.find(each)[0]), candidates[0])
    places = (place for folder in folders if not folder.doubt for place in files.folder.places(folder.text, name.span))
    return Start(primary, [place for place in places if os.path.isdir(place)], others)
