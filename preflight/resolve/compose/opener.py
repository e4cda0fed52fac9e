"""Opens the files that a config pulls in, within bounds."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from preflight.core.document import Document, Node
from preflight.core.records import dataclass
from preflight.launch.files import Files, Unread
from preflight.sources.errors import MAX_NODES, UnreadableError
from preflight.sources.paths import real_path

_MOST_FILES = 300
_LONGEST_CHAIN = 20


class Extent(NamedTuple):
    values: int
    depth: int


def extent(root: Node) -> Extent:
    values, depth, level = 0, -1, [root]
    while level:
        values, depth = values + len(level), depth + 1
        level = [
            child
            for node in level
            for child in (node.value if isinstance(node.value, list) else node.children.values())
        ]
    return Extent(values, depth)


@dataclass(eq=False)
class Opener:
    files: Files
    opened: int = 0
    values: int = 0

    def open(self, path: Path, chain: Sequence[Document]) -> Document | None:
        """None, and noted, for a file that cannot be used. `chain` is the files through which it is pulled in."""
        try:
            self._admit(path, chain)
            document = self.files.add(self.files.peek(path))
            if document.broken:
                raise UnreadableError("it does not parse")
        except UnreadableError as error:
            self.note(str(path), str(error))
            return None
        self.opened += 1
        self.values += extent(document.root).values
        return document

    def note(self, name: str, cause: str) -> None:
        if (unread := Unread(name, cause)) not in self.files.unread:
            self.files.unread.append(unread)

    def _admit(self, path: Path, chain: Sequence[Document]) -> None:
        if self.opened >= _MOST_FILES or self.values > MAX_NODES:
            raise UnreadableError(f"the config pulls in more than {_MOST_FILES} files or {MAX_NODES:,} values")
        if len(chain) > _LONGEST_CHAIN:
            raise UnreadableError(f"it is pulled in through more than {_LONGEST_CHAIN} files")
        if real_path(path) in (real_path(document.source.name) for document in chain):
            raise UnreadableError("it pulls in itself")
