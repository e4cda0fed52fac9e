"""Edits to TOML, YAML and JSON."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from preflight.core.document import Document, KeyPath, Node
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.span import Span
from preflight.engine.fixing.literals import in_config
from preflight.engine.fixing.splice import (
    NotFixableError,
    Splice,
    after,
    before,
    has_own_lines,
    indent,
    lines_at_end,
    lines_below,
    newline,
    without_lines,
)

_DOTTED_START = regex(r"""(?:(?:[\w-]+|"[^"]*"|'[^']*')[ \t]*\.[ \t]*)*$""")


def nodes_down_to(node: Node, span: Span) -> list[Node]:
    """From a file's root to the value that is written at the span. Empty when there is none."""
    for child in _inside(node):
        if found := nodes_down_to(child, span):
            return [node, *found]
    return [node] if (node.span.start, node.span.end) == (span.start, span.end) else []


def set_value(document: Document, span: Span, value: object) -> Splice:
    node = _own_value(document, span)[-1]
    span = _extent(document, node)
    if isinstance(node.value, dict) or re.search(r"^[!|>]|\$\{|\s#", span.text):
        raise NotFixableError
    if isinstance(node.value, list) and not span.text.startswith("["):
        lines = [f"- {in_config(item, 'yaml')}" for item in value] if isinstance(value, list | tuple) else []
        if not lines:
            raise NotFixableError
        return Splice(span.start, span.end, (newline(span.source) + indent(span)).join(lines))
    return Splice(span.start, span.end, ("" if span.text else " ") + in_config(value, document.format, span.text))


def remove_key(document: Document, value: Span) -> Splice:
    *above, node = _own_value(document, value)
    if node.key_span is None or node.key_span == node.span:  # an item of a list, or a TOML table
        raise NotFixableError
    if document.format == "yaml" and len(above[-1].children) == 1 and not _is_bracketed(above[-1]):
        raise NotFixableError  # the section would become null
    return remove_pair(document, node)


def remove_pair(document: Document, node: Node) -> Splice:
    """A key and its value, with the comma that sets them off from their neighbours."""
    pair, text = _pair(document, node), document.source.text
    if comma := re.match(r"[ \t]*,[ \t]*", after(pair)):
        pair = replace(pair, end=pair.end + comma.end())
    elif (earlier := text[: pair.start].rstrip()).endswith(",") and re.match(r"\s*\}", text[pair.end :]):
        return Splice(len(earlier) - 1, pair.end, "")
    if has_own_lines(pair):
        return without_lines(pair)
    if not (comma or earlier.endswith("{")):
        raise NotFixableError
    return Splice(pair.start, pair.end, "")


def add_key(document: Document, table: Node, path: KeyPath, value: object) -> Splice:
    """`path` starts at `table`. The sections on the way are made where they are absent."""
    route = list(_keys_down_to(document, table))
    while (child := table.children.get(path[0])) is not None:
        if len(path) == 1:  # a null, which counts as absent
            return set_value(document, child.span, value)
        table, route, path = child, [*route, path[0]], path[1:]
    if not isinstance(table.value, dict) or not all(re.fullmatch(r"[\w-]+", key) for key in (*route, *path)):
        raise NotFixableError
    _own_value(document, table.span)
    literal = in_config(value, document.format)
    if _is_bracketed(table):
        return _add_in_braces(document, table, path, literal)
    if document.format == "toml":
        return _add_to_toml(document, table, (*route, *path), len(route), literal)
    last = _last_child(table)
    margin = " " * (_pair(document, last).column - 1)
    step = next(iter(re.findall(r"(?m)^[\w-]+:[ \t]*\r?\n( +)\w", document.source.text)), "  ")
    lines = [f"{margin}{step * depth}{key}:" for depth, key in enumerate(path)]
    return lines_below(_extent(document, last), [*lines[:-1], f"{lines[-1]} {literal}"])


def _add_in_braces(document: Document, table: Node, path: KeyPath, literal: str) -> Splice:
    for key in reversed(path):
        pair = {"json": f"{json.dumps(key)}: ", "yaml": f"{key}: ", "toml": f"{key} = "}[document.format] + literal
        literal = f"{{{pair}}}"
    if not table.children:
        return Splice(table.span.start + 1, table.span.start + 1, pair)
    last = _pair(document, _last_child(table))
    if not has_own_lines(last):
        return Splice(last.end, last.end, f", {pair}")
    rest = after(last)
    return Splice(last.end, last.end + len(rest), f",{rest}{newline(last.source)}{indent(last)}{pair}")


def _add_to_toml(document: Document, table: Node, path: KeyPath, depth: int, literal: str) -> Splice:
    """`path` is from the root, and its first `depth` keys are there already."""
    pairs = [child for child in table.children.values() if child.key_span != child.span]
    has_header = re.fullmatch(r"\s*\]\s*(#.*)?", after(table.span))
    line = f"{path[-1]} = {literal}"
    if pairs and depth == len(path) - 1:
        last = max(pairs, key=lambda child: child.span.end)
        pair = _pair(document, last)
        dotted = pair.text[: (last.key_span or pair).start - pair.start]
        return lines_below(pair, [f"{indent(pair)}{dotted}{line}"])
    if has_header and depth == len(path) - 1:
        return lines_below(table.span, [line])
    if len(path) == 1:
        return Splice(0, 0, line + newline(document.source))
    return lines_at_end(document.source, ["", f"[{'.'.join(path[:-1])}]", line])


def _own_value(document: Document, span: Span) -> list[Node]:
    """The nodes down to a value that stands for nothing else, and that nothing else stands for."""
    nodes = nodes_down_to(document.root, span)
    if not nodes or (document.format == "yaml" and any(re.match(r"[&*]", node.span.text) for node in nodes)):
        raise NotFixableError
    return nodes


def _keys_down_to(document: Document, table: Node) -> Iterator[str]:
    nodes = nodes_down_to(document.root, table.span) if table is not document.root else []
    for parent, node in pairwise(nodes):
        yield next((key for key, child in parent.children.items() if child is node), "?")


def _inside(node: Node) -> list[Node]:
    return node.value if isinstance(node.value, list) else list(node.children.values())


def _is_bracketed(node: Node) -> bool:
    """A TOML file may start with a bracket too."""
    return node.span.text.startswith("[" if isinstance(node.value, list) else "{")


def _last_child(table: Node) -> Node:
    """Of those that are written in it, rather than merged into it."""
    own = [child for child in _inside(table) if table.span.holds(child.span)]
    if not own:
        raise NotFixableError
    return max(own, key=lambda child: child.span.end)


def _extent(document: Document, node: Node) -> Span:
    """The span of a YAML block runs on over the comments and blank lines that follow it."""
    if document.format == "yaml" and _inside(node) and not re.match(r"(&\S+\s+)?[\[{*]", node.span.text):
        return replace(node.span, end=_extent(document, _last_child(node)).end)
    return replace(node.span, end=node.span.start + len(node.span.text.rstrip()))


def _pair(document: Document, node: Node) -> Span:
    key = node.key_span or node.span
    dotted = _DOTTED_START.search(before(key)[-200:]) if document.format == "toml" else None
    return Span(document.source, key.start - (len(dotted[0]) if dotted else 0), _extent(document, node).end)
