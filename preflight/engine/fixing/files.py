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
from preflight.core.lazy import regex
from preflight.core.records import dataclass
from preflight.core.secrets import hidden, without_env_secrets, without_secrets
from preflight.engine.fixing.splice import Splice, spliced
from preflight.sources.encoding import encoding_of
from preflight.sources.load import format_of

# Any other line of a .env file may hold a credential that nothing gives away, even a comment.
_HARMLESS_IN_ENV = regex(
    r"\s*(?:(?:export\s+)?(?:(?:PYTORCH|TORCH|CUDA|NCCL|OMP)_\w+=\S*|\w+=(?:[\d.]{0,4}|(?i:true|false)))\s*)?"
)


@dataclass(frozen=True)
class Change:
    path: str  # the real one, so that a symlink stays a symlink
    old: bytes
    new: bytes

    def diff(self) -> str:
        """With as many lines of context as hold no credential. One on a changed line is starred out."""
        name, is_env = _in_header(os.path.relpath(self.path)), format_of(self.path) == "env"
        hide = without_env_secrets if is_env else without_secrets
        old, new = (_lines(data.decode(encoding_of(data)[1])) for data in (self.old, self.new))
        for context in (3, 2, 1, 0):
            plain = list(unified_diff(old, new, name, name, n=context))
            around = [line[1:] for line in plain if line[0] == " "]
            if all(hide(line) == line and (not is_env or _HARMLESS_IN_ENV.fullmatch(line)) for line in around):
                break
        lines = [*map(hidden, plain[:2]), *(line[:1] + hide(line[1:]) for line in plain[2:])]
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _in_header(name: str) -> str:
    """As git writes it: a tab ends a name with spaces, and one that would not survive that is quoted as in C."""
    name = name.replace(os.sep, "/")
    if name.isprintable() and name == name.strip() and not {'"', "\\"} & set(name):
        return f"{name}\t" if " " in name else name
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(name))
    return f'"{"".join(escaped)}"'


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
