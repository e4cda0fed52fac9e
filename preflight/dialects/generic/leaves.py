"""Finds a config's keys by name and section."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from typing import TypeVar
from weakref import WeakKeyDictionary

from preflight.core.document import Computed, Document, KeyPath, Node
from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.matching import NamePattern, Names, name_pattern
from preflight.core.records import dataclass, replace
from preflight.core.values import Parser
from preflight.dialects.generic.keys import FOREIGN_SECTION, SAVING, SPELLINGS, Spelling
from preflight.dialects.generic.trainers import plain_names
from preflight.dialects.reader import Reader

T = TypeVar("T")

# Levels that only wrap their parent's arguments.
_WRAPPERS = frozenset({"args", "params", "kwargs", "init_args", "config", "conf"})
# These may be given for each stage of a run, so a list of one is the whole run's.
_BY_STAGE = frozenset({"lr", "update_freq", "accum_count"})
_REFERENCE = regex(r"\$\{(\w[\w.-]*)\}|!ref <(\w+)>")  # OmegaConf's and HyperPyYAML's
_MOST_TO_FOLLOW = 2000
_UNSTATED = Fact.unknown()


@dataclass(frozen=True, slots=True)
class Leaf:
    key: str  # dotted, as the user wrote it
    name: str
    section: str  # the nearest one; empty at the top level
    node: Node

    def matches(self, names: str, within: str | None = None) -> bool:
        return name_pattern(names).matches(self.name) and self.is_within(within)

    def is_within(self, sections: str | None) -> bool:
        return sections is None or _has_word(self.section, sections)

    @property
    def spellings(self) -> Sequence[Spelling]:
        return _spellings_of(self.name, self.section)


@lru_cache(maxsize=8192)
def _spellings_of(name: str, section: str) -> Sequence[Spelling]:
    rows = _rows_naming(name)
    return [row for row in rows if row.within is None or _has_word(section, row.within)]


@lru_cache(maxsize=8192)
def _rows_naming(name: str) -> list[Spelling]:
    patterns, spelt, unspelt = _patterns()
    if name not in spelt and not any(pattern.matches(name) for pattern in unspelt):
        return []
    return [row for row, pattern in patterns if name in pattern.names or (pattern.clues and pattern.matches(name))]


@cache
def _patterns() -> tuple[list[tuple[Spelling, NamePattern]], set[str], list[NamePattern]]:
    """Each row's, all the names that they spell out, and the few that match other names too."""
    patterns = [name_pattern(row.names) for row in SPELLINGS]
    spelt = set[str]().union(*(pattern.names for pattern in patterns))
    return list(zip(SPELLINGS, patterns, strict=True)), spelt, [pattern for pattern in patterns if pattern.clues]


def _has_word(section: str, words: str) -> bool:
    return any(map(name_pattern(words).matches, section.split("_")))


@lru_cache(maxsize=8192)
def _snake(key: str) -> KeyPath:
    if key.islower() and key.isidentifier():
        return (key.strip("_"),)
    return tuple(re.sub(r"(?<=[a-z])(?=[A-Z])|[-\s]", "_", part).lower().strip("_") for part in key.split("."))


@lru_cache(maxsize=8192)
def _is_foreign(sections: KeyPath) -> bool:
    return any(map(name_pattern(FOREIGN_SECTION).matches, sections))


def own_name(fact: Fact[object]) -> str:
    """The last part of the key that stated a fact."""
    return (fact.key or "").rpartition(".")[2].lower()


def unwrapped(node: Node, key: str = "") -> Node:
    """The tree in which a list of one section is that section."""
    if isinstance(node.value, list) and len(node.value) == 1 and (node.value[0].children or key in _BY_STAGE):
        node = replace(node, value=node.value[0].value, span=node.value[0].span)
    inner = {name: unwrapped(child, name) for name, child in node.children.items() if type(child.value) in (dict, list)}
    is_same = all(node.value[name] is child for name, child in inner.items())
    return node if is_same else replace(node, value=node.value | inner)


_leaves: WeakKeyDictionary[Document, list[Leaf]] = WeakKeyDictionary()  # recognising and reading both ask


