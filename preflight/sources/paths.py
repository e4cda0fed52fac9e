"""What the file system says of a path. The files of a folder ask much the same, so answers are kept for one check."""

import os
from functools import lru_cache

_LONGEST_KEPT = 400  # characters; each part of a path is a level of recursion


def forget_paths() -> None:
    _real_path.cache_clear()
    _is_folder.cache_clear()


def real_path(path: str | os.PathLike[str]) -> str:
    """As `os.path.realpath`."""
    return _real_path(_from_root(os.fspath(path)))


def is_folder(path: str) -> bool:
    """As `os.path.isdir`."""
    return _is_folder(_from_root(path))


def _from_root(path: str) -> str:
    """`abspath` would fold `link/..` away."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


@lru_cache(maxsize=2048)
def _real_path(path: str) -> str:
    folder, _, name = path.rpartition("/")
    is_plain = os.name == "posix" and folder and name not in ("", ".", "..") and len(path) <= _LONGEST_KEPT
    if not is_plain:
        return os.path.realpath(path)
    path = f"{_real_path(folder).rstrip('/')}/{name}"
    return os.path.realpath(path) if os.path.islink(path) else path


_is_folder = lru_cache(maxsize=2048)(os.path.isdir)
