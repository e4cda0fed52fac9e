"""Which files to look at."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from preflight.core.errors import PreflightError
from preflight.core.lazy import regex
from preflight.core.records import dataclass
from preflight.sources.checkpoints import is_checkpoint
from preflight.sources.load import draft_of, format_of, is_script, is_script_name
from preflight.sources.paths import real_path

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_SKIPPED_FOLDERS = regex(r"\..+|node_modules|__pycache__|site-packages|wandb|mlruns|lightning_logs|checkpoint-\d+")
# A folder that holds one of these is an environment, or what a run has left, with a copy of its config.
_NOT_SOURCE = regex(r"pyvenv\.cfg|conda-meta|\.hydra|trainer_state\.json|events\.out\.tfevents\..*")

Ignores = tuple[tuple[Path, "GitIgnoreSpec"], ...]  # each .gitignore with its folder, the outermost first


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

    def is_tracked(path: Path) -> bool:
        root = root_of(path.parent)
        return root is not None and path.relative_to(root).as_posix() in tracked_in(root)

    def is_ignored(folder: str, name: str, ending: str, ignores: Ignores) -> bool:
        """As in git, a pattern has no hold on a tracked file, and `!` brings back nothing in an ignored folder."""
        path = Path(os.path.abspath(folder), name)
        if not (folder in ignored_folders or _matches(path, ending, ignores)):
            return False
        ignored_folders.update([os.path.join(folder, name)] if ending else [])
        return not is_tracked(path)

    root_of, tracked_in = cache(_work_tree), cache(_tracked)
    ignored_folders: set[str] = set()
    inherited = {top: _ignores_above(Path(os.path.abspath(top)))}
    for folder, subfolders, files in os.walk(top, onerror=note_unlisted):
        ignores = inherited.pop(folder)
        if folder != top and any(map(_NOT_SOURCE.fullmatch, (*files, *subfolders))):
            subfolders.clear()
            continue
        ignores += _ignore_file(Path(os.path.abspath(folder)), ".gitignore") if ".gitignore" in files else ()
        kept = (name for name in sorted(subfolders) if not _SKIPPED_FOLDERS.fullmatch(name))
        subfolders[:] = [name for name in kept if not (ignores and is_ignored(folder, name, "/", ignores))]
        inherited |= {os.path.join(folder, name): ignores for name in subfolders}
        for name in sorted(files):
            is_ours = format_of(name) or is_script_name(name) or name.endswith(".py") or "." not in name
            if is_ours and not (ignores and is_ignored(folder, name, "", ignores)):
                yield os.path.normpath(os.path.join(folder, name))


def _work_tree(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def _tracked(root: Path) -> set[str]:
    from preflight.engine.git_index import tracked_paths

    return tracked_paths(root)


def _ignores_above(top: Path) -> Ignores:
    if (root := _work_tree(top)) is None:
        return ()
    ignores = _ignore_file(root, ".git/info/exclude")
    for folder in reversed(top.parents):
        ignores += _ignore_file(folder, ".gitignore") if folder.is_relative_to(root) else ()
    return () if top != root and _matches(top, "/", ignores) else ignores


def _ignore_file(folder: Path, name: str) -> Ignores:
    from pathspec import GitIgnoreSpec

    if not os.path.isfile(folder / name):
        return ()
    try:
        lines = (folder / name).read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError:
        return ()
    with suppress(ValueError, re.error):
        return ((folder, GitIgnoreSpec.from_lines(lines)),)
    valid: list[str] = []
    for line in lines:
        with suppress(ValueError, re.error):  # git passes over a pattern that it cannot use
            GitIgnoreSpec.from_lines([line])
            valid.append(line)
    return ((folder, GitIgnoreSpec.from_lines(valid)),)


def _matches(path: Path, ending: str, ignores: Ignores) -> bool:
    """The nearest file that has a say decides."""
    for folder, spec in reversed(ignores):
        if (verdict := spec.check_file(path.relative_to(folder).as_posix() + ending).include) is not None:
            return verdict
    return False
