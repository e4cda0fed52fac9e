"""The files and folders that the job has made. All its processes share the list, and the keeper removes them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


def key_of(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()


class Ledger:
    """Each entry is a symbolic link to the path, which is made in one step. Paths are absolute and resolved."""

    def __init__(self, scratch: str) -> None:
        self._folder = f"{scratch}/made"

    def add(self, path: str) -> None:
        """Before the path is made, so that no kill can come between."""
        with suppress(FileExistsError):
            os.symlink(path, f"{self._folder}/{key_of(path)}")

    def add_with_parents(self, path: str) -> None:
        while not os.path.lexists(path):
            self.add(path)
            path = os.path.dirname(path)

    def __contains__(self, path: str) -> bool:
        return os.path.islink(f"{self._folder}/{key_of(path)}")

    def undo(self) -> list[str]:
        """Gives what is left. A folder is only removed once empty: another job may have put its files there."""
        paths = sorted((os.readlink(entry.path) for entry in os.scandir(self._folder)), reverse=True)
        paths = [path for path in paths if os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)]
        for path in paths:
            with suppress(OSError):
                (os.rmdir if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
        left = [path for path in paths if os.path.lexists(path)]
        return [path for path in left if not any(is_within(other, [path]) for other in left if other != path)]
