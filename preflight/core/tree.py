"""Changes to a tree of nodes. Each gives a new tree, in which every node keeps the place where it was written."""

from preflight.core.document import KeyPath, Node
from preflight.core.records import replace

MISSING = "???"  # OmegaConf's mark for a value that something else must give


def merged(base: Node, later: Node) -> Node:
    """Sections are merged key by key. Any other value, a list too, is replaced whole."""
    if not (isinstance(base.value, dict) and isinstance(later.value, dict)):
        return base if later.value == MISSING else later
    children = dict(base.value)
    for key, child in later.value.items():
        children[key] = merged(children[key], child) if key in children else child
    return replace(base, value=children)


def put(root: Node, path: KeyPath, node: Node) -> Node:
    """`node` in place of whatever is at the path. Absent sections are made, and a number steps into a list."""
    if not path:
        return node
    step, rest = path[0], path[1:]
    if (index := list_index(root, step)) is not None:
        items = list(root.value)
        items[index] = put(items[index], rest, node)
        return replace(root, value=items)
    child = root.children.get(step) or Node({}, node.span, node.key_span)
    return replace(root, value=root.children | {step: put(child, rest, node)})


def removed(root: Node, path: KeyPath) -> Node:
    """The tree without the key at the path, if it has one."""
    if not path or (child := root.children.get(path[0])) is None:
        return root
    if path[1:]:
        return replace(root, value=root.children | {path[0]: removed(child, path[1:])})
    return replace(root, value={key: each for key, each in root.children.items() if key != path[0]})


def list_index(node: Node, step: str) -> int | None:
    """The item that a step of a dotted key names, where the node is a list that has it."""
    if isinstance(node.value, list) and step.isdecimal() and len(step) < 10 and int(step) < len(node.value):
        return int(step)
    return None
