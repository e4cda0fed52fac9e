"""What git would leave out of a folder."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

Ignores = tuple[tuple[Path, "GitIgnoreSpec"], ...]  # each .gitignore with its folder, the outermost first


class Ignored:
    """For one walk, which asks about each folder before it enters it."""

    def __init__(self) -> None:
        self._root_of, self._tracked_in = cache(_work_tree), cache(_tracked)
        self._folders: set[str] = set()

    def has(self, folder: str, name: str, ignores: Ignores, *, is_folder: bool) -> bool:
        """As in git, a pattern has no hold on a tracked file, and `!` brings back nothing in an ignored folder."""
        if not ignores:
            return False
        path = Path(os.path.abspath(folder), name)
        if not (folder in self._folders or _matches(path, "/" if is_folder else "", ignores)):
            return False
        if is_folder:
            self._folders.add(os.path.join(folder, name))
        root = self._root_of(path.parent)
        return root is None or path.relative_to(root).as_posix() not in self._tracked_in(root)


def _work_tree(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def _tracked(root: Path) -> set[str]:
    from preflight.engine.git_index import tracked_paths

    return tracked_paths(root)


def ignores_above(top: Path) -> Ignores:
    if (root := _work_tree(top)) is None:
        return ()
    ignores = ignore_file(root, ".git/info/exclude")
    for folder in reversed(top.parents):
        ignores += ignore_file(folder, ".gitignore") if folder.is_relative_to(root) else ()
    return () if top != root and _matches(top, "/", ignores) else ignores


def ignore_file(folder: Path, name: str) -> Ignores:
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
