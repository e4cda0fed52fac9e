"""What the shell offers at a tab. Plugins are never loaded for it, since that would run a project's code."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def files(_context: click.Context, _parameter: click.Parameter, typed: str) -> list["CompletionItem"]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(typed, type="file")]


def rule_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from preflight.engine.registry import load_rules

    return _starting(typed, load_rules())


def families(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from preflight.engine.registry import load_rules

    return _starting(typed, (rule.family for rule in load_rules().values()))


def selectors(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """The last of a list with commas."""
    earlier, comma, last = typed.rpartition(",")
    names = [*families(context, parameter, last), *rule_names(context, parameter, last)]
    return [earlier + comma + name for name in names]


def facts(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from preflight.core.run import run_fact_names

    return _starting(typed, run_fact_names())


def targets(context: click.Context, parameter: click.Parameter, typed: str) -> list["CompletionItem"]:
    """Names are spelt without spaces, so that they need no quotes. What starts no name is taken for a file."""
    from click.shell_completion import CompletionItem

    from preflight.catalog.gpus import gpu_names

    count = match[0] if (match := re.match(r"\d+x", typed)) else ""
    specs = (count + name.replace(" ", "-") for name in gpu_names() if not name.startswith("Apple"))
    macs = (name.removeprefix("Apple").replace(" ", "") for name in gpu_names() if name.startswith("Apple"))
    names = _starting(typed, ["local", "none", *specs, *macs])
    return [CompletionItem(name) for name in names] or files(context, parameter, typed)


def _starting(typed: str, names: Iterable[str]) -> list[str]:
    return sorted({name for name in names if name.startswith(typed)})
