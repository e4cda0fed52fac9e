"""The files that fixes change: their bytes before and after, and their replacement."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import unified_diff
from pathlib import Path

from preflight.core.errors import PreflightError
from preflight.core.records import dataclass
from preflight.core.secrets import without_secrets
from preflight.engine.fixing.splice import Splice, spliced
from preflight.sources.encoding import encoding_of


@dataclass(frozen=True)
class Change:
    path: str  # the real one, so that a symlink stays a symlink
    old: bytes
    new: bytes

    def diff(self) -> str:
        """With as many lines of context as hold no credential. One on a changed line is starred out."""
        name = os.path.relpath(self.path)
        old, new = (_lines(data.decode(encoding_of(data)[1])) for data in (self.old, self.new))
        for context in (3, 2, 1, 0):
            plain = list(unified_diff(old, new, name, name, n=context))
            lines = [line[:1] + without_secrets(line[1:]) for line in plain]
            if not any(line[0] == " " and line != safe for line, safe in zip(plain, lines, strict=True)):
                break
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def edited(data: bytes, splices: Iterable[Splice]) -> bytes:
    """In the same encoding, with the same byte order mark."""
    mark, encoding = encoding_of(data)
    return mark + spliced(data.removeprefix(mark).decode(encoding), splices).encode(encoding)


def is_writable(path: str) -> bool:
    """A file that is marked read-only is left alone, even by root."""
    is_marked = os.stat(path).st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    return bool(is_marked) and os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)


def write_all(changes: Sequence[Change]) -> None:
    """Every new file is whole on disk before any takes the place of an old one."""
    staged: list[str] = []
    try:
        for change in changes:
            handle, temporary = tempfile.mkstemp(dir=os.path.dirname(change.path), prefix=".preflight-")
            staged.append(temporary)
            with open(handle, "wb") as file:
                file.write(change.new)
                file.flush()
                os.fsync(handle)
            _copy_rights(change.path, temporary)
        for change in changes:
            if Path(change.path).read_bytes() != change.old:
                raise PreflightError(f"{os.path.relpath(change.path)} changed during the check, so nothing was fixed")
        for change, temporary in zip(changes, staged, strict=True):
            os.replace(temporary, change.path)
    except OSError as error:
        raise PreflightError(f"{os.path.relpath(change.path)} was not fixed: {error.strerror or error}") from None
    finally:
        for temporary in staged:
            with suppress(FileNotFoundError):
                os.unlink(temporary)


def _copy_rights(original: str, copy: str) -> None:
    status = os.stat(original)
    for owner in (status.st_uid, -1):  # only root may give a file away, but anyone may keep its group
        with suppress(OSError, AttributeError):
            os.chown(copy, owner, status.st_gid)
            break
    shutil.copymode(original, copy)


def _lines(text: str) -> list[str]:
    """Split as `patch` splits them."""
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])
