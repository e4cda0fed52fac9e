"""Loads our rules and a team's own, through the same door."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from preflight.core.errors import PreflightError, did_you_mean
from preflight.core.rule import Rule

_PACK = "preflight_rules"

AtHand = frozenset[type | str]  # kinds of subject, and the frameworks whose keys the run has


class Rules(Mapping[str, Rule]):
    """The pack and the rules beside it, by name. `about` loads only the part of the pack that it needs."""

    def __init__(self, beside: Mapping[str, Rule]) -> None:
        self._beside = beside
        self._about: dict[AtHand, list[Rule]] = {}

    def with_more(self, rules: Iterable[Rule]) -> "Rules":
        return Rules({**self._beside, **{rule.name: rule for rule in rules}})

    def about(self, at_hand: AtHand) -> list[Rule]:
        if at_hand not in self._about:
            loaded = {**_built_in(at_hand), **self._beside}.values()
            self._about[at_hand] = [rule for rule in loaded if rule.parameters[0] in at_hand]
        return self._about[at_hand]

    @cached_property
    def _all(self) -> dict[str, Rule]:
        return {**_built_in(None), **self._beside}

    def __getitem__(self, name: str) -> Rule:
        return self._all[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)


def load_rules(plugins: Sequence[Path] = ()) -> Rules:
    beside: dict[str, Rule] = {}
    for path in plugins:
        for rule in _rules_in(_import_plugin(path)):
            if rule.name in beside or rule.name in _built_in(None):
                raise PreflightError(f"{path}: there is already a rule named {rule.name}")
            beside[rule.name] = rule
    return Rules(beside)


def load_usual_rules() -> None:
    """Those that every check will ask for."""
    _built_in(frozenset())


def expand(selector: str, rules: Mapping[str, Rule]) -> set[str]:
    """The rules that a rule's or a family's name stands for. Raises ValueError for any other name."""
    names = {rule.name for rule in rules.values() if selector in (rule.name, rule.family)}
    if not names:
        hint = did_you_mean(selector, [*rules, *{rule.family for rule in rules.values()}])
        raise ValueError(f"there is no rule or family `{selector}`{hint}")
    return names


@cache
def _built_in(at_hand: AtHand | None) -> dict[str, Rule]:
    on_need = import_module(_PACK).ON_NEED.items()
    idle = {f"{_PACK}.{name}" for name, needs in on_need if at_hand is not None and at_hand.isdisjoint(needs)}
    return {rule.name: rule for rule in _rules_below(_PACK, idle)}


def _rules_below(name: str, idle: set[str]) -> Iterator[Rule]:
    if name not in idle:
        rules, modules = _contents(name)
        yield from rules
        for module in modules:
            yield from _rules_below(f"{name}.{module}", idle)


@cache
def _contents(name: str) -> tuple[Iterable[Rule], list[str]]:
    """A module's rules, and the modules of a package. `pkgutil` would take ten times as long to list them."""
    module = import_module(name)
    files = [file for folder in vars(module).get("__path__", ()) for file in sorted(os.listdir(folder))]
    names = (file.removesuffix(".py") for file in files if file[0].isalpha())
    return _rules_in(module), list(filter(str.isidentifier, names))


def _rules_in(module: ModuleType) -> Iterable[Rule]:
    values = vars(module).values()
    return [rule for rule in values if isinstance(rule, Rule) and rule.function.__module__ == module.__name__]


def _import_plugin(path: Path) -> ModuleType:
    spec = spec_from_file_location(f"preflight_plugins.{path.stem}", path)
    if spec is None or spec.loader is None or not path.is_file():
        raise PreflightError(f"{path}: the settings name this plugin, but it is not a Python file")
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise PreflightError(f"{path}: the plugin would not load: {type(error).__name__}: {error}") from error
    return module
