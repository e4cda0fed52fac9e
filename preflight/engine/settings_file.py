"""Reads a settings file. Imported only when there is one, since pydantic is slow to load."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field

from preflight.core.document import Node
from preflight.core.errors import PreflightError
from preflight.core.finding import Severity
from preflight.engine.given_facts import check_fact_name, given_fact
from preflight.engine.registry import Rules, expand, load_rules
from preflight.engine.settings import Project, Settings
from preflight.sources.validate import Schema, as_meant, load_own, validate


class Table(Schema):
    target: str | None = None
    strict: bool | None = None
    select: list[str] | None = None
    ignore: list[str] = Field(default_factory=list)
    severity: dict[str, Severity] = Field(default_factory=dict)
    facts: dict[str, Any] = Field(default_factory=dict)
    keys: dict[str, Any] = Field(default_factory=dict)


class Override(Table):
    paths: list[str]


class SettingsFile(Table):
    plugins: list[str] = Field(default_factory=list)
    overrides: list[Override] = Field(default_factory=list)


def read_project(path: Path) -> Project:
    document = load_own(path)
    root = document.find("tool.preflight") or document.root
    if path.name == "pyproject.toml" and root is document.root:
        raise PreflightError(f"{document.source.name}: it has no [tool.preflight] table")
    root = as_meant(SettingsFile, root)
    stated = validate(SettingsFile, root)
    folder = path.parent
    rules = load_rules([folder / plugin for plugin in stated.plugins])
    pairs = zip(stated.overrides, _items(root, "overrides"), strict=True)
    overrides = tuple((table.paths, _settings(table, node, rules)) for table, node in pairs)
    return Project(folder, rules, _settings(stated, root, rules), overrides)


def _settings(table: Table, node: Node, rules: Rules) -> Settings:
    def selected(key: str) -> frozenset[str]:
        names: set[str] = set()
        for item in _items(node, key):
            with _blaming(item):
                names |= expand(item.value, rules)
        return frozenset(names)

    severity: dict[str, Severity] = {}
    facts, keys = {}, {}
    # A rule's own entry outranks its family's, wherever it stands.
    for selector, item in sorted(_entries(node, "severity"), key=lambda entry: entry[0] in rules):
        with _blaming(item):
            severity |= dict.fromkeys(expand(selector, rules), item.value)
    for name, item in _entries(node, "facts"):
        with _blaming(item):
            facts[name] = given_fact(name, item.plain(), item.span)
    for key, item in _entries(node, "keys"):
        with _blaming(item):
            check_fact_name(str(item.value))
            keys[key] = item.value
    select = None if table.select is None else selected("select")
    return Settings(table.target, table.strict, select, selected("ignore"), severity, facts, keys)


def _items(node: Node, key: str) -> list[Node]:
    return list(node.children[key].value) if key in node.children else []


def _entries(node: Node, key: str) -> list[tuple[str, Node]]:
    """A table's values by dotted name, so that the name may be quoted or not."""
    found = node.children[key].walk() if key in node.children else ()
    return [(".".join(path), item) for path, item in found if not isinstance(item.value, dict)]


@contextmanager
def _blaming(node: Node) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise PreflightError(f"{node.span}: {error}") from None
