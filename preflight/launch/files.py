"""The files that one job names: where they are, which were read, and which could not be."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path, PurePosixPath

from preflight.core.document import Document
from preflight.core.fact import Fact
from preflight.core.records import dataclass, field, replace
from preflight.core.script import Refusal
from preflight.core.span import Source, Span
from preflight.launch.words import UNKNOWN, Word
from preflight.launch.written import WRITTEN, parse_written
from preflight.sources.errors import UnreadableError
from preflight.sources.load import load
from preflight.sources.paths import real_path

_LONGEST_PATH = 4096


@dataclass(frozen=True)
class Folder:
    """Where a job's relative paths start."""

    path: str | None = "."  # None when only running could tell
    volumes: tuple[tuple[str, str], ...] | None = None  # in a container: a path there, and the same place on the host
    all_volumes: bool = False  # whether those are all that the container has

    def entered(self, name: str | None) -> "Folder":
        """After `cd`."""
        if name is not None and name.startswith(("/", "~")):
            return replace(self, path=os.path.normpath(name))
        known = name is not None and self.path is not None and len(self.path) < _LONGEST_PATH
        return replace(self, path=os.path.normpath(os.path.join(self.path or "", name or "")) if known else None)

    def on_host(self, name: str) -> str | None:
        if (path := self.entered(name).path) is None:
            return None
        for inside, outside in sorted(self.volumes or (), reverse=True):  # the deepest first
            if PurePosixPath(path).is_relative_to(inside):
                return os.path.join(outside, PurePosixPath(path).relative_to(inside)) if outside else None
        return os.path.expanduser(path)

    def places(self, name: str, near: Span | None, holds: Callable[[str], bool] = bool) -> Iterator[Path]:
        """The job's folder, then the naming file's folder and its parents. Only those of which `holds` is true."""
        if "\0" in name or not name:
            return
        if (path := self.on_host(name)) is not None and holds(path):
            is_below = os.path.isabs(path) and Path(path).is_relative_to(os.getcwd())
            yield Path(os.path.relpath(path) if is_below else path)
        if near is not None and near.source.is_file and not name.startswith(("/", "~")):
            for folder in _folders_above(os.path.abspath(near.source.name)):
                if holds(path := os.path.normpath(folder + name)):
                    yield Path(os.path.relpath(path))

    def locate(self, name: str, near: Span | None) -> Path | None:
        return next(self.places(name, near, os.path.isfile), None)

    def find(self, name: Word) -> tuple[Path | None, str]:
        """A file that a word names, and why it is only likely the one: `$ROOT/a.yaml` is looked for as `a.yaml`."""
        if name.known:
            path = self.locate(name.text, name.span)
            if path:
                return path, name.doubt
            tail = _below_working_folder(name)
        else:
            tail = name.text.rpartition(UNKNOWN)[2]
        path = self.locate(tail[1:], name.span) if tail.startswith("/") else None
        path = path or _in_moved_project(name)
        return path, f"{name.shown} is taken to be {path}" if path else name.doubt

    def is_surely(self, name: Word) -> bool:
        """Whether only one file fits the name, and no `cd`, container or other host has led the job away from it."""
        if not name.known or name.doubt:
            return False
        fitting = {real_path(path) for path in self.places(name.text, name.span, os.path.isfile)}
        return len(fitting) == 1 and (self.path == "." or self.locate(name.text, None) is not None)


@lru_cache(maxsize=256)
def _folders_above(path: str) -> tuple[str, ...]:
    """The nearest first, each ending in a separator."""
    folder = os.path.dirname(path)
    return () if folder == path else (os.path.join(folder, ""), *_folders_above(folder))


def _in_moved_project(name: Word) -> Path | None:
    """`/scratch/ann/proj/a.yaml`, where there is no such folder and the naming file is itself in a `proj`."""
    if not (name.span.source.is_file and name.text.startswith(("/", "~", UNKNOWN))):
        return None
    for folder in _folders_above(os.path.abspath(name.span.source.name)):
        head, own, tail = name.text.rpartition(f"/{Path(folder).name}/")
        if own and os.path.isfile(folder + tail) and not os.path.isdir(os.path.expanduser(head + own)):
            return Path(os.path.relpath(folder + tail))
    return None


def _below_working_folder(name: Word) -> str:
    """The `/a.yaml` of `$(pwd)/a.yaml`, since the job may start in another folder than the check."""
    here, script = os.getcwd(), name.span.source.text
    is_asked_for = name.text.startswith(f"{here}/") and "pwd" in script.lower() and here not in script
    return name.text.removeprefix(here) if is_asked_for else ""


@dataclass(frozen=True)
class Unread:
    name: str
    cause: str


@dataclass(eq=False)
class Files:
    folder: Folder = Folder()
    read: dict[str, Document] = field(default_factory=dict)  # by real path
    unread: list[Unread] = field(default_factory=list)
    written: Mapping[str, Word] = field(default_factory=dict)  # what the job's script makes before it starts, by name
    edited: frozenset[str] = frozenset()  # the real paths of those that it changes
    doubt: str = ""  # why a file that was read may not be the one that is meant
    refusals: Fact[list[Refusal]] | None = None  # Hydra's, where it composes them

    def add(self, document: Document) -> Document:
        """Count a file as part of the run: its faults are reported with it, and in a folder it is no run of its own."""
        if document.format == WRITTEN:
            return document
        path = real_path(document.source.name)
        if path in self.edited:
            self.doubt = self.doubt or f"the script changes {document.source.name} first"
        return self.read.setdefault(path, document)

    def peek(self, path: str | Path, format: str | None = None) -> Document:
        """Read a file that may turn out to be no part of the run. Raises UnreadableError."""
        return self.read.get(real_path(path)) or load(path, format)

    def peek_named(self, name: Word, format: str | None = None) -> tuple[Document, str]:
        """The file that a word names, and why it is only likely the one. Raises UnreadableError."""
        if (text := self.written.get(os.path.normpath(name.text))) is not None:
            return parse_written(text), ""
        path, doubt = self.folder.find(name)
        if path is None:
            raise UnreadableError("it was not found" if name.known else "only running could tell its path")
        return self.peek(path, format), doubt

    def open_named(self, name: Word, format: str | None = None) -> Document | None:
        """A file that is part of the run. None, and noted, when it is absent or cannot be read."""
        try:
            document, doubt = self.peek_named(name, format)
        except UnreadableError as error:
            self.unread.append(Unread(name.shown, str(error)))
            return None
        return self.admit(document, doubt)

    def admit(self, document: Document, doubt: str) -> Document | None:
        """Make what `peek_named` gave part of the run. None when it does not parse."""
        self.doubt = self.doubt or doubt
        document = self.add(document)
        return None if document.broken else document

    def open(self, name: str, near: Span | None, format: str | None = None) -> Document | None:
        """As `open_named`, for a config's value."""
        return self.open_named(Word.of(name, near or Source("", name, is_file=False).point(0)), format)
