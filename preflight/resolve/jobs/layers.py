"""Lays a command's files and flags over one another, so that the run that is judged is the one that starts."""

from collections.abc import Iterator, Sequence

from preflight.core.document import Document, KeyPath, Node, Repeat
from preflight.core.records import replace
from preflight.core.span import Span
from preflight.core.tree import merged, put, removed
from preflight.dialects.dialect import Dialect
from preflight.launch.flags import Flag
from preflight.sources.errors import MAX_DEPTH

Layer = Document | Flag

# A section that stands for an object names its class under one of these, and a plain value for the section sets that.
_CLASS_KEYS = ("_component_", "class_path")


def laid(layers: Sequence[Layer], dialect: Dialect | None, command: Span) -> Document:
    documents = [layer for layer in layers if isinstance(layer, Document)]
    if not (dialect and dialect.in_order):
        layers = [*documents, *(layer for layer in layers if isinstance(layer, Flag))]
    first = documents[0] if documents else Document(command.source, "flags", Node({}, command))
    root = replace(first.root, value={})
    is_loose = bool(documents and dialect and dialect.loose_flags)
    for layer in layers:
        root = merged(root, layer.root) if isinstance(layer, Document) else _with_flag(root, layer, is_loose=is_loose)
    return replace(first, root=root, repeats=tuple(_repeated_flags(layers)))


def _repeated_flags(layers: Sequence[Layer]) -> Iterator[Repeat]:
    seen: dict[str, Flag] = {}
    for flag in layers:
        if isinstance(flag, Flag) and flag.key and flag.prefix != "~":
            if flag.name in seen:
                yield Repeat(flag.name, seen[flag.name].node(), flag.node())
            seen[flag.name] = flag


def _with_flag(root: Node, flag: Flag, *, is_loose: bool) -> Node:
    node = flag.node()
    if not flag.key:
        earlier = root.children.get("_positional")
        return put(root, ("_positional",), replace(earlier or node, value=[*(earlier.value if earlier else ()), node]))
    path = _as_written(root, tuple(flag.name.split(".", MAX_DEPTH // 2)))
    if flag.prefix == "~":
        return removed(root, path)
    negated = next((at for at, key in enumerate(path) if key.startswith("no_")), None)
    if not flag.values and negated is not None and root.at(*path) is None:
        path = (*path[:negated], path[negated].removeprefix("no_"), *path[negated + 1 :])
        node = replace(node, value=False)
    if is_loose and root.at(*path) is None and len(matches := _paths_ending(root, path)) == 1:
        path = matches[0]
    if (parent := root.at(*path[:-1])) and isinstance(parent.value, str) and parent.spelling:
        root = put(root, path[:-1], replace(parent, value={"class_path": parent}))  # `--optimizer SGD --optimizer.lr 1`
    old = root.at(*path)
    class_key = next((key for key in _CLASS_KEYS if old and key in old.children), None)
    if class_key and isinstance(node.value, str):
        return put(root, (*path, class_key), node)
    return put(root, path, merged(old, node) if old else node)


def _as_written(root: Node, path: KeyPath) -> KeyPath:
    """A file may have dashes in a key, which a flag's name has lost."""
    found: KeyPath = ()
    for step in path:
        section = root.at(*found)
        keys = section.children if section else {}
        found += (step if step in keys else next((key for key in keys if key.replace("-", "_") == step), step),)
    return found


def _paths_ending(root: Node, ending: KeyPath) -> list[KeyPath]:
    return [
        path
        for path, node in root.walk()
        if not node.children and tuple(key.replace("-", "_") for key in path[-len(ending) :]) == ending
    ]
