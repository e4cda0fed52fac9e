"""Reads a settings file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from preflight.core.document import Node
from preflight.core.errors import PreflightError
from preflight.core.finding import SEVERITIES, Severity
from preflight.engine.given_facts import check_fact_name, given_fact
from preflight.engine.registry import Rules, expand, load_rules
from preflight.engine.settings import Project, Settings
from preflight.sources.load import load_own

Tests = dict[str, Callable[[Any], bool]]


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _passes(table: Any, tests: Tests) -> bool:
    return isinstance(table, dict) and all(key in tests and tests[key](value) for key, value in table.items())


def _is_overrides(value: Any) -> bool:
    return isinstance(value, list) and all(_passes(each, _OVERRIDE) and "paths" in each for each in value)


# Values that the schema takes as they are. A file of only these is spared pydantic, which would double a check's time.
_TABLE: Tests = {
    "target": lambda value: isinstance(value, str),
    "strict": lambda value: isinstance(value, bool),
    "select": _is_texts,
    "ignore": _is_texts,
    "severity": lambda value: isinstance(value, dict) and all(each in SEVERITIES for each in value.values()),
    "facts": lambda value: isinstance(value, dict),
    "keys": lambda value: isinstance(value, dict),
}
_OVERRIDE: Tests = _TABLE | {"paths": _is_texts}
_FILE: Tests = _TABLE | {"plugins": _is_texts, "overrides": _is_overrides}


def is_plainly_valid(root: Node) -> bool:
    return _passes(root.plain(), _FILE)


def read_project(path: Path) -> Project:
    document = load_own(path)
    root = document.find("tool.preflight") or document.root
    if path.name == "pyproject.toml" and root is document.root:
        raise PreflightError(f"{document.source.name}: it has no [tool.preflight] table")
    if not is_plainly_valid(root):
        from preflight.engine.settings_schema import validated

        root = validated(root)
    folder = path.parent
    rules = load_rules([folder / plugin.value for plugin in _items(root, "plugins")])
    overrides = tuple((node.children["paths"].plain(), _settings(node, rules)) for node in _items(root, "overrides"))
    return Project(folder, rules, _settings(root, rules), overrides)


def _settings(node: Node, rules: Rules) -> Settings:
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
    select = selected("select") if "select" in node.children else None
    target, strict = (node.children[key].value if key in node.children else None for key in ("target", "strict"))
    return Settings(target, strict, select, selected("ignore"), severity, facts, keys)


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
