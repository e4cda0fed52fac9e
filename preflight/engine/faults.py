"""A bug of ours that one file brings out costs that file's report, and no other's."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from preflight.core.errors import PreflightError
from preflight.core.secrets import hidden
from preflight.engine.result import Reported

INTERNAL_ERROR = "internal-error"

OnFault = Callable[[Reported], object]


def described(error: Exception) -> str:
    """With the place in our code, which is what a bug report needs of a traceback."""
    trace, place = error.__traceback__, ""
    while trace:
        place = f" at {os.path.basename(trace.tb_frame.f_code.co_filename)}:{trace.tb_lineno}"
        trace = trace.tb_next
    return f"{type(error).__name__}{place}: {hidden(str(error))[:200]}".removesuffix(": ")


@contextmanager
def contained(path: str, on_fault: OnFault) -> Iterator[None]:
    try:
        yield
    except PreflightError:
        raise
    except Exception as error:
        on_fault(
            Reported(
                None,
                rule=INTERNAL_ERROR,
                severity="warning",
                message=f"{path} was not checked, since preflight itself failed on it: {described(error)}",
                why="This is a bug in preflight, not in the file. The other files were checked as usual.",
                help="report it to preflight's authors, with the file if you can share it",
                entry=path,
            )
        )
