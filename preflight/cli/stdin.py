"""`-`: a file's text from standard input, as editors give it."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from preflight.core.errors import PreflightError
from preflight.sources.errors import MAX_BYTES
from preflight.sources.load import drafted

STDIN = "-"


@contextmanager
def with_stdin(paths: Sequence[str], name: str | None) -> Iterator[Sequence[str]]:
    """Gives the paths with `name` for `-`. Whatever reads that file meanwhile gets standard input instead."""
    if name is None and STDIN not in paths:
        yield paths
        return
    if not name:
        raise click.UsageError("`-` needs --stdin-filename, which tells the format and where the file stands")
    if paths and STDIN not in paths:
        raise click.UsageError("--stdin-filename goes with `-` among the paths, or with no paths")
    if os.path.isdir(name):
        raise PreflightError(f"--stdin-filename {name}: it is a folder")
    data = sys.stdin.buffer.read(MAX_BYTES + 1) if sys.stdin else b""
    if len(data) > MAX_BYTES:
        raise PreflightError(f"standard input is larger than {MAX_BYTES // 2**20} MiB")
    with drafted({os.path.realpath(name): data}):
        yield [name if path == STDIN else path for path in paths or [STDIN]]
