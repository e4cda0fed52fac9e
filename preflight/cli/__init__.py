"""The command line."""

import io
import sys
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
    def invoke(self, ctx: click.Context) -> Any:
        forget_secrets()
        try:
            return super().invoke(ctx)
        except PreflightError as error:
            cause = str(error)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            cause = f"a bug in preflight stopped it; please report this: {described(error)}"
        say(f"{click.style('preflight:', fg='red', bold=True)} {printable_lines(cause)}", err=True)
        sys.exit(CANNOT)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            self.commands = dict.fromkeys(_COMMANDS, self)  # click suggests a near name from these
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_COMMANDS[name]}"), name.replace("-", "_"))
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="preflight")
def main() -> None:
    """Find the faults of a training run before it is launched.

    Exit codes: 0 go, 1 stopped by findings, 2 could not do the job.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file may hold what the terminal's encoding lacks
