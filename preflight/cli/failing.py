"""How a command ends when it cannot do its job."""

import os
import sys
from contextlib import suppress

from preflight.cli.output import CANNOT, say
from preflight.core.errors import PreflightError
from preflight.engine.faults import described
from preflight.report.safe_text import printable_lines
from preflight.report.style import style


def failed(error: Exception) -> int:
    """Says why, and gives the exit code."""
    if isinstance(error, PreflightError):
        cause = str(error)
    else:
        cause = _failed_write(error) or f"a bug in preflight stopped it; please report this: {described(error)}"
    with suppress(OSError):
        say(f"{style('preflight:', fg='red', bold=True)} {printable_lines(cause)}", err=True)
    drop_unwritten()
    return CANNOT


def _failed_write(error: Exception) -> str:
    import errno

    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{error.filename or 'the output'} could not be written: {os.strerror(error.errno).lower()}"
    return ""


def drop_unwritten() -> None:
    """Python would try again on its way out, and exit with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
