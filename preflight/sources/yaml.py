"""YAML, typed as PyYAML types it. Values are built from events, so depth and aliases are bounded as they are read."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import yaml

from preflight.core.document import Computed, Document, Liberty, Node, Repeat
from preflight.core.lazy import regex
from preflight.core.span import Source, Span
from preflight.sources.errors import MAX_DEPTH, MAX_NODES, MOST_REPEATS, ParseError, UnreadableError, too_deep
from preflight.sources.resemblance import are_training_keys

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_LONGEST_FOR_PYTHON = 2**16  # PyYAML's own scanner is slow
_STANDARD = "tag:yaml.org,2002:"
_TYPED = {_STANDARD + name for name in ("null", "bool", "int", "float")}
_RESOLVER: Any = yaml.resolver.Resolver()
_TYPED_STARTS = frozenset(_RESOLVER.yaml_implicit_resolvers)  # other plain values are text
_CONSTRUCTOR: Any = yaml.constructor.SafeConstructor()
_COMMENT_OR_TABS = regex(r"""(?<![^\s"'\]}])#[^\r\n]*|(\t+)""")


def parse(source: Source) -> Document:
    """Of several documents one is read. The others must still be valid."""
    try:
        return _document(source)
    except yaml.MarkedYAMLError as error:
        if "depth" in str(error.problem):  # libyaml's own limit, met while it looks ahead
            raise too_deep() from None
        raise _located(error) from None
    except yaml.reader.ReaderError as error:
        character = error.character if isinstance(error.character, str) else chr(error.character)
        raise ParseError(f"the character {character!r} is not allowed", source.text.find(character)) from None


def _document(source: Source) -> Document:
    try:
        roots = list((builder := _Builder(source, _LOADER)).documents())
        builder.liberties += _tabs(source) if "\t" in source.text else ()
    except yaml.scanner.ScannerError as error:
        # A block of text that starts with a tab is valid, and only libyaml stops at it.
        if "an indentation space" not in str(error.problem) or len(source.text) > _LONGEST_FOR_PYTHON:
            raise
        try:
            roots = list((builder := _Builder(source, yaml.SafeLoader)).documents())
        except (OverflowError, ValueError):  # its answer to an escape that stands for no character
            raise ParseError("an escape stands for no character", max(0, source.text.find("\\U"))) from None
    root = _chosen(roots, source)
    return Document(source, "yaml", root, repeats=tuple(builder.repeats), liberties=tuple(builder.liberties))


def _chosen(roots: list[Node], source: Source) -> Node:
    """The first that looks like a training config, or else the first that holds anything."""
    filled = [root for root in roots if root.value is not None] or [Node({}, Span(source, 0, 0))]
    configs = (root for root in filled if are_training_keys(path[-1] for path, _ in root.walk()))
    return next(configs, filled[0]) if filled[1:] else filled[0]


def _tabs(source: Source) -> Iterator[Liberty]:
    """libyaml takes a tab for a space. PyYAML's own scanner takes one only in quotes, a block of text or a comment."""
    text, done = source.text, 0
    quoted: Iterator[Any] = (token for token in yaml.scan(text, _LOADER) if getattr(token, "style", None))
    stretches = [(token.start_mark.index, token.end_mark.index, token.style) for token in quoted]
    for start, end, style in [*stretches, (len(text), len(text), "")]:
        if style in ("|", ">"):  # its first line is not yet text
            start = end if (line_end := text.find("\n", start, end)) < 0 else line_end
        for match in _COMMENT_OR_TABS.finditer(text, done, start):
            if match[1]:
                yield Liberty("tab", Span(source, *match.span()))
        done = end


def _located(error: yaml.MarkedYAMLError) -> ParseError:
    mark, message = error.problem_mark, str(error.problem)
    if error.context and error.context_mark:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
        # An unclosed quote or a key without its colon is only noticed later; the fault is where it began.
        if "quoted scalar" in error.context or "simple key" in error.context:
            mark = error.context_mark
    return ParseError(message, mark.index if mark else 0)


class _Builder:
    def __init__(self, source: Source, loader: Any) -> None:
        self.source = source
        self.next_event: Callable[[], Any] = loader(source.text).get_event
        self.anchors: dict[str, tuple[Node, int]] = {}  # with the number of values that an alias of it adds
        self.size = 0
        self.document_start = 0
        self.repeats: list[Repeat] = []
        self.liberties: list[Liberty] = []

    def documents(self) -> Iterator[Node]:
        while event := self.next_event():
            if isinstance(event, yaml.DocumentStartEvent) and self.size:
                self.liberties.append(Liberty("second document", self._span(event, event)))
                self.document_start = self.liberties[-1].span.start
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, 0)

    def _span(self, first: Any, last: Any) -> Span:
        start, end, size = first.start_mark.index, last.end_mark.index, len(self.source.text)
        return (
            Span(self.source, start, end)
            if start <= end <= size
            else Span(self.source, min(start, end, size), min(end, size))
        )

    def _node(self, event: Any, depth: int, key_span: Span | None = None) -> Node:
        if depth > MAX_DEPTH:
            raise too_deep()
        kind, size_before = type(event), self.size
        if kind is yaml.ScalarEvent and event.tag is None and event.anchor is None and size_before < MAX_NODES:
            self.size += 1  # as below, for nearly every value
            text, start, end = event.value, event.start_mark.index, event.end_mark.index
            value = _scalar(None, text, event.implicit) if event.implicit[0] and text[:1] in _TYPED_STARTS else text
            is_inside = start <= end <= len(self.source.text)
            return Node(value, Span(self.source, start, end) if is_inside else self._span(event, event), key_span)
        if kind is yaml.AliasEvent:
            return self._alias(event, key_span)
        self.size += 1
        if self.size > MAX_NODES:
            raise _too_large()
        if (tag := event.tag) is not None and tag != "!" and tag not in _CONSTRUCTOR.yaml_constructors:
            self.liberties.append(Liberty("tag", self._span(event, event)))
        if event.anchor:
            if (earlier := self.anchors.get(event.anchor)) and earlier[0].span.start >= self.document_start:
                self.liberties.append(Liberty("repeated anchor", self._span(event, event)))
            # Until it is complete, an alias of it is a cycle.
            self.anchors[event.anchor] = (Node(Computed(f"*{event.anchor}"), self._span(event, event)), 1)
        if kind is yaml.ScalarEvent:
            value, last = _scalar(tag, event.value, event.implicit), event
        else:
            value, last = self._mapping(depth + 1) if kind is yaml.MappingStartEvent else self._sequence(depth + 1)
        node = Node(value, self._span(event, last), key_span)
        if event.anchor:
            self.anchors[event.anchor] = (node, self.size - size_before)
        return node

    def _alias(self, event: Any, key_span: Span | None) -> Node:
        if event.anchor not in self.anchors:
            raise ParseError(f"the alias *{event.anchor} has no anchor before it", self._span(event, event).start)
        node, size = self.anchors[event.anchor]
        self.size += size
        if self.size > MAX_NODES:
            raise _too_large()
        return Node(node.value, self._span(event, event), key_span)

    def _sequence(self, depth: int) -> tuple[list[Node], Any]:
        """With the event that ends it."""
        items = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            items.append(self._node(event, depth))
        return items, event

    def _mapping(self, depth: int) -> tuple[dict[str, Node], Any]:
        """A key's own value beats a merged one, an earlier merge beats a later, and the last duplicate wins."""
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            key = self._node(event, depth)
            node = self._node(self.next_event(), depth, key.span)
            name = key.value if isinstance(key.value, str) else self._name_of(key)
            # `<<: !include` waits for its file.
            if name == "<<" and key.span.text == "<<" and not isinstance(node.value, Computed):
                for parent in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(parent.value, dict | Computed):
                        self.liberties.append(Liberty("merge of what is no mapping", key.span))
                    merged = parent.children | merged
                continue
            if name in own and name != "<<" and len(self.repeats) < MOST_REPEATS:
                self.repeats.append(Repeat(name, own[name], node))
            own[name] = node
        return merged | own if merged else own, event

    def _name_of(self, key: Node) -> str:
        """Of a key that is not text. Python cannot hash a list or a dict, unless a tag makes something else of it."""
        name, start = key.span.text, key.span.start
        if isinstance(key.value, list | dict) and not name.startswith("!"):
            is_jinja = self.source.text.startswith("{{", start - 1)
            self.liberties.append(
                Liberty("placeholder in double braces" if is_jinja else "list or mapping as a key", key.span)
            )
        return name


def _too_large() -> UnreadableError:
    return UnreadableError(f"it holds more than {MAX_NODES:,} values once its aliases are expanded")


@lru_cache(maxsize=4096)  # keys and values recur from file to file
def _scalar(written_tag: str | None, text: str, implicit: tuple[bool, bool]) -> object:
    tag = written_tag if written_tag not in (None, "!") else _RESOLVER.resolve(yaml.ScalarNode, text, implicit)
    if tag in _TYPED:
        try:
            return _CONSTRUCTOR.yaml_constructors[tag](_CONSTRUCTOR, yaml.ScalarNode(tag, text))
        except (ValueError, KeyError, IndexError):
            return text
    return text if tag.startswith(_STANDARD) and "python/" not in tag else Computed(f"{tag} {text}")
