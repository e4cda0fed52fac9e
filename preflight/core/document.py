"""A file's values, each with its place."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

from preflight.core.matching import Names
from preflight.core.records import dataclass
from preflight.core.span import Source, Span

KeyPath = tuple[str, ...]
LibertyKind = Literal[
    "byte order mark",
    "wide encoding",
    "byte that is not UTF-8",
    # Of JSON
    "comment",
    "trailing comma",
    "line without its comma",
    "key without quotes",
    "string without quotes",
    "string in single quotes",
    "number that only JSON5 allows",
    # Of YAML
    "second document",
    "tag",
    "tab",
    "repeated anchor",
    "list or mapping as a key",
    "placeholder in double braces",
    "merge of what is no mapping",
]


@dataclass(frozen=True, slots=True)
class Node:
    """`value` is a scalar, a list of nodes or a dict of nodes."""

    value: Any
    span: Span
    key_span: Span | None = None
    spelling: str | None = None  # the key as the user wrote it, where that is not its path here: `--lr`
    doubt: str = ""  # why the value is only likely

    @property
    def children(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    def at(self, *path: str | int) -> "Node | None":
        node: Node | None = self
        for step in path:
            if node is None:
                break
            value = node.value
            if isinstance(step, str):
                node = value.get(step) if isinstance(value, dict) else None
            else:
                node = value[step] if isinstance(value, list) and step < len(value) else None
        return node

    def walk(self, path: KeyPath = ()) -> "Iterator[tuple[KeyPath, Node]]":
        """Every key below this node, sections too. Lists are not entered."""
        for key, child in self.children.items():
            yield (below := (*path, key)), child
            if isinstance(child.value, dict):
                yield from child.walk(below)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value


@dataclass(frozen=True)
class Computed:
    """A value that only the trainer's own loader can work out, such as `!include data.yaml` or `$(nproc)`."""

    text: str


@dataclass(frozen=True)
class Problem:
    message: str
    span: Span
    fatal: bool = True  # False when the rest of the file was still read


@dataclass(frozen=True)
class Repeat:
    """A key, a variable or a flag that is given again, so that the earlier value is dropped."""

    key: str
    earlier: Node
    later: Node


@dataclass(frozen=True)
class Liberty:
    """Something that we read, and that a stricter loader refuses."""

    kind: LibertyKind
    span: Span


@dataclass(frozen=True, eq=False)
class Document:
    source: Source
    format: str  # toml, yaml, json, env, shell, or flags for a command's
    root: Node
    problems: tuple[Problem, ...] = ()
    repeats: tuple[Repeat, ...] = ()
    liberties: tuple[Liberty, ...] = ()

    @property
    def broken(self) -> bool:
        return any(problem.fatal for problem in self.problems)

    def find(self, key: str) -> Node | None:
        """The node at a dotted key."""
        if "." in key:
            return self.root.at(*key.split("."))
        top = self.root.value
        return top.get(key) if isinstance(top, dict) else None

    @cached_property
    def keys(self) -> list[tuple[KeyPath, Node]]:
        """All that `root.walk` gives."""
        return list(self.root.walk())

    @cached_property
    def leaves(self) -> list[tuple[str, Node]]:
        """The dotted keys that hold no further keys."""
        return [(".".join(path), node) for path, node in self.keys if not (node.value and isinstance(node.value, dict))]

    @cached_property
    def leaf_keys(self) -> Names:
        return Names([key for key, _ in self.leaves])

    def named(self, pattern: str, *, anywhere: bool = False) -> list[tuple[KeyPath, Node]]:
        """The keys whose own name, in lower case, matches."""
        names = self._names.holding(pattern) if anywhere else self._names.matching(pattern)
        return [(path, node) for path, node in self.keys if path[-1].lower() in names] if names else []

    @cached_property
    def _names(self) -> Names:
        return Names({path[-1].lower() for path, _ in self.keys})

    def has(self, *keys: str) -> bool:
        """Whether any of the dotted keys is present."""
        return any(map(self.find, keys))
