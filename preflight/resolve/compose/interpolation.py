"""OmegaConf 2.3's `${...}`. A resolver that would run code, or read the clock, leaves its value to be computed."""

import re
from collections.abc import Callable

from preflight.core.document import Computed, Document, KeyPath, Node
from preflight.core.environment import Environment
from preflight.core.lazy import regex
from preflight.core.records import dataclass, field, replace
from preflight.core.span import Span
from preflight.core.tree import MISSING, list_index
from preflight.resolve.compose.opener import extent
from preflight.sources.errors import MAX_DEPTH, MAX_NODES

_LONGEST_TEXT = 4096
_OPENING = regex(r"(\\*)\$\{")
_CALL = regex(r"\s*([\w.-]+)\s*:(.*)", re.DOTALL)
_QUOTED = r"""'[^']*'|"[^"]*\""""
_MARK = regex(rf"{_QUOTED}|\\.|[{{}}\[\],]")
_CONSTANTS = {"null": None, "true": True, "false": False}


class _UnsettledError(Exception):
    """Only the trainer can work the value out."""


class _AbsentError(_UnsettledError):
    """The key has no value."""


def interpolate(document: Document, env: Environment) -> Document:
    """The document with each `${...}` worked out. One that cannot be is `Computed`."""
    root = _Interpolator(document.root, env).settled((), document.root)
    return document if root is document.root else replace(document, root=root)


def _refers(node: Node) -> bool:
    return isinstance(node.value, str) and "${" in node.value


def _outermost(text: str, start: int, mark: str) -> int | None:
    """The offset of the first `mark` that is in no brackets or quotes."""
    depth = 0
    for match in _MARK.finditer(text, start):
        if depth == 0 and match[0] == mark:
            return match.start()
        depth += (match[0] in ("{", "[")) - (match[0] in ("}", "]"))
    return None


@dataclass(eq=False)
class _Interpolator:
    root: Node
    env: Environment
    done: dict[KeyPath, Node] = field(default_factory=dict)
    copied: int = 0  # values that references to sections have added

    def settled(self, path: KeyPath, node: Node) -> Node:
        if not (isinstance(node.value, dict | list) or _refers(node)):
            return node
        if path not in self.done:
            # What leads back here before this is done is a cycle, and stays unsettled.
            self.done[path] = Node(Computed(node.value if _refers(node) else "${...}"), node.span, node.key_span)
            self.done[path] = self._value(path, node) if _refers(node) else self._section(path, node)
        return self.done[path]

    def _section(self, path: KeyPath, node: Node) -> Node:
        before = node.children or {str(index): item for index, item in enumerate(node.value)}
        after = {key: self.settled((*path, key), child) for key, child in before.items()}
        if all(after[key] is child for key, child in before.items()):
            return node
        return replace(node, value=after if node.children else list(after.values()))

    def _value(self, path: KeyPath, node: Node) -> Node:
        try:
            found = self._text(node.value, path, node.span)
        except (_UnsettledError, RecursionError):
            return replace(node, value=Computed(node.value))
        span = node.span if found.span is node.span else replace(found.span, via=node.span)
        return replace(node, value=found.value, span=span, doubt=node.doubt or found.doubt)

    def _text(self, text: str, path: KeyPath, span: Span) -> Node:
        """A lone reference keeps the type and the place of its value. Anything else is joined as text."""
        joined, doubt, at = "", "", 0
        while len(text) + len(joined) <= _LONGEST_TEXT:
            if (opening := _OPENING.search(text, at)) is None:
                return Node(joined + text[at:], span, doubt=doubt)
            pairs, escaped = divmod(len(opening[1]), 2)
            joined += text[at : opening.start()] + "\\" * pairs
            if escaped:
                joined, at = joined + "${", opening.end()
                continue
            if (end := _outermost(text, opening.end(), "}")) is None:
                break
            part = self._expression(text[opening.end() : end], path, span)
            if opening.end() == 2 and end == len(text) - 1:
                return part
            if isinstance(part.value, dict | list | Computed):
                break
            joined, doubt, at = joined + str(part.value), doubt or part.doubt, end + 1
        raise _UnsettledError

    def _expression(self, text: str, path: KeyPath, span: Span) -> Node:
        if (call := _CALL.fullmatch(text)) is None:
            return self._select(self._argument(text, path, span), path)
        cut = _outermost(call[2], 0, ",")
        first = self._argument(call[2][:cut], path, span)
        default = None if cut is None else lambda: self._argument(call[2][cut + 1 :], path, span)
        if call[1] in ("oc.env", "env"):
            return self._variable(first, default)
        if call[1] == "oc.decode" and re.fullmatch(r"[\w.+-]+", str(first.value)):
            return replace(first, value=_CONSTANTS.get(str(first.value).lower(), first.value))
        if call[1] != "oc.select":
            raise _UnsettledError
        try:
            return self._select(first, path)
        except _AbsentError:
            return default() if default else Node(None, span)

    def _argument(self, text: str, path: KeyPath, span: Span) -> Node:
        text = text.strip()
        if re.fullmatch(_QUOTED, text):
            return self._text(text[1:-1], path, span)
        if text.startswith(("[", "{")):
            raise _UnsettledError
        return Node(_CONSTANTS[text.lower()], span) if text.lower() in _CONSTANTS else self._text(text, path, span)

    def _variable(self, name: Node, default: Callable[[], Node] | None) -> Node:
        variable = self.env.get(str(name.value))
        if variable.get(None) is not None:
            return Node(variable.value, variable.span or name.span, doubt="" if variable.firm else variable.reason)
        if not variable.known or default is None or not isinstance(name.value, str):
            raise _UnsettledError
        return replace(default(), doubt=f"{name.value} is taken to be unset")

    def _select(self, key: Node, path: KeyPath) -> Node:
        """One leading dot is the section that holds the reference, and each further dot is one level up."""
        if not isinstance(key.value, str):
            raise _UnsettledError
        dots = len(key.value) - len(key.value.lstrip("."))
        if dots > len(path):
            raise _UnsettledError
        steps = (*(path[:-dots] if dots else ()), *re.findall(r"[^.\[\]]+", key.value))
        node, is_settled = self.root, False
        for depth, step in enumerate(steps, 1):
            index = list_index(node, step)
            if (child := node.at(step if index is None else index)) is None or child.value == MISSING:
                raise _UnsettledError if isinstance(node.value, Computed) else _AbsentError
            node = child
            if not is_settled and (_refers(node) or depth == len(steps)):
                node, is_settled = self.settled(steps[:depth], node), True
        if isinstance(node.value, dict | list):
            self._count(node, path)
        if not steps or isinstance(node.value, Computed):
            raise _UnsettledError
        return replace(node, doubt=node.doubt or key.doubt)

    def _count(self, section: Node, path: KeyPath) -> None:
        if self.copied <= MAX_NODES:
            size = extent(section)
            self.copied += size.values
            if self.copied <= MAX_NODES and len(path) + size.depth <= MAX_DEPTH:
                return
        raise _UnsettledError
