"""A job built by hand, so that a dialect is tested apart from the readers of scripts and launchers."""

import shlex
from pathlib import Path

from preflight.core.document import Document, Node
from preflight.core.environment import Environment
from preflight.core.span import Span
from preflight.core.tree import merged, put
from preflight.dialects import dialect_of_program, recognise
from preflight.launch.flags import read_flags
from preflight.launch.job import Job
from preflight.launch.words import command_line
from preflight.machine.target import find_target
from preflight.resolve import resolve
from preflight.sources.load import load

UNKNOWN = "unknown"


def document(flags="", file=None):
    """A file, or nothing, with the flags laid over it."""
    words = command_line(["program", *shlex.split(flags)])
    root = Node({}, Span(words[0].span.source, 0, 0))
    for flag in read_flags(words[1:]):
        if flag.key:
            root = put(root, tuple(flag.name.split(".")), flag.node())
    if file is None:
        return Document(root.span.source, "flags", root)
    base = load(file)
    return Document(base.source, base.format, merged(base.root, root))


def run_of(config, *, target="none", **job):
    job = Job(config, Environment({}), **job)
    dialect = dialect_of_program(job.program) or recognise(config)
    return resolve(job, dialect.name, find_target(target, Path(), {}), facts={}, keys={}, final=True)[0]


def values(run, names):
    return {name: run.sheet[name].get(UNKNOWN) for name in names}
