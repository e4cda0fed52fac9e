"""One framework's reading of one file or command: which keys it takes, and what it does with the others."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Literal

from preflight.catalog.schemas import Change, Schema, taken_by
from preflight.core.document import Node
from preflight.core.records import KW_ONLY, dataclass, field
from preflight.core.span import Span
from preflight_rules.schema.spelling import slips_of

# What becomes of a key that the framework lacks.
Fate = Literal[
    "refused",
    "ignored",
    "shared",  # ignored, in a place where other tools keep keys too
    "own",  # the user's script may define it
]


@dataclass(frozen=True, eq=False)
class Entry:
    """A key as the user wrote it."""

    section: str  # dotted, with a dot at its end unless it is the top level
    name: str
    node: Node
    parent: Node
    fate: Fate
    takes: frozenset[str]  # empty for a key that the framework lacks

    @property
    def key(self) -> str:
        return self.section + self.name

    @property
    def shown(self) -> str:
        return f"`{self.node.spelling or self.key}`"

    @property
    def is_flag(self) -> bool:
        return (self.node.spelling or "").startswith("--")

    @property
    def place(self) -> Span:
        return self.node.key_span or self.node.span


@dataclass(frozen=True, eq=False)
class Parser:
    name: str
    root: Node
    schemas: tuple[Schema, ...]
    fate: Fate
    _: KW_ONLY
    fate_in_sections: Fate | None = None
    also: Collection[str] = ()  # keys that its command takes for itself
    lent: tuple[Schema, ...] = ()  # with keys that it may take, whose absence from a release says nothing
    borrowed: Mapping[str, tuple[Schema, str]] = field(default_factory=dict)  # keys with another package's choices too
    checks_files: bool = False  # whether a value in a file is held to its type
    argparse: bool = False  # whether a flag is held to its type, and may be cut short
    may_be_fork: bool = False  # whether the code that runs may not be the installed package
    refuses_from: str = ""  # the first release that refuses unknown keys, where an older one may be installed

    @cached_property
    def _taken(self) -> tuple[Mapping[str, frozenset[str]], Mapping[str, frozenset[str]]]:
        return taken_by(self.schemas), taken_by(self.lent)

    def takes(self, key: str) -> frozenset[str]:
        own, lent = self._taken
        found = own.get(key) or lent.get(key)
        if found and key in self.borrowed:
            schema, its_key = self.borrowed[key]
            return found | schema.takes(its_key)
        return found or frozenset({"<any>"} if key in self.also else ())

    @property
    def keys(self) -> Collection[str]:
        return taken_by((*self.schemas, *self.lent))

    def names_in(self, section: str) -> list[str]:
        return _names_in((*self.schemas, *self.lent), section)

    def slips_for(self, entry: Entry) -> list[str]:
        """The names in its section for which it is a slip of the fingers."""
        return _slips_for((*self.schemas, *self.lent), entry.section, entry.name)

    @property
    def is_outdated(self) -> bool:
        """Whether something that is installed is newer than its table."""
        return any(schema.is_newer for schema in self.schemas)

    @property
    def is_complete(self) -> bool:
        """Whether a key that no table lists cannot exist here."""
        return not self.may_be_fork and all(schema.is_released for schema in self.schemas)

    def change(self, key: str, choice: str | None = None) -> tuple[Schema, Change] | None:
        """The package whose installed version lacks what its other releases have."""
        sources = [(schema, key) for schema in self.schemas] + ([self.borrowed[key]] if key in self.borrowed else [])
        changes = ((schema, schema.change(its_key, choice)) for schema, its_key in sources)
        return next(((schema, change) for schema, change in changes if change), None)

    def refuser(self, key: str) -> Schema | None:
        """The package that knows the key only to refuse it."""
        return next((schema for schema in self.schemas if schema.refuses(key)), None)

    def accepts(self, entry: Entry) -> bool:
        if entry.takes:
            return True
        spelt = (entry.node.spelling or "").lstrip("-").replace("-", "_")  # `--no_cuda` has become `cuda`
        is_cut_short = self.argparse and entry.is_flag and any(key.startswith(spelt) for key in self.keys)
        return is_cut_short or bool(entry.is_flag and self.takes(spelt))

    @cached_property
    def entries(self) -> list[Entry]:
        """Every key of the top level, and of the sections whose keys are known."""
        return list(self._below(self.root, "", self.fate))

    @cached_property
    def strangers(self) -> list[Entry]:
        return [entry for entry in self.entries if not self.accepts(entry)]

    def _below(self, parent: Node, section: str, fate: Fate) -> Iterator[Entry]:
        for name, node in parent.children.items():
            # Not keys: comments, holders of YAML anchors, positional words, and what no user wrote.
            if not name[:1].isalpha() or node.key_span is None or node.doubt:
                continue
            if node.value is False and (node.spelling or "").lstrip("-").replace("-", "_") == f"no_{name}":
                name = name if self.takes(section + name) else f"no_{name}"
            entry = Entry(section, name, node, parent, fate, takes := self.takes(section + name))
            yield entry
            if "<section>" in takes:
                inner: Fate = "shared" if "<dict>" in takes else self.fate_in_sections or fate
                for item in node.value if isinstance(node.value, list) else [node]:
                    yield from self._below(item, f"{entry.key}.", inner)


@lru_cache(maxsize=256)
def _names_in(schemas: tuple[Schema, ...], section: str) -> list[str]:
    names = (key.removeprefix(section) for key in taken_by(schemas) if key.startswith(section))
    return [name for name in names if "." not in name]


@lru_cache(maxsize=1024)  # a project's own keys recur in all its files
def _slips_for(schemas: tuple[Schema, ...], section: str, name: str) -> list[str]:
    return slips_of(name, _names_in(schemas, section))
