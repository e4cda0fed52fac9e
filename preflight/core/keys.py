"""A config's own keys as facts, for dialects and for the rules that only one framework needs."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

from preflight.core.document import Computed, Document, KeyPath, Node
from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.records import dataclass, replace
from preflight.core.values import Parser

T = TypeVar("T")

NO_DEFAULT: Any = object()
PLACEHOLDER = regex(r"|auto|none|null|\?\?\?|<.*>|.*(\$[{(\w]|\{\{).*", re.IGNORECASE | re.DOTALL)


class NotApplicableError(Exception):
    """A rule asked for the keys of another framework. The engine passes over it in silence."""


def is_settled_later(node: Node) -> bool:
    value = node.value
    return _is_placeholder(value) if isinstance(value, str) else isinstance(value, Computed)


def _is_placeholder(text: str) -> bool:
    may_be = len(text.strip()) <= 4 or "$" in text or "{" in text or "<" in text
    return may_be and PLACEHOLDER.fullmatch(text.strip()) is not None


def node_fact(key: str, node: Node, parse: Parser[T]) -> Fact[T]:
    """A value that cannot be read is unknown, and keeps its place so that no default fills it."""
    key, value = node.spelling or key, node.plain()
    if is_settled_later(node):
        if str(value).lower() not in ("none", "null"):
            return replace(Fact.unknown(reason=f"`{key}` is settled at launch", key=key), span=node.span)
        value = None
    try:
        fact = Fact(parse(value), "written", node.span, key)
    except ValueError as error:
        return replace(Fact.unknown(reason=f"`{key}`: {error}", key=key), span=node.span)
    return fact.assumed(node.doubt) if node.doubt else fact


def advised_key(document: Document, key: str) -> str:
    """How this user would write a key that is absent."""
    has_dashes = document.format == "flags" and any((node.spelling or "").startswith("--") for _, node in document.keys)
    return f"--{key}" if has_dashes else key


def _as_written(raw: object) -> Any:
    return raw


@dataclass(frozen=True, eq=False)
class Keys:
    """One framework's settings as it will see them: its files merged, with the flags over them."""

    document: Document
    unseen: str = ""  # why a key that is absent here may be set all the same

    def get(self, spellings: str, parse: Parser[T] = _as_written, default: T = NO_DEFAULT) -> Fact[T]:
        """The first of the dotted keys that is present, or else the default. A null counts as absent."""
        keys = spellings.split()
        for key in keys:
            if (node := self.document.find(key)) is not None and node.value is not None:
                return node_fact(key, node, parse).named(key)
        advised = advised_key(self.document, keys[0])
        fact = Fact(
            default, None if default is NO_DEFAULT else "default", key=advised, name=keys[0], home=self.document
        )
        return fact.assumed(self.unseen) if self.unseen else fact

    def __iter__(self) -> Iterator[tuple[KeyPath, Node]]:
        return iter(self.document.keys)
