"""From the paths that were named to the entries to judge."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight.core.document import Document
from preflight.engine.discovery import Candidate, candidates, resembles_training_config
from preflight.engine.entry import Entry, dialect_of, make_entry
from preflight.engine.workspace import Workspace
from preflight.launch.job import Job
from preflight.sources.errors import UnreadableError
from preflight.sources.load import format_of, load


def collect(workspace: Workspace, paths: Sequence[str], notices: list[str]) -> Iterator[Entry]:
    """Yields entries one by one, so that a large folder is never all in memory."""
    options = workspace.options
    found = candidates(paths)
    # A .env named beside other files is their environment.
    beside = [] if options.hook else [item for item in found if item.named and format_of(item.path) == "env"]
    env_files = [*(item.path for item in beside), *options.env_files]
    any_config = False
    for item in found:
        if item in beside:
            continue
        try:
            document, dialect = _read(workspace, item)
        except UnreadableError as error:
            if item.named and not options.hook:
                notices.append(f"{item.path} was not checked: {error}")
            continue
        if document.format == "env":
            yield _entry(workspace, item.path, [item.path, *options.env_files])
        else:
            any_config = True
            yield _entry(workspace, item.path, env_files, document, dialect)
    if not any_config:
        yield from (_entry(workspace, item.path, [item.path, *options.env_files]) for item in beside)


def _read(workspace: Workspace, item: Candidate) -> tuple[Document, str | None]:
    """The file and its dialect."""
    if Path(item.path).name in ("preflight.toml", "pyproject.toml"):  # their `facts` would pass for a config's keys
        raise UnreadableError("it holds settings, not a training config")
    document = load(item.path)
    dialect = None
    if document.broken:
        ours = (item.named and not workspace.options.hook) or resembles_training_config(document)
    else:
        dialect = dialect_of(document, workspace.settings(Path(item.path)))
        ours = document.format == "env" or dialect is not None
    if not ours:
        raise UnreadableError("it does not look like a training config")
    return document, dialect


def _entry(
    workspace: Workspace,
    name: str,
    env_files: Sequence[str],
    config: Document | None = None,
    dialect: str | None = None,
) -> Entry:
    options, path = workspace.options, Path(name)
    machine = workspace.target(path, "none" if options.hook else "local")
    env, env_documents = workspace.environment(env_files, inherit=machine.local)
    documents = [config, *env_documents] if config else env_documents
    python = workspace.python() if machine.local or options.python else None
    return make_entry(
        workspace, name, path, Job(config, env), dialect, documents, machine, python=python, final=not machine.local
    )
