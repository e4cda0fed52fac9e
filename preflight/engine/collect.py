"""From the paths that were named to the entries to judge."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from preflight.core.records import dataclass
from preflight.engine.discovery import Candidate, candidates
from preflight.engine.entry import Entry, make_entry
from preflight.engine.faults import OnFault, contained
from preflight.engine.finding_runs import Found, find_runs
from preflight.engine.workspace import Workspace
from preflight.sources.errors import UnreadableError
from preflight.sources.load import format_of, load

T = TypeVar("T")
Digest = Callable[[list[Entry]], T]


@dataclass(frozen=True, eq=False)
class _File(Generic[T]):
    """What is kept of a file while the rest of its folder is read."""

    item: Candidate
    notices: list[str]
    pulled_in: set[str] | None  # None for a script that trains nothing, unless it was named
    digest: T


def collect(
    workspace: Workspace, paths: Sequence[str], notices: list[str], on_fault: OnFault, digest: Digest[T]
) -> Iterator[T]:
    """Yields what `digest` makes of each file's entries. They are large, so they are let go at once."""
    options = workspace.options
    items = candidates(paths)
    # A .env named beside other files is their environment.
    beside = [] if options.hook else [item for item in items if item.named and format_of(item.path) == "env"]
    others = [item for item in items if item not in beside]
    beside = [item for item in beside if _is_readable(item, notices)]
    env_files = [*(item.path for item in beside), *options.env_files]
    any_run = False
    files = _files(workspace, others, env_files, notices, on_fault, digest)
    for file in files if all(item.named for item in others) else _own_runs(list(files)):
        any_run |= format_of(file.item.path) != "env"
        notices += file.notices
        yield file.digest
    if not any_run:
        yield from (file.digest for file in _files(workspace, beside, (), notices, on_fault, digest))


def _is_readable(env_file: Candidate, notices: list[str]) -> bool:
    try:
        load(env_file.path)
    except UnreadableError as error:
        notices.append(f"{env_file.path} was not checked: {error}")
        return False
    return True


def _files(
    workspace: Workspace,
    items: Sequence[Candidate],
    env_files: Sequence[str],
    notices: list[str],
    on_fault: OnFault,
    digest: Digest[T],
) -> Iterator[_File[T]]:
    for item in items:
        with contained(item.path, on_fault):
            try:
                found = find_runs(workspace, item, env_files)
            except UnreadableError as error:
                if item.named and not workspace.options.hook:
                    notices.append(f"{item.path} was not checked: {error}")
            else:
                made = digest(_entries(workspace, found))
                is_idle = found.is_idle_script and not item.named
                yield _File(item, found.notices, None if is_idle else found.pulled_in(), made)


def _own_runs(files: list[_File[T]]) -> list[_File[T]]:
    """In a folder, a file that another pulls in is no run of its own, nor is a script that trains nothing."""
    busy = {file: os.path.realpath(file.item.path) for file in files if file.pulled_in is not None}
    pulled = {path: file.pulled_in or set() for file, path in busy.items()}
    parts = {part for whole, parts in pulled.items() for part in parts if not _is_above(part, whole, pulled)}
    return [file for file, path in busy.items() if file.item.named or path not in parts] or files


def _is_above(part: str, whole: str, pulled: dict[str, set[str]]) -> bool:
    """An option of a Hydra group is read under its primary config, which is still a run as it stands."""
    is_config = format_of(whole) == "yaml" and bool(pulled.get(part))
    return is_config and Path(whole).parent != Path(part).parent and Path(whole).is_relative_to(Path(part).parent)


def _entries(workspace: Workspace, found: Found) -> list[Entry]:
    options, name, entries = workspace.options, found.item.path, []
    for number, reading in enumerate(found.readings, 1):
        context, machine = reading.job.context, found.machine
        if context and (context.elsewhere or context.allocation is not None) and machine.local and not options.target:
            machine = workspace.machine("none")
        # The interpreter that a script names is never started, so its packages are unknown unless it is the usual one.
        is_usual = machine.local and not (context and (context.own_packages or "/" in context.python))
        python = workspace.python() if is_usual or options.python else None
        entries.append(
            make_entry(
                workspace,
                name,
                Path(name),
                reading,
                found.env_documents,
                machine,
                python=python,
                final=not machine.local,
                number=number,
            )
        )
    return entries
