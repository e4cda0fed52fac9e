"""`preflight check`."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from preflight.cli import completion, options
from preflight.cli.output import GO, STOPPED, say, say_check, say_diff, say_for_program
from preflight.cli.plain import usable_processes
from preflight.cli.stdin import STDIN, with_stdin
from preflight.engine.api import check_paths
from preflight.engine.result import Report
from preflight.engine.workspace import Options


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
            report, changes = check_paths(named or ["."], Options(**given, processes=usable_processes())), ""
    if output == "json":
        from preflight.report import json_output

        fixes = json_output.fix_fields(report, changes) if fix or diff else {}
        say(json_output.dumps(json_output.report_fields(report) | fixes))
    elif output != "text":
        say_for_program(report, output, Options(**given), verbose=verbose)
    elif diff:
        say_diff(report, changes)
    else:
        say_check(report, Options(**given), verbose=verbose)
    sys.exit(STOPPED if report.failed(strict=strict) or (diff and changes) else GO)


def _fixed(paths: Sequence[str], given: Options, *, unsafe: bool, write: bool) -> tuple[Report, str]:
    """The report as it is after the fixes, and their diff."""
    from preflight.engine.fixing.files import write_all
    from preflight.engine.fixing.rounds import fix_paths

    outcome = fix_paths(paths, given, unsafe=unsafe, will_write=write)
    if write:
        write_all(outcome.changes)
    return outcome.report, "".join(change.diff() for change in outcome.changes)