def leaves_of(document: Document) -> list[Leaf]:
    """The keys that hold a value and may concern training."""
    if document not in _leaves:
        _leaves[document] = _find_leaves(document)
    return _leaves[document]


def _find_leaves(document: Document) -> list[Leaf]:
    found = list(_values(unwrapped(document.root), (), ()))
    leaves = []
    for (path, steps, node), name in zip(found, plain_names([steps for _, steps, _ in found]), strict=True):
        nearest = next((section for section in reversed(steps[:-1]) if section not in _WRAPPERS), "")
        leaves.append(Leaf(".".join(path), name, nearest, node))
    return [_followed(leaf, leaves) for leaf in leaves]


def _followed(leaf: Leaf, leaves: list[Leaf]) -> Leaf:
    """A config may be nested in a job file, so a reference names the end of a key."""
    value = leaf.node.value
    text = value.text if isinstance(value, Computed) else value
    may_refer = isinstance(text, str) and text.startswith(("$", "!")) and len(leaves) <= _MOST_TO_FOLLOW
    if not (may_refer and (match := _REFERENCE.fullmatch(text))):
        return leaf
    key = match[1] or match[2]
    targets = [each for each in leaves if each.key.endswith(key)]
    targets = [each for each in targets if each.key == key] or [
        each for each in targets if each.key.endswith(f".{key}")
    ]
    if len(targets) != 1:
        return leaf
    target = targets[0].node
    return replace(leaf, node=replace(leaf.node, value=target.value, span=target.span, doubt=target.doubt))


def _values(section: Node, path: KeyPath, steps: KeyPath) -> Iterator[tuple[KeyPath, KeyPath, Node]]:
    """Each value, with its path as written and in snake case. Of a section that is switched off, only the switch."""
    switch = section.at("enabled") or section.at("use")
    is_off = steps and switch is not None and str(switch.value).lower() == "false" and not re.match(SAVING, steps[-1])
    for key, node in section.children.items():
        words = _snake(key)
        sections = words if node.value and isinstance(node.value, dict) else words[:-1]
        if (is_off and node is not switch) or (sections and _is_foreign(sections)):
            continue
        if isinstance(node.value, dict):
            yield from _values(node, (*path, key), steps + words)
        elif node.value is not None:
            yield (*path, key), steps + words, node


@dataclass(frozen=True, eq=False)
class Search:
    reader: Reader
    leaves: list[Leaf]

    def has(self, names: str, within: str | None = None) -> bool:
        return bool(self.all(names, within))

    def all(self, names: str, within: str | None = None) -> list[Leaf]:
        found = self._names.matching(names)
        return [leaf for leaf in self.leaves if leaf.name in found and leaf.is_within(within)] if found else []

    @cached_property
    def _names(self) -> Names:
        return Names([leaf.name for leaf in self.leaves])

    def find(self, names: str, parse: Parser[T], within: str | None = None) -> Fact[T]:
        return self.agreed([(leaf, parse) for leaf in self.all(names, within)])

    def agreed(self, candidates: list[tuple[Leaf, Parser[T]]]) -> Fact[T]:
        """The value of the keys, when they all say the same. Picking one of several would be a guess."""
        if not candidates:
            return _UNSTATED
        read = [(leaf, self.reader.fact(leaf.key, leaf.node, parse)) for leaf, parse in candidates]
        known = [fact for _, fact in read if fact.known]
        if len(read) == 1 or not known:
            return read[0][1]
        if (rival := next((fact for fact in known if fact.value != known[0].value), None)) is not None:
            reason = f"`{known[0].key}` and `{rival.key}` differ"
            return Fact(rival.value, None, rival.span, reason=reason)
        # A part's own value does not stand in for the run's, where that is left to the launch.
        depth = min(leaf.key.count(".") for leaf, fact in read if fact.known)
        above = (fact for leaf, fact in read if isinstance(leaf.node.value, Computed) and leaf.key.count(".") < depth)
        return next(above, known[0])

    def withdraw(self, name: str, reason: str) -> None:
        """Take back a fact that its key only seemed to state."""
        sheet = self.reader.run.sheet
        sheet[name] = replace(Fact.unknown(reason=reason), span=sheet[name].span)
