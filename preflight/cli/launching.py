"""The commands that start processes."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NoReturn

import click

from preflight.cli import completion, options, ranks
from preflight.cli.output import CANNOT, GO, STOPPED, launch_decision, say, say_dry_run, say_report, way_past
from preflight.core.errors import PreflightError
from preflight.core.trial import Trial
from preflight.core.units import parse_size
from preflight.dryrun.planning import CannotDryRunError, Limits
from preflight.engine.faults import described
from preflight.engine.gate import Gate
from preflight.engine.workspace import Options, Workspace
from preflight.report.text import notice_text
from preflight.report.trial import trial_text


def _limits(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--stand-in", is_flag=True, help="Dry-run a stand-in of CMD's config, and not CMD itself."),
        click.option("--try-save", is_flag=True, help="Also save CMD's model and optimizer, and read them back."),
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
            metavar="N",
            help="Optimizer steps.  [default: 8 of CMD, 3 of a stand-in]",
        ),
    ):
        command = option(command)
    return command


class _WithCommand(click.Command):
    """Options may follow CONFIG, so only `--` can tell where a command starts."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        own, argv = args[:at], args[at + 1 :]
        if len(argv) == 1 and os.path.isfile(argv[0]) and not shutil.which(argv[0]):  # `dry-run -- -odd-name.toml`
            own, argv = args, []
        rest = super().parse_args(ctx, own)
        ctx.params["argv"] = tuple(argv)
        return rest


@click.command("dry-run", cls=_WithCommand)
@click.argument("config", metavar="[CONFIG] [-- CMD...]", required=False, shell_complete=completion.files)
@options.reading
@options.choosing
@options.strict
@_limits
@options.findings_output
@options.verbose
def dry_run(
    config: str | None,
    argv: tuple[str, ...],
    strict: bool | None,
    stand_in: bool,
    try_save: bool,
    steps: int | None,
    timeout: float,
    max_memory: int | None,
    output: str,
    verbose: bool,
    **given: Any,
) -> None:
    """Check, then run a few steps of CMD under guards, or of a stand-in of CONFIG."""
    if not (config or argv):
        raise click.UsageError("Give a CONFIG, or a command after --.")
    if try_save and (stand_in or not argv):
        raise click.UsageError("--try-save needs the command itself: preflight dry-run --try-save -- CMD")
    gate = Gate(Options(**given), argv, config, way_to_name="name it before the --")
    gate.check()
    limits = Limits(steps or Limits.steps, timeout, max_memory, steps, try_save)
    code = ranks.dry_run_as_rank(gate, limits, strict=strict, output=output, verbose=verbose)
    if code is not None:
        sys.exit(code)
    report = gate.report
    trial = None
    if report.failed():
        report.notices.append("the dry run was not started, since the check found errors")
    else:
        trial = _try_command(gate, limits) if argv and not stand_in else _try_stand_in(gate, limits)
        if trial is None:
            say_report(report, verbose=verbose, err=True)
            sys.exit(CANNOT)
    say_dry_run(report, trial, output, gate.options, verbose=verbose, measurements=trial_text(trial) if trial else "")
    sys.exit(GO if trial and trial.passed and not report.failed(strict=strict) else STOPPED)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="-- CMD...", nargs=-1, required=True, shell_complete=completion.files)
@click.option("--config", **options.FILE, help="The training config, where CMD does not name it.")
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
    stand_in: bool,
    try_save: bool,
    steps: int | None,
    timeout: float,
    max_memory: int | None,
    verbose: bool,
    **given: Any,
) -> None:
    """Check and dry-run CMD here, then become CMD."""
    with _launching_anyway(argv, Options(**given)) if force else nullcontext():
        gate = Gate(Options(**given), argv, config)
        env, report = gate.launch_environment(), gate.report
        if shutil.which(argv[0], path=env.get("PATH")) is None:
            raise PreflightError(f"{argv[0]}: there is no such command, or it is not executable")
        gate.check()
        limits = Limits(steps or Limits.steps, timeout, max_memory, steps, try_save)
        code = ranks.run_as_rank(gate, limits, strict=strict, force=force, verbose=verbose) if with_dry_run else None
        if code == GO:
            _become(argv, env)
        elif code is not None:
            sys.exit(code)
        trial = None
        if with_dry_run and not report.failed(strict=strict):
            trial = None if stand_in else _try_command(gate, limits, falls_back=True)
            trial = trial or _try_stand_in(gate, limits)
        elif with_dry_run and force:
            report.notices.append("no dry run: the check has already found faults")
    stopped = report.failed(strict=strict) and not force
    advice = partial(way_past, stopped=stopped, strict=strict)
    say_report(report, verbose=verbose, err=True, before_summary=trial_text(trial) if trial else "", way_past=advice)
    say(launch_decision(report, failed=report.failed(strict=strict), stopped=stopped), err=True)
    if stopped:
        sys.exit(STOPPED)
    _become(argv, env)


@contextmanager
def _launching_anyway(argv: Sequence[str], given: Options) -> Iterator[None]:
    """`--force` also goes past a bug of ours."""
    try:
        yield
    except PreflightError:
        raise
    except Exception as error:
        say(notice_text(f"nothing was checked, since preflight itself failed: {described(error)}"), err=True)
        _become(argv, Workspace(given).environment(given.env_files, inherit=True)[0].exported())


def _progress(text: str) -> None:
    say(click.style(f"dry run: {text}", dim=True), err=True)


def _try_command(gate: Gate, limits: Limits, *, falls_back: bool = False) -> Trial | None:
    try:
        return gate.dry_run_command(limits, _progress, must_tell=falls_back)
    except CannotDryRunError as error:
        if falls_back:
            gate.report.notices.append(f"the command itself was not dry-run: {error}")
        else:
            offer = "To try a stand-in of its config instead: preflight dry-run --stand-in -- ..."
            gate.report.notices.insert(0, f"the command was not started: {error}. {offer}")
        return None


def _try_stand_in(gate: Gate, limits: Limits) -> Trial | None:
    if limits.try_save:
        gate.report.notices.append("no save was tried: that needs a dry run of the command itself")
    try:
        return gate.dry_run(limits, _progress)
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
