"""The files that one job names: where they are, which were read, and which could not be."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from preflight.core.document import Document
from preflight.core.span import Span
from preflight.sources.errors import UnreadableError
from preflight.sources.load import load


@dataclass(frozen=True)
class Folder:
    """Where a job's relative paths start."""

    path: str | None = "."  # None when only running could tell
    volumes: tuple[tuple[str, str], ...] = ()  # in a container: a path there, and the same place on the host

    def entered(self, name: str | None) -> "Folder":
        """After `cd`."""
        if name is not None and name.startswith(("/", "~")):
            return Folder(name, self.volumes)
        known = name is not None and self.path is not None
        return Folder(os.path.normpath(os.path.join(self.path or "", name or "")) if known else None, self.volumes)

    def on_host(self, name: str) -> str | None:
        if (path := self.entered(name).path) is None:
            return None
        for inside, outside in sorted(self.volumes, reverse=True):  # the deepest first
            if PurePosixPath(path).is_relative_to(inside):
                return os.path.join(outside, PurePosixPath(path).relative_to(inside))
        return os.path.expanduser(path)

    def places(self, name: str, near: Span | None) -> Iterator[Path]:
        """The job's folder, then the naming file's folder and its parents."""
        if "\0" in name or not name:
            return
        if (path := self.on_host(name)) is not None:
            yield Path(path)
        if near is not None and near.source.is_file and not name.startswith(("/", "~")):
            for folder in Path(os.path.abspath(near.source.name)).parents:
                yield Path(os.path.relpath(folder / name))

    def locate(self, name: str, near: Span | None) -> Path | None:
        return next((path for path in self.places(name, near) if os.path.isfile(path)), None)


@dataclass(frozen=True)
class Unread:
    name: str
    cause: str


@dataclass(eq=False)
class Files:
    folder: Folder = Folder()
    read: dict[str, Document] = field(default_factory=dict)  # by real path
    unread: list[Unread] = field(default_factory=list)

    def add(self, document: Document) -> Document:
        """Count a file as part of the run: its faults are reported with it, and in a folder it is no run of its own."""
        return self.read.setdefault(os.path.realpath(document.source.name), document)

    def peek(self, path: str | Path, format: str | None = None) -> Document:
        """Read a file that may turn out to be no part of the run. Raises UnreadableError."""
        return self.read.get(os.path.realpath(path)) or load(path, format)

    def open(self, name: str, near: Span | None, format: str | None = None) -> Document | None:
        """A file that is part of the run. None, and noted, when it is absent or cannot be read."""
        try:
            if (path := self.folder.locate(name, near)) is None:
                raise UnreadableError("it was not found")
            document = self.add(self.peek(path, format))
        except UnreadableError as error:
            self.unread.append(Unread(name, str(error)))
            return None
        return None if document.broken else document
