"""The commands that say what was read, and what follows from it."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import click

from preflight.cli import completion, options
from preflight.cli.output import say
from preflight.core.errors import PreflightError
from preflight.engine.api import entries
from preflight.engine.entry import Entry
from preflight.engine.workspace import Options, Workspace
from preflight.report import json_output
from preflight.report.estimate import comparison_text, estimate_text
from preflight.report.facts import facts_text
from preflight.report.text import notice_text


@click.command()
@click.argument("paths", nargs=-1, required=True, shell_complete=completion.files)
@options.reading
@options.output
def show(paths: tuple[str, ...], output: str, **given: Any) -> None:
    """Show the facts as read, each with its origin."""
    found = _readable_entries(paths, Options(**given), set(), output)
    if output == "json":
        say(json_output.dumps(json_output.show_fields(found)))
    else:
        say("\n\n".join(facts_text(entry, found) for entry in found))


@click.command()
@click.argument("paths", metavar="CONFIG...", nargs=-1, required=True, shell_complete=completion.files)
@options.reading_for_targets
@options.output
def estimate(paths: tuple[str, ...], targets: tuple[str, ...], output: str, **given: Any) -> None:
    """Estimate device memory, RAM, disk and time, and what would fit."""
    by_run: dict[tuple[str, int], list[Entry]] = {}
    said: set[str] = set()
    for target in dict.fromkeys(targets or [None]):
        for entry in _readable_entries(paths, Options(target=target, **given), said, output):
            if entry.has_config:
                by_run.setdefault((entry.name, entry.number), []).append(entry)
    runs = list(chain.from_iterable(by_run.values()))
    if not runs:
        raise PreflightError(f"no training config in {', '.join(paths)}")
    if output == "json":
        say(json_output.dumps(json_output.estimate_fields(runs)))
    else:
        comparisons = map(comparison_text, by_run.values()) if len(set(targets)) > 1 else ()
        say("\n\n".join([*map(estimate_text, runs), *comparisons]))


def _readable_entries(paths: Sequence[str], given: Options, said: set[str], output: str) -> list[Entry]:
    """Says each notice that is not among `said`, and adds it there."""
    notices: list[str] = []
    readable = []
    for entry in chain.from_iterable(entries(paths, Workspace(given), notices)):
        faults = [
            f"{fault.span}: {fault.message}" for file in entry.documents for fault in file.problems if fault.fatal
        ]
        in_text = f"{entry.name}: {entry.run.model.params.reason}" if output != "json" else None
        notices += [*faults, *(notice for notice in entry.notices() if notice != in_text)]
        readable += [] if faults else [entry]
    if not readable:
        raise PreflightError("\n".join(notices))
    for notice in dict.fromkeys(notices):
        if notice not in said:
            say(notice_text(notice), err=True)
    said.update(notices)
    return readable
