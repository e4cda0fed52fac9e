"""The command line."""

import io
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from preflight import __version__
from preflight.cli.output import CANNOT, say
from preflight.core.errors import PreflightError
from preflight.core.secrets import forget_secrets
from preflight.engine.faults import described
from preflight.report.safe_text import printable_lines

# Each command with its module, which is imported only when the command is asked for.
_COMMANDS = {
    "check": "checking",
    "run": "launching",
    "dry-run": "launching",
    "estimate": "showing",
    "show": "showing",
    "machine": "looking",
    "rules": "looking",
    "explain": "looking",
}


class _Commands(click.Group):
    def main(self, *args: Any, **settings: Any) -> Any:
        if "_PREFLIGHT_COMPLETE" in os.environ:
            from preflight.cli import shells

            shells.register()
        return super().main(*args, **settings)

    def invoke(self, ctx: click.Context) -> Any:
        forget_secrets()
        try:
            return super().invoke(ctx)
        except PreflightError as error:
            cause = str(error)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            cause = _failed_write(error) or f"a bug in preflight stopped it; please report this: {described(error)}"
        with suppress(OSError):
            say(f"{click.style('preflight:', fg='red', bold=True)} {printable_lines(cause)}", err=True)
        _drop_unwritten()
        sys.exit(CANNOT)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            self.commands = dict.fromkeys(_COMMANDS, self)  # click suggests a near name from these
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_COMMANDS[name]}"), name.replace("-", "_"))
        return command


def _failed_write(error: Exception) -> str:
    import errno

    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{error.filename or 'the output'} could not be written: {os.strerror(error.errno).lower()}"
    return ""


def _drop_unwritten() -> None:
    """Python would try again on its way out, and exit with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="preflight")
def main() -> None:
    """Find the faults of a training run before it is launched.

    Exit codes: 0 go, 1 stopped by findings, 2 could not do the job.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file may hold what the terminal's encoding lacks
