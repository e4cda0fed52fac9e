"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from preflight.cli import completion

F = TypeVar("F", bound=Callable[..., Any])


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _pairs(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"`{pair}` is not FACT=VALUE, such as model.params=7e9")
    return {name.strip(): value.strip() for name, _, value in (pair.partition("=") for pair in given)}


def _names(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in given for name in names.split(",") if name.strip()]


FILE: dict[str, Any] = {"metavar": "FILE", "shell_complete": completion.files}
_RULES: dict[str, Any] = {
    "metavar": "RULES",
    "multiple": True,
    "callback": _names,
    "shell_complete": completion.selectors,
}

# The names that these pass are the fields of engine.workspace.Options.
_TARGET = "local, none, a machine file, or a spec such as 4xH100 or 'M4 Max 64GB'."
target = click.option("--target", shell_complete=completion.targets, help=_TARGET)
python = click.option(
    "--python", metavar="PATH", shell_complete=completion.files, help="The job's interpreter, whose packages count."
)
settings = _together(
    click.option("--settings", "settings_file", **FILE, help="Use this settings file, not the nearest."),
    click.option("--isolated", is_flag=True, help="Use no settings file."),
)
_inputs = _together(
    click.option("--env-file", "env_files", **FILE, multiple=True, help="Add the variables of a .env file."),
    click.option(
        "--set",
        "facts",
        metavar="FACT=VALUE",
        multiple=True,
        callback=_pairs,
        shell_complete=completion.facts,
        help="Supply a fact.",
    ),
    python,
    settings,
)
reading = _together(target, _inputs)
reading_for_targets = _together(
    click.option(
        "--target",
        "targets",
        multiple=True,
        shell_complete=completion.targets,
        help=f"{_TARGET} Give several to compare them.",
    ),
    _inputs,
)
choosing = _together(
    click.option("--select", **_RULES, help="Run only these rules or families."),
    click.option("--ignore", **_RULES, help="Skip these rules or families."),
)

fixing = _together(
    click.option("--fix", is_flag=True, help="Make the safe fixes, and report what is left."),
    click.option("--diff", is_flag=True, help="Show the fixes as a diff, and write nothing."),
    click.option(
        "--unsafe-fixes", is_flag=True, help="With --fix or --diff: also those that change the run's numerics."
    ),
)

verbose = click.option("-v", "--verbose", is_flag=True, help="List each rule that was not checked.")
strict = click.option("--strict/--no-strict", default=None, help="Fail on warnings too, whatever the settings say.")


def _format(*forms: str) -> Callable[[F], F]:
    return click.option("--format", "output", type=click.Choice(forms), default="text", help="The form of the output.")


output = _format("text", "json")
findings_output = _format("text", "concise", "json", "github", "sarif")
