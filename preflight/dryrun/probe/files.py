"""Keeps Python from changing a file that was there before, and lists those that it makes."""

from __future__ import annotations

import builtins
import errno
import io
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .imports import Imports, wrap
from .ledger import Ledger, is_within, key_of
from .session import Session

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LARGEST_COPY = 64 * 2**20
_ENOUGH_STEPS = 2


class FileGuard:
    def __init__(self, session: Session) -> None:
        self.session, self.free = session, session.orders.free
        self.made = Ledger(session.orders.scratch)
        self._copies: dict[str, str] = {}

    def install(self, imports: Imports) -> None:
        checks: dict[str, Callable[..., object]] = {
            "open": lambda path, _, flags: self._write(path) if flags & _WRITING else None,
            "os.mkdir": lambda path, _, folder=None: self._create(_entry(path, folder)),
            "os.symlink": lambda _, path, folder=None: self._create(_entry(path, folder)),
            "os.remove": lambda path, folder=None: self._change("remove", _entry(path, folder)),
            "os.rmdir": lambda path, folder=None: self._change("remove", _entry(path, folder)),
            "os.rename": partial(self._move, "move"),
            "os.link": partial(self._move, "link to"),
            "sqlite3.connect": self._connect,
            **dict.fromkeys(
                ("os.truncate", "os.chmod", "os.chown", "os.utime", "os.setxattr", "os.removexattr"),
                lambda path, *_: self._change("change", _file(path)),
            ),
        }

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in checks:
                checks[event](*arguments)

        sys.addaudithook(audit)
        wrap(io, "open", self._open)
        builtins.open = io.open
        _wrap_os("open", self._os_open)
        for name in ("remove", "unlink", "rmdir", "rename", "replace"):
            _wrap_os(name, partial(self._through_keeper, name))
        imports.after("tempfile", lambda module: setattr(module, "tempdir", f"{self.session.orders.scratch}/tmp"))
        # These write from native code, which the audit hook does not see.
        imports.after("torch.serialization", lambda module: wrap(module, "_open_zipfile_writer", self._torch_save))
        imports.after("torch.jit._script", lambda module: wrap(module.RecursiveScriptModule, "save", self._method))
        imports.after("tokenizers", lambda module: wrap(module.Tokenizer, "save", self._method))
        imports.after("safetensors", lambda module: wrap(module, "serialize_file", self._safetensors))

    def _is_users(self, path: str) -> bool:
        """Whether it was there before. Devices and pipes hold nothing to lose."""
        is_kept = os.path.isfile(path) or os.path.isdir(path) or os.path.islink(path)
        return is_kept and not is_within(path, self.free) and path not in self.made

    def _change(self, verb: str, path: str) -> None:
        if self._is_users(path):
            self.session.refuse(f"{verb} {path}, which was there before")

    def _create(self, path: str) -> None:
        # A `lock` that is left in the cache of torch's extensions would make the real run wait for ever.
        is_listed = not is_within(path, self.free) or os.path.basename(path) == "lock"
        if path and is_listed and not os.path.lexists(path):
            self.made.add(path)

    def _write(self, name: Any) -> None:
        if not os.path.isdir(path := _file(name)):
            self._change("overwrite", path)
            self._create(path)

    def _move(self, verb: str, old: Any, new: Any, old_folder: Any = None, new_folder: Any = None) -> None:
        source, target = _entry(old, old_folder), _entry(new, new_folder)
        self._change(verb, source)
        self._change("replace", target)
        self._create(target)
        for folder, folders, files in os.walk(source) if not os.path.islink(source) else ():
            for path in (os.path.join(folder, name) for name in folders + files):
                self._change(verb, path)
                self._create(target + path[len(source) :])

    def _connect(self, database: Any) -> None:
        name, _, options = os.fsdecode(database).partition("?")
        if name and ":memory:" not in name and not any(sign in options for sign in ("mode=ro", "mode=memory")):
            for ending in ("", "-journal", "-wal", "-shm"):
                self._write((name[5:] if name.startswith("file:") else name) + ending)

    def _open(self, original: Callable[..., Any], file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        is_plain = len(args) < 6 and not kwargs.get("opener") and isinstance(file, (str, bytes, os.PathLike))
        if is_plain and isinstance(mode, str) and (self._copies or set(mode) & set("wa+")):
            path = _file(file)
            if os.path.isfile(path) and not is_within(path, self.free) and "x" not in mode:
                # The audit hook would see the name that was asked for, not the file that is opened.
                if path not in self.made:
                    file = self._copy(path, "w" in mode) if set(mode) & set("wa+") else self._copies.get(path, file)
                else:
                    kwargs["opener"] = lambda name, flags: os.open(name, flags, 0o666)
        return original(file, mode, *args, **kwargs)

    def _os_open(self, original: Callable[..., int], path: Any, flags: int, mode: int = 0o777, **kwargs: Any) -> int:
        if not flags & _WRITING:
            return original(path, flags, mode, **kwargs)
        if kwargs.get("dir_fd") is not None:  # the audit hook is not told of the folder
            path = _entry(path, kwargs["dir_fd"])
        real = _file(path)
        if os.path.isfile(real) and self._is_users(real):
            path = self._copy(real, bool(flags & os.O_TRUNC))
        elif flags & os.O_TRUNC and os.path.isfile(real) and real in self.made and self._ask("empty", real):
            flags &= ~os.O_TRUNC
        return original(path, flags, mode, **kwargs)

    def _copy(self, path: str, is_emptied: bool) -> str:
        """A log or a dump of the settings is rewritten at each start, so the job gets a copy to write to."""
        import shutil

        copy = f"{self.session.orders.scratch}/copies/{key_of(path)}"
        if not os.path.exists(copy):
            if os.path.getsize(path) > _LARGEST_COPY or not os.access(path, os.W_OK):
                self._change("overwrite", path)
            shutil.copyfile(os.devnull if is_emptied else path, copy)
            self.session.report("diverted", path=path)
        self._copies[path] = copy
        return copy

    def _through_keeper(self, name: str, original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        """Landlock cannot tell the job's own files from the user's, so the keeper moves and removes those."""
        try:
            original(*args, **kwargs)
        except OSError as error:
            folders = [kwargs.get("dir_fd", kwargs.get("src_dir_fd")), kwargs.get("dst_dir_fd")]
            names = [*args, *(kwargs[key] for key in ("path", "src", "dst") if key in kwargs)]
            paths = [_entry(path, folders[index]) for index, path in enumerate(names)]
            if error.errno not in (errno.EACCES, errno.EXDEV) or not self._ask(name, *paths):
                raise

    def _ask(self, action: str, *paths: str) -> bool:
        import socket

        here = os.open(self.session.orders.scratch, os.O_RDONLY)  # the path of a socket must be short
        try:
            with socket.socket(socket.AF_UNIX) as keeper:
                keeper.connect(f"/proc/self/fd/{here}/requests")
                keeper.sendall(json.dumps([action, *paths]).encode() + b"\n")
                failure = int(keeper.recv(16))
        except (OSError, ValueError):
            return False
        finally:
            os.close(here)
        if failure:
            raise OSError(failure, os.strerror(failure), paths[0])
        return True

    def _before_saving(self, name: Any) -> None:
        path = _file(name)
        if path and self.session.steps >= _ENOUGH_STEPS and not is_within(path, self.free) and path not in self.made:
            self.session.refuse(f"save {path}")
        self._write(path)
        if os.path.isfile(path) and path in self.made:
            os.remove(path)  # Landlock would not let it be emptied

    def _torch_save(self, original: Callable[..., Any], name: Any, *args: Any, **kwargs: Any) -> Any:
        self._before_saving(name)
        return original(name, *args, **kwargs)

    def _method(self, original: Callable[..., Any], owner: Any, *args: Any, **kwargs: Any) -> Any:
        self._before_saving(args[0] if args else kwargs.get("path", kwargs.get("f")))
        return original(owner, *args, **kwargs)

    def _safetensors(self, original: Callable[..., None], tensors: Any, filename: Any, *args: Any, **more: Any) -> None:
        """It renames a file of its own making, which Landlock allows only in the scratch folder."""
        import shutil

        if is_within(path := _file(filename), self.free):
            return original(tensors, filename, *args, **more)
        self._before_saving(path)
        draft = f"{self.session.orders.scratch}/tmp/{key_of(path)}-{os.getpid()}"
        original(tensors, draft, *args, **more)
        shutil.move(draft, path)
        return None


def _wrap_os(name: str, around: Callable[..., Any]) -> None:
    takes_folder = getattr(os, name) in os.supports_dir_fd
    wrap(os, name, around)
    if takes_folder:
        os.supports_dir_fd.add(getattr(os, name))


def _file(name: Any) -> str:
    """The file that a name leads to. Empty for a descriptor or a stream."""
    is_name = isinstance(name, (str, bytes, os.PathLike))
    return os.path.realpath(os.fsdecode(name)) if is_name and os.fspath(name) else ""


def _entry(name: Any, descriptor: int | None) -> str:
    """The name itself, where it is a link."""
    path = os.fsdecode(name).rstrip("/")
    if descriptor is not None and descriptor >= 0:
        path = os.path.join(_folder_of(descriptor), path)
    folder, last = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), last))


def _folder_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, getattr(fcntl, "F_GETPATH", 50), bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")
