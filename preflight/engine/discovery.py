"""Which files to look at."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from preflight.core.errors import PreflightError
from preflight.core.lazy import regex
from preflight.core.records import dataclass
from preflight.engine.git_ignores import Ignored, ignore_file, ignores_above
from preflight.sources.checkpoints import is_checkpoint
from preflight.sources.load import draft_of, format_of, is_script, is_script_name
from preflight.sources.paths import real_path

_SKIPPED_FOLDERS = regex(r"\..+|node_modules|__pycache__|site-packages|wandb|mlruns|lightning_logs|checkpoint-\d+")
# A folder that holds one of these is an environment, or what a run has left, with a copy of its config.
_NOT_SOURCE = regex(r"pyvenv\.cfg|conda-meta|\.hydra|trainer_state\.json|events\.out\.tfevents\..*")


@dataclass(frozen=True)
class Candidate:
    path: str
    named: bool  # given by name, rather than found in a folder

    @cached_property
    def real_path(self) -> str:
        return real_path(self.path)

    @property
    def format(self) -> str | None:
        if self.named and is_checkpoint(self.path):
            return "checkpoint"
        if self.path.endswith(".py"):
            return "python"
        return (
            "shell"
            if is_script_name(self.path)
            else format_of(self.path) or ("shell" if is_script(self.path) else None)
        )


def candidates(paths: Iterable[str], notices: list[str]) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    for path in paths:
        if not os.path.lexists(path) and draft_of(path) is None:
            raise PreflightError(f"{path}: there is no such file or folder")
        if os.path.isdir(path):
            if is_checkpoint(path):  # it may be a project's folder as well
                found[os.path.abspath(path)] = Candidate(path, named=True)
            for file in _walk(path, notices):
                found.setdefault(os.path.abspath(file), Candidate(file, named=False))
        else:
            found[os.path.abspath(path)] = Candidate(path, named=True)
    return list(found.values())


def _walk(top: str, notices: list[str]) -> Iterator[str]:
    """A folder that is named is walked even if git ignores it."""

    def note_unlisted(error: OSError) -> None:
        notices.append(f"{error.filename} was not checked: {(error.strerror or 'it cannot be listed').lower()}")

    ignored = Ignored()
    inherited = {top: ignores_above(Path(os.path.abspath(top)))}
    for folder, subfolders, files in os.walk(top, onerror=note_unlisted):
        ignores = inherited.pop(folder)
        if folder != top and any(map(_NOT_SOURCE.fullmatch, (*files, *subfolders))):
            subfolders.clear()
            continue
        ignores += ignore_file(Path(os.path.abspath(folder)), ".gitignore") if ".gitignore" in files else ()
        kept = (name for name in sorted(subfolders) if not _SKIPPED_FOLDERS.fullmatch(name))
        subfolders[:] = [name for name in kept if not ignored.has(folder, name, ignores, is_folder=True)]
        inherited |= {os.path.join(folder, name): ignores for name in subfolders}
        for name in sorted(files):
            is_ours = format_of(name) or is_script_name(name) or name.endswith(".py") or "." not in name
            if is_ours and not ignored.has(folder, name, ignores, is_folder=False):
                yield os.path.normpath(os.path.join(folder, name))
