"""The commands that read files and run nothing."""

import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

import click

from preflight.cli import completion, options
from preflight.cli.output import GO, STOPPED, say, say_diff, say_for_program, say_report
from preflight.cli.stdin import STDIN, with_stdin
from preflight.core.errors import PreflightError
from preflight.engine.api import check_paths, entries
from preflight.engine.entry import Entry
from preflight.engine.result import Report
from preflight.engine.workspace import Options, Workspace
from preflight.report import json_output
from preflight.report.estimate import comparison_text, estimate_text
from preflight.report.facts import facts_text
from preflight.report.text import notice_text


@click.command()
@click.argument("paths", nargs=-1, shell_complete=completion.files)
@options.reading
@options.choosing
@options.strict
@options.fixing
@click.option("--hook", is_flag=True, help="For pre-commit: each file stands alone, and all being well, say nothing.")
@click.option("--stdin-filename", **options.FILE, help="The name under which `-`, standard input, is checked.")
@options.findings_output
@options.verbose
def check(
    paths: tuple[str, ...],
    strict: bool | None,
    fix: bool,
    diff: bool,
    unsafe_fixes: bool,
    stdin_filename: str | None,
    output: str,
    verbose: bool,
    **given: Any,
) -> None:
    """Check training configs, launch scripts, .env files or folders."""
    if unsafe_fixes and not (fix or diff):
        raise click.UsageError("--unsafe-fixes goes with --fix or --diff")
    if diff and output not in ("text", "json"):
        raise click.UsageError(f"--diff does not go with --format {output}")
    if (fix or diff) and (STDIN in paths or stdin_filename):
        raise click.UsageError("standard input cannot be fixed; --format sarif gives the edits")
    with with_stdin(paths, stdin_filename) as named:
        if fix or diff:
            report, changes = _fixed(named or ["."], Options(**given), unsafe=unsafe_fixes, write=not diff)
        else:
            report, changes = check_paths(named or ["."], Options(**given)), ""
    if output == "json":
        fixes = json_output.fix_fields(report, changes) if fix or diff else {}
        say(json_output.dumps(json_output.report_fields(report) | fixes))
    elif output != "text":
        say_for_program(report, output, Options(**given), verbose=verbose)
    elif diff:
        say_diff(report, changes)
    elif report.findings or report.fixed or not given["hook"]:
        say_report(report, verbose=verbose, with_fixes=True)
    sys.exit(STOPPED if report.failed(strict=strict) or (diff and changes) else GO)


def _fixed(paths: Sequence[str], given: Options, *, unsafe: bool, write: bool) -> tuple[Report, str]:
    """The report as it is after the fixes, and their diff."""
    from preflight.engine.fixing.files import write_all
    from preflight.engine.fixing.rounds import fix_paths

    outcome = fix_paths(paths, given, unsafe=unsafe, will_write=write)
    if write:
        write_all(outcome.changes)
    return outcome.report, "".join(change.diff() for change in outcome.changes)


@click.command()
@click.argument("paths", nargs=-1, required=True, shell_complete=completion.files)
@options.reading
@options.output
def show(paths: tuple[str, ...], output: str, **given: Any) -> None:
    """Show the facts as read, each with its origin."""
    found = _readable_entries(paths, Options(**given), set())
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
        for entry in _readable_entries(paths, Options(target=target, **given), said):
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


def _readable_entries(paths: Sequence[str], given: Options, said: set[str]) -> list[Entry]:
    """Says each notice that is not among `said`, and adds it there."""
    notices: list[str] = []
    readable = []
    for entry in chain.from_iterable(entries(paths, Workspace(given), notices)):
        faults = [
            f"{fault.span}: {fault.message}" for file in entry.documents for fault in file.problems if fault.fatal
        ]
        notices += [*faults, *entry.notices()]
        readable += [] if faults else [entry]
    if not readable:
        raise PreflightError("\n".join(notices))
    for notice in dict.fromkeys(notices):
        if notice not in said:
            say(notice_text(notice), err=True)
    said.update(notices)
    return readable
