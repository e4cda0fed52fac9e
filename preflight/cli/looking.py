"""The commands that describe the machine and the rules."""

import shutil
from typing import Any

import click

from preflight.cli import completion, options
from preflight.cli.output import say
from preflight.core.environment import Environment
from preflight.core.errors import PreflightError, did_you_mean
from preflight.engine.settings import Settings
from preflight.engine.workspace import Options, Workspace
from preflight.machine.visible import visible_gpus
from preflight.machine.write_file import machine_table, machine_toml
from preflight.report import json_output
from preflight.report.rule_list import rules_text


@click.command()
@options.target
@options.python
@options.output
def machine(output: str, **given: Any) -> None:
    """Describe this machine, as a file that --target reads."""
    workspace = Workspace(Options(**given))
    found = workspace.machine(given["target"] or "local")
    found = workspace.with_packages(
        found, workspace.python() if found.local or given["python"] else None, Settings(), final=True
    )
    if found.local:
        found.gpus = visible_gpus(found.gpus, Environment(workspace.environ))
    say(json_output.dumps(machine_table(found)) if output == "json" else machine_toml(found))


@click.command()
@click.argument("families", metavar="[FAMILY]...", nargs=-1, shell_complete=completion.families)
@options.settings
@options.output
def rules(families: tuple[str, ...], output: str, **given: Any) -> None:
    """List the rules by family, or those of some families."""
    known = list(Workspace(Options(**given)).project().rules.values())
    names = sorted({rule.family for rule in known})
    for family in families:
        if family not in names:
            raise PreflightError(
                f"there is no family `{family}`{did_you_mean(family, names)}; there are {', '.join(names)}"
            )
    known = [rule for rule in known if rule.family in (families or names)]
    if output == "json":
        say(json_output.dumps({"rules": [json_output.rule_fields(rule) for rule in known]}))
    else:
        say(rules_text(known, shutil.get_terminal_size((120, 24)).columns))
        say("\n`preflight explain RULE` prints a rule's page, and `preflight rules FAMILY` lists one family.", err=True)


@click.command()
@click.argument("name", metavar="RULE", shell_complete=completion.rule_names)
@options.settings
@options.output
def explain(name: str, output: str, **given: Any) -> None:
    """Print a rule's page: why it matters, examples and sources."""
    known = Workspace(Options(**given)).project().rules
    if name not in known:
        raise PreflightError(f"there is no rule `{name}`{did_you_mean(name, known)}; `preflight rules` lists them")
    rule = known[name]
    if output == "json":
        say(json_output.dumps(json_output.rule_fields(rule) | {"page": rule.page}))
    else:
        say(f"{click.style(rule.name, bold=True)} ({rule.severity}, family {rule.family})\n\n{rule.page}")
