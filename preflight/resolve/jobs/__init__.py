"""From a config to a job and its dialect. For a command, see `launched`."""

from collections.abc import Collection
from typing import NamedTuple

from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.dialects import dialect_named, recognise
from preflight.dialects.dialect import Dialect
from preflight.launch.files import Files
from preflight.launch.job import Job
from preflight.resolve.compose import compose, interpolate, pulls_in_files


class Reading(NamedTuple):
    job: Job
    dialect: str | None  # None when its config does not parse, or it has none


def dialect_of(document: Document, own_keys: Collection[str]) -> Dialect | None:
    """`own_keys` are those that the project's settings map to facts."""
    return recognise(document) or (dialect_named("generic") if document.has(*own_keys) else None)


def read_file(document: Document, env: Environment, own_keys: Collection[str]) -> Reading | None:
    """A config that is checked by itself. None when it is no training config."""
    files = Files()
    files.add(document)
    dialect = dialect_of(document, own_keys)
    if dialect is None and not pulls_in_files(document):
        return None
    whole, _ = compose(document, files)
    if (dialect := dialect if whole is document else dialect_of(whole, own_keys)) is None:
        return None
    refers = any("${" in each.source.text for each in files.read.values())
    job = Job(interpolated(whole, dialect, env) if refers else whole, env, files, unread_config=unread_reason(files))
    return Reading(job, dialect.name)


def interpolated(config: Document, dialect: Dialect, env: Environment) -> Document:
    is_wanted = dialect.loader.interpolates if dialect.loader else dialect.name == "generic"
    return interpolate(config, env) if is_wanted else config


def unread_reason(files: Files) -> str:
    return next((f"{unread.name}, which was not read, may set it" for unread in files.unread), "")
