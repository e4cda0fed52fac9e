"""What every dialect needs: a key's value as a fact, and tables of keys."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any, TypeVar, cast

from preflight.core.document import Document, Node, Problem
from preflight.core.fact import Fact
from preflight.core.keys import NO_DEFAULT, Keys, advised_key, is_settled_later, node_fact
from preflight.core.lazy import regex
from preflight.core.machine import Packages
from preflight.core.matching import Names
from preflight.core.records import dataclass, replace
from preflight.core.run import Run
from preflight.core.sheet import SLOTS
from preflight.core.values import Parser
from preflight.launch.job import Job

T = TypeVar("T")

LORA_WORDS = r"(?<![a-z])(q?[ld]ora|peft|adapters?)(?![a-z])"
QUANTIZATION_WORDS = r"quant|bnb|qlora|bits?$"
FROZEN_WORDS = r"freez|frozen|spectrum|trainable|(prefix|prompt|p)_?tuning|pre_seq_len|virtual_tokens|probe"
SHRINKING_BATCH_WORDS = r"auto_(find|scale)_batch|auto_?batch"

_REFERENCE = regex(r"\$\{([\w.-]+)\}")
_WORD = regex(r"[\w.]+")
_OFF = ("false", "none", "0", "", "no", "[]", "{}")
_LONGEST_CHAIN = 10


@dataclass(frozen=True)
class Key:
    """A row of a dialect's table."""

    fact: str
    spellings: str  # dotted keys, apart by spaces. The first that is present wins, and the first is advised
    default: Any = NO_DEFAULT
    parse: Parser[Any] | None = None  # where the fact's own parser will not do


@dataclass(frozen=True, eq=False)
class Reader:
    document: Document
    run: Run
    packages: Packages
    job: Job
    complains: bool = True  # of a value that its key cannot take

    def of(self, document: Document) -> "Reader":
        """A reader of another of the run's files."""
        return Reader(document, self.run, self.packages, self.job, self.complains)

    def offer_keys(self, framework: str) -> None:
        """Let rules read this document as `run.keys(framework)`."""
        self.run.configs[framework] = Keys(self.document, self.job.unread_config or self.job.unread_flags)

    def linked(self, spellings: str, format: str | None = None) -> "Reader | None":
        """A reader of the table at the first of the keys that is present, or of the file that it names.

        None when there is no such key, or the file cannot be read; the second is reported.
        """
        for key in spellings.split():
            if (node := self.document.find(key)) is None:
                continue
            if node.children:
                return self.of(replace(self.document, root=node))
            if isinstance(node.value, str) and not is_settled_later(node):
                document = self.job.files.open(node.value, node.span, format)
                return None if document is None else self.of(document)
        return None

    def fact(self, key: str, node: Node, parse: Parser[T], *, complain: bool = False) -> Fact[T]:
        """A node's value. `complain` reports one that the key cannot take."""
        meant = self._follow(node)
        fact = node_fact(key, node if meant is node else replace(node, value=meant.value), parse)
        if complain and self.complains and not fact.known and meant.value is not None and not is_settled_later(meant):
            self.run.invalid.append(Problem(fact.reason, node.span))
        return fact

    def get(self, spellings: str, parse: Parser[T], default: T = NO_DEFAULT) -> Fact[T]:
        """The first of the keys that is present, or else the framework's default. A null counts as absent."""
        keys = spellings.split()
        for key in keys:
            if (node := self.document.find(key)) is not None and node.value is not None:
                return self.fact(key, node, parse, complain=True)
        advised = advised_key(self.document, keys[0])
        if default is NO_DEFAULT:
            return Fact(cast(T, None), None, key=advised, home=self.document)
        return Fact(default, "default", key=advised, home=self.document)

    def apply(self, table: Iterable[Key]) -> None:
        for row in table:
            self.run.sheet[row.fact] = self.get(row.spellings, row.parse or SLOTS[row.fact].parse, row.default)

    def defaults(self, facts: dict[str, object]) -> None:
        """What the framework does where the file has not said."""
        for name, value in facts.items():
            self.run.sheet.fill(name, Fact(value, "default"))

    def hints_at(self, words: str, *, in_names: bool = False) -> bool:
        """Whether a key that is switched on, or the name of the file or its output, suggests a feature."""
        if self._switched_on.holding(words):
            return True
        if not in_names:
            return False
        own = os.path.basename(self.document.source.name), self.run.checkpoint.dir.get("")
        return bool(Names((*map(str.lower, own), *self._words)).holding(words))

    @cached_property
    def _switched_on(self) -> Names:
        """The dotted keys whose value is not a way of saying no."""
        return Names([key.lower() for key, node in self.document.leaves if not _says_no(node.value)])

    @cached_property
    def _words(self) -> list[str]:
        """Values such as that of `method: lora`."""
        texts = (node.value for _, node in self.document.leaves if isinstance(node.value, str))
        return [text.lower() for text in texts if not _says_no(text) and _WORD.fullmatch(text)]

    def _follow(self, node: Node) -> Node:
        """OmegaConf's `${other.key}`, when it is the whole value."""
        for _ in range(_LONGEST_CHAIN):
            match = _REFERENCE.fullmatch(node.value) if isinstance(node.value, str) else None
            if not match or (target := self.document.find(match[1])) is None:
                break
            node = target
        return node


def _says_no(value: object) -> bool:
    return value.lower() in _OFF if isinstance(value, str) else not (value or isinstance(value, float))
