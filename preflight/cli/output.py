"""Printing, and exit codes."""

import io
import os
import sys
from collections.abc import Callable

from preflight.core.trial import Trial
from preflight.engine.result import Report, Reported
from preflight.engine.workspace import Options, Workspace
from preflight.report import text
from preflight.report.safe_text import one_line, printable_lines
from preflight.report.style import style, unstyle

GO, STOPPED, CANNOT = 0, 1, 2


def say(message: str, *, err: bool = False) -> None:
    colour = False if os.environ.get("NO_COLOR") else True if os.environ.get("FORCE_COLOR") else None
    stream = sys.stderr if err else sys.stdout
    if os.name == "posix" and getattr(stream, "encoding", None) == "utf-8":
        stream.write((message if (stream.isatty() if colour is None else colour) else unstyle(message)) + "\n")
        stream.flush()
    else:
        import click  # it knows consoles and odd encodings

        click.echo(message, err=err, color=colour)


def escape_the_unprintable() -> None:
    """A file may hold what the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _is_quiet(report: Report, options: Options, *, verbose: bool) -> bool:
    """The hook says nothing when all is well."""
    return options.hook and not (report.findings or report.fixed or verbose)


def say_check(report: Report, options: Options, *, verbose: bool) -> None:
    if not _is_quiet(report, options, verbose=verbose):
        say_report(report, verbose=verbose, with_fixes=True)


def say_report(
    report: Report,
    *,
    verbose: bool,
    err: bool = False,
    with_fixes: bool = False,
    before_summary: str = "",
    way_past: Callable[[Reported], str] = lambda _: "",
) -> None:
    findings = text.distinct(report)
    shown = [(finding, []) for finding in findings] if verbose else text.with_repeats(findings)
    lines = [text.finding_text(each, way_past(each), with_fix=with_fixes, repeats=repeats) for each, repeats in shown]
    lines += [before_summary + "\n"] if before_summary else []
    lines += text.notices_text(report, verbose=verbose)
    lines += text.not_checked_text(report) if verbose else []
    lines += [*text.fixed_text(report, "fixed"), *text.fixable_text(report)] if with_fixes else []
    say("\n".join([*lines, text.summary(report)]), err=err)


def say_for_program(report: Report, form: str, options: Options, *, verbose: bool) -> None:
    """In the form concise, github or sarif. Stdout holds only the findings, and the rest goes to stderr."""
    if form == "sarif":
        from preflight.report.sarif import sarif_text

        lines = [sarif_text(report, Workspace(options).project().rules)]
    elif form == "github":
        from preflight.report.github import annotations

        lines = annotations(report)
    else:
        from preflight.report.concise import concise_lines

        lines = concise_lines(report)
    if lines:
        say("\n".join(lines))
    if not _is_quiet(report, options, verbose=verbose):
        rest = [
            *text.notices_text(report, verbose=verbose),
            *(text.not_checked_text(report) if verbose else ()),
        ]
        rest += [*text.fixed_text(report, "fixed"), text.summary(report)]
        say("\n".join(one_line(unstyle(line)) for line in rest), err=True)


def say_dry_run(
    report: Report, trial: Trial | None, form: str, options: Options, *, verbose: bool, measurements: str
) -> None:
    if form == "json":
        from preflight.report import json_output

        say(json_output.dumps(json_output.report_fields(report) | json_output.trial_fields(trial)))
    elif form == "text":
        say_report(report, verbose=verbose, before_summary=measurements)
    else:
        if measurements:
            say("\n".join(map(one_line, unstyle(measurements).splitlines())), err=True)
        say_for_program(report, form, options, verbose=verbose)


def say_diff(report: Report, diff: str) -> None:
    """Only the diff goes to stdout. Off a terminal it is byte for byte, so that `patch -p0` can take it."""
    import click

    if sys.stdout.isatty():
        diff = printable_lines(diff.replace("\r\n", "^M\n"))
    click.echo(diff.encode(errors="surrogateescape"), nl=False)
    lines = [*text.fixed_text(report, "would fix"), *map(text.notice_text, report.notices), *text.fixable_text(report)]
    say("\n".join([*lines, f"Nothing was written. With --fix: {text.summary(report)}"]), err=True)


def way_past(finding: Reported, *, stopped: bool, strict: bool) -> str:
    return f"--ignore {finding.rule}" if stopped and finding.stops(strict=strict) else ""


def launch_decision(report: Report, *, failed: bool, stopped: bool) -> str:
    if not stopped:
        return style("Launching in spite of them." if failed else "Launching.", bold=True)
    past_all = "--force" if report.failed(strict=False) else "--no-strict"
    return f"{style('Not launched.', fg='red', bold=True)} To go past all of them: preflight run {past_all} -- ..."
