"""The several ways in which jsonargparse lets one setting be written, brought to one."""

from collections.abc import Iterable
from functools import reduce
from itertools import groupby

from preflight.core.document import KeyPath, Node
from preflight.core.records import replace
from preflight.core.tree import merged, put
from preflight.dialects.reader import Reader

OTHER_COMMANDS = ("validate", "test", "predict")
_MAY_BE_FILES = ("trainer", "model", "data", "optimizer", "lr_scheduler")
_CLASS_KEYS = ("class_path", "init_args", "dict_kwargs")


def as_parsed(root: Node) -> Node:
    """What `fit` gets from a file that may have a section for each command."""
    root = _nested(root)
    rest = {key: node for key, node in root.children.items() if key not in ("fit", *OTHER_COMMANDS)}
    fit = root.at("fit")
    shared = replace(root, value=rest)
    return _with_init_args(merged(fit, shared) if fit and fit.children else shared)


def with_files(reader: Reader) -> Node:
    """The same, with the sections that are given as files: `--trainer trainer.yaml`."""
    root = as_parsed(reader.document.root)
    for section in _MAY_BE_FILES:
        node = root.at(section)
        if node and isinstance(node.value, str) and node.value.endswith((".yaml", ".yml", ".json")):
            file = reader.job.files.open(node.value, node.span)
            root = put(root, (section,), file.root if file else replace(node, value={}))
    return as_parsed(root)


def _nested(node: Node) -> Node:
    """`trainer.max_epochs: 3` is `trainer: {max_epochs: 3}`."""
    if not node.children:
        return node
    if not any("." in key for key in node.children):
        return replace(node, value={key: _nested(child) for key, child in node.children.items()})
    return _gathered(node, [(tuple(key.split(".", 8)), _nested(child)) for key, child in node.children.items()])


def _gathered(section: Node, entries: Iterable[tuple[KeyPath, Node]]) -> Node:
    """Each level is built once, since a vocabulary or an index of weights has tens of thousands of dotted keys."""
    by_name: dict[str, list[tuple[KeyPath, Node]]] = {}
    for path, node in entries:
        by_name.setdefault(path[0], []).append((path[1:], node))
    children = {}
    for name, group in by_name.items():
        layers: list[Node] = []
        for is_deeper, stretch in groupby(group, key=lambda entry: bool(entry[0])):
            same = list(stretch)
            first = same[0][1]
            layers += [_gathered(Node({}, first.span, first.key_span), same)] if is_deeper else [first]
        children[name] = reduce(merged, layers)
    return replace(section, value=children)


def _with_init_args(node: Node) -> Node:
    """Beside a class, `--model.lr` is short for `--model.init_args.lr`."""
    if isinstance(node.value, list):
        return replace(node, value=[_with_init_args(item) for item in node.value])
    if not node.children:
        return node
    children = node.children
    short = {key: child for key, child in children.items() if key not in _CLASS_KEYS}
    if short and len(short) < len(children):
        arguments = merged(children.get("init_args") or replace(node, value={}), replace(node, value=short))
        children = {key: child for key, child in children.items() if key in _CLASS_KEYS} | {"init_args": arguments}
    return replace(node, value={key: _with_init_args(child) for key, child in children.items()})


def class_name(node: Node) -> str:
    """`DDPStrategy` of `class_path: lightning.pytorch.strategies.DDPStrategy`, or of that path alone."""
    path = (node.at("class_path") or node).value
    return path.rpartition(".")[2] if isinstance(path, str) else ""
