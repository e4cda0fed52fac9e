"""Loads our rules and a team's own, through the same door."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from preflight.core.errors import PreflightError, did_you_mean
from preflight.core.rule import Rule

_PACK = "preflight_rules"


def load_rules(plugins: Sequence[Path] = ()) -> dict[str, Rule]:
    rules = dict(_built_in())
    for path in plugins:
        for rule in _rules_in(_import_plugin(path)):
            if rule.name in rules:
                raise PreflightError(f"{path}: there is already a rule named {rule.name}")
            rules[rule.name] = rule
    return rules


def expand(selector: str, rules: dict[str, Rule]) -> set[str]:
    """The rules that a rule's or a family's name stands for. Raises ValueError for any other name."""
    names = {rule.name for rule in rules.values() if selector in (rule.name, rule.family)}
    if not names:
        hint = did_you_mean(selector, [*rules, *{rule.family for rule in rules.values()}])
        raise ValueError(f"there is no rule or family `{selector}`{hint}")
    return names


@cache
def _built_in() -> dict[str, Rule]:
    return {rule.name: rule for module in _modules(import_module(_PACK)) for rule in _rules_in(module)}


def _modules(package: ModuleType) -> Iterator[ModuleType]:
    """As `pkgutil.walk_packages` finds them, in a tenth of its time."""
    for file in sorted(os.listdir(package.__path__[0])):
        if file[0].isalpha() and (name := file.removesuffix(".py")).isidentifier():
            module = import_module(f"{package.__name__}.{name}")
            yield module
            yield from _modules(module) if name == file else ()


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
