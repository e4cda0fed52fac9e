"""The command line."""

import io
import sys
from typing import Any

import click

from preflight import __version__
from preflight.cli import checking, launching, looking
from preflight.cli.output import CANNOT, say
from preflight.core.errors import PreflightError
from preflight.report.safe_text import printable


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PreflightError as error:
            say(f"{click.style('preflight:', fg='red', bold=True)} {printable(str(error))}", err=True)
            ctx.exit(CANNOT)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="preflight")
def main() -> None:
    """Find the faults of a training run before it is launched.

    Exit codes: 0 go, 1 stopped by findings, 2 could not do the job.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file may hold what the terminal's encoding lacks


for _command in (
    checking.check,
    launching.run,
    launching.dry_run,
    checking.estimate,
    checking.show,
    looking.machine,
    looking.rules,
    looking.explain,
):
    main.add_command(_command)
