"""The files that git tracks, read from its index (gitformat-index(5)). Running git could run a repository's hooks."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_STAT_BYTES = 40  # an entry's times, mode and size, before its hash
_EXTENDED = 0x4000


def tracked_paths(root: Path) -> set[str]:
    """Each file and the folders above it, from the top of the work tree. Empty where the index cannot be read."""
    paths: set[str] = set()
    try:
        folder = _git_folder(root)
        for name in _names(_read(folder / "index"), _hash_bytes(folder)):
            path = os.fsdecode(name).rstrip("/")
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
    except (OSError, ValueError, IndexError):
        return set()
    return paths


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _git_folder(root: Path) -> Path:
    """In a linked work tree or a submodule, `.git` is a file that names it."""
    return root / (os.fsdecode(_read(root / ".git")).removeprefix("gitdir:").strip() or ".git")


def _hash_bytes(folder: Path) -> int:
    shared = folder / os.fsdecode(_read(folder / "commondir")).strip()
    return 32 if re.search(rb"(?i)objectformat\s*=\s*sha256", _read(shared / "config")) else 20


def _names(index: bytes, hash_bytes: int) -> Iterator[bytes]:
    if not index.startswith(b"DIRC"):
        return
    version, entries = (int.from_bytes(index[at : at + 4], "big") for at in (4, 8))
    start, name = 12, b""
    for _ in range(entries):
        at = start + _STAT_BYTES + hash_bytes
        at += 4 if int.from_bytes(index[at : at + 2], "big") & _EXTENDED else 2
        dropped = len(name)
        if version == 4:  # it keeps the start of the name before
            dropped, at = _number(index, at)
        end = index.index(b"\0", at)
        yield (name := name[: len(name) - dropped] + index[at:end])
        start = end + 1 if version == 4 else start + (end - start) // 8 * 8 + 8


def _number(index: bytes, at: int) -> tuple[int, int]:
    """Seven bits a byte, and where they end."""
    number = index[at] & 0x7F
    while index[at] & 0x80 and number < len(index):
        at += 1
        number = (number + 1) << 7 | index[at] & 0x7F
    return number, at + 1
