"""Finds a config's keys by name and section."""

import re
from dataclasses import dataclass
from typing import TypeVar

from preflight.core.document import Document, Node
from preflight.core.fact import Fact
from preflight.core.values import Parser
from preflight.dialects.generic.keys import FOREIGN_SECTION
from preflight.dialects.reader import Reader

T = TypeVar("T")

# Levels that only wrap their parent's arguments.
_WRAPPERS = frozenset({"args", "params", "kwargs", "init_args", "config", "conf"})


@dataclass(frozen=True)
class Leaf:
    key: str  # dotted, as the user wrote it
    name: str
    section: str  # the nearest one; empty at the top level
    node: Node

    def matches(self, names: str, within: str | None = None) -> bool:
        if not re.fullmatch(names, self.name):
            return False
        return within is None or any(re.fullmatch(within, word) for word in self.section.split("_"))


def _snake(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-\s]", "_", key).lower().strip("_")


def own_name(fact: Fact[object]) -> str:
    """The last part of the key that stated a fact."""
    return (fact.key or "").rpartition(".")[2].lower()


def leaves_of(document: Document) -> list[Leaf]:
    """The keys that hold a value and may concern training."""
    leaves = []
    for path, node in document.root.walk():
        if node.value is None or isinstance(node.value, dict):
            continue
        *sections, name = (_snake(part) for key in path for part in key.split("."))
        if not any(FOREIGN_SECTION.fullmatch(section) for section in sections):
            nearest = next((section for section in reversed(sections) if section not in _WRAPPERS), "")
            leaves.append(Leaf(".".join(path), name, nearest, node))
    return leaves


@dataclass(frozen=True, eq=False)
class Search:
    reader: Reader
    leaves: list[Leaf]

    def has(self, names: str, within: str | None = None) -> bool:
        return any(leaf.matches(names, within) for leaf in self.leaves)

    def find(self, names: str, parse: Parser[T], within: str | None = None) -> Fact[T]:
        return self.agreed([(leaf, parse) for leaf in self.leaves if leaf.matches(names, within)])

    def agreed(self, candidates: list[tuple[Leaf, Parser[T]]]) -> Fact[T]:
        """The value of the keys, when they all say the same. Picking one of several would be a guess."""
        facts = [self.reader.fact(leaf.key, leaf.node, parse) for leaf, parse in candidates]
        if not facts:
            return Fact.unknown()
        known = [fact for fact in facts if fact.known]
        if (rival := next((fact for fact in known if fact.value != known[0].value), None)) is not None:
            reason = f"`{known[0].key}` and `{rival.key}` differ"
            return Fact(rival.value, None, rival.span, reason=reason)
        return (known or facts)[0]
