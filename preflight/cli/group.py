"""The group of all the commands."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from preflight import __version__
from preflight.cli.failing import failed
from preflight.cli.output import escape_the_unprintable
from preflight.core.secrets import forget_secrets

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
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            sys.exit(failed(error))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            self.commands = dict.fromkeys(_COMMANDS, self)  # click suggests a near name from these
            return None
        command: click.Command = getattr(import_module(f"{__package__}.{_COMMANDS[name]}"), name.replace("-", "_"))
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="preflight")
def main() -> None:
    """Find the faults of a training run before it is launched.

    Exit codes: 0 go, 1 stopped by findings, 2 could not do the job.
    """
    escape_the_unprintable()
