"""The commands that start processes."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import click

from preflight.cli import options, ranks
from preflight.cli.output import CANNOT, GO, STOPPED, launch_decision, say, say_report
from preflight.core.errors import PreflightError
from preflight.core.trial import Trial
from preflight.core.units import parse_size
from preflight.dryrun.planning import CannotDryRunError, Limits
from preflight.engine.gate import Gate
from preflight.engine.result import Reported
from preflight.engine.workspace import Options
from preflight.report import json_output
from preflight.report.trial import trial_text


def _limits(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--max-memory", type=parse_size, metavar="SIZE", help="Cap the dry run, as in '8 GiB'."),
        click.option(
            "--timeout",
            type=click.FloatRange(0, min_open=True),
            default=Limits.seconds,
            metavar="SECONDS",
            show_default=True,
            help="Stop the dry run after this long.",
        ),
        click.option(
            "--steps",
            type=click.IntRange(2, 10_000),  # optimizer state exists only from the second
            default=Limits.steps,
            metavar="N",
            show_default=True,
            help="Steps at the largest batch shape.",
        ),
    ):
        command = option(command)
    return command


@click.command("dry-run")
@click.argument("config")
@options.reading
@options.choosing
@options.strict
@_limits
@options.output
@options.verbose
def dry_run(
    config: str,
    strict: bool | None,
    steps: int,
    timeout: float,
    max_memory: int | None,
    output: str,
    verbose: bool,
    **given: Any,
) -> None:
    """Check CONFIG, then train a stand-in of it for a few steps."""
    gate = Gate(Options(**given), config=config)
    gate.check()
    code = ranks.dry_run_as_rank(
        gate, Limits(steps, timeout, max_memory), strict=strict, output=output, verbose=verbose
    )
    if code is not None:
        sys.exit(code)
    report = gate.report
    trial = None
    if report.failed():
        report.notices.append("the dry run was not started, since the check found errors")
    else:
        trial = _try_dry_run(gate, Limits(steps, timeout, max_memory))
        if trial is None:
            say_report(report, verbose=verbose, err=True)
            sys.exit(CANNOT)
    if output == "json":
        say(json_output.dumps(json_output.report_fields(report) | json_output.trial_fields(trial)))
    else:
        say_report(report, verbose=verbose, before_summary=trial_text(trial) if trial else "")
    passed = trial and trial.outcome == "completed" and not trial.not_finite and not report.failed(strict=strict)
    sys.exit(GO if passed else STOPPED)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="-- CMD...", nargs=-1, required=True)
@click.option("--config", metavar="FILE", help="The training config, where CMD does not name it.")
@click.option("--strict/--no-strict", default=True, help="Whether warnings stop the launch. They do by default.")
@click.option("--force", is_flag=True, help="Report, then launch whatever was found.")
@click.option("--dry-run/--no-dry-run", "with_dry_run", default=True, help="Whether to dry-run first.")
@options.reading
@options.choosing
@_limits
@options.verbose
def run(
    argv: tuple[str, ...],
    config: str | None,
    strict: bool,
    force: bool,
    with_dry_run: bool,
    steps: int,
    timeout: float,
    max_memory: int | None,
    verbose: bool,
    **given: Any,
) -> None:
    """Check and dry-run CMD's config here, then become CMD."""
    gate = Gate(Options(**given), argv, config)
    env, report = gate.launch_environment(), gate.report
    if shutil.which(argv[0], path=env.get("PATH")) is None:
        raise PreflightError(f"{argv[0]}: there is no such command, or it is not executable")
    gate.check()
    limits = Limits(steps, timeout, max_memory)
    code = ranks.run_as_rank(gate, limits, strict=strict, force=force, verbose=verbose) if with_dry_run else None
    if code == GO:
        _become(argv, env)
    elif code is not None:
        sys.exit(code)
    trial = None
    if with_dry_run and not report.failed(strict=strict):
        trial = _try_dry_run(gate, Limits(steps, timeout, max_memory))
    elif with_dry_run and force:
        report.notices.append("no dry run: the check has already found faults")
    stopped = report.failed(strict=strict) and not force

    def way_past(finding: Reported) -> str:
        return f"--ignore {finding.rule}" if stopped and finding.stops(strict=strict) else ""

    say_report(report, verbose=verbose, err=True, before_summary=trial_text(trial) if trial else "", way_past=way_past)
    say(launch_decision(report, failed=report.failed(strict=strict), stopped=stopped), err=True)
    if stopped:
        sys.exit(STOPPED)
    _become(argv, env)


def _try_dry_run(gate: Gate, limits: Limits) -> Trial | None:
    try:
        return gate.dry_run(limits, lambda progress: say(click.style(f"dry run: {progress}", dim=True), err=True))
    except CannotDryRunError as error:
        gate.report.notices.append(f"no dry run: {error}")
        return None


def _become(argv: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """Replace this process, so that its id, signals and exit code are the command's."""
    sys.stdout.flush()
    sys.stderr.flush()
    try:
        if os.name == "nt":  # there, exec would return to the shell at once
            import subprocess

            signal.signal(signal.SIGINT, lambda *_: None)
            sys.exit(subprocess.call(argv, env=env))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would pass that on
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(argv[0], list(argv), env)
    except OSError as error:
        raise PreflightError(f"{argv[0]} would not start: {error.strerror}") from None
