"""Lays later files and the command's flags over a config, so that the run that is judged is the one that starts."""

from collections.abc import Iterable
from dataclasses import replace

from preflight.core.document import Document, KeyPath, Node
from preflight.launch.old_words import Argument


def shares_keys(config: Document, other: Document) -> bool:
    return any(config.root.at(*path) for path, node in other.root.walk() if not node.children)


def with_file(config: Document, later: Document) -> Document:
    root = config.root
    for path, node in later.root.walk():
        if not node.children:
            root = _put(root, path, node)
    return replace(config, root=root)


def with_flags(config: Document, flags: Iterable[Argument]) -> Document:
    root = config.root
    for flag in flags:
        name = (flag.name or "").replace("-", "_")
        value = Node(flag.value.text, flag.value.span, flag.span) if flag.value else Node(True, flag.span, flag.span)
        if flag.value is None and name.startswith("no_") and not _paths_ending(root, (name,)):
            name, value = name.removeprefix("no_"), replace(value, value=False)
        path = tuple(name.split("."))
        # A home-grown trainer's `--lr` stands for its one `lr`, whatever the section.
        matches = _paths_ending(root, path)
        root = _put(root, matches[0] if len(matches) == 1 else path, value)
    return replace(config, root=root)


def _paths_ending(root: Node, ending: KeyPath) -> list[KeyPath]:
    return [path for path, _ in root.walk() if tuple(key.replace("-", "_") for key in path[-len(ending) :]) == ending]


def _put(node: Node, path: KeyPath, value: Node) -> Node:
    if not path:
        return value
    child = node.children.get(path[0], Node({}, value.span))
    return replace(node, value=node.children | {path[0]: _put(child, path[1:], value)})
