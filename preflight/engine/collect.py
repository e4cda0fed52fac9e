"""From the paths that were named to the entries to judge."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from preflight.engine.discovery import Candidate, candidates
from preflight.engine.entry import Entry, make_entry
from preflight.engine.faults import OnFault, contained
from preflight.engine.finding_runs import Found, find_runs
from preflight.engine.workspace import Workspace
from preflight.sources.errors import UnreadableError
from preflight.sources.load import format_of, load

_File = tuple[Found, list[Entry]]


def collect(workspace: Workspace, paths: Sequence[str], notices: list[str], on_fault: OnFault) -> Iterator[list[Entry]]:
    """Yields the entries of one file at a time."""
    options = workspace.options
    items = candidates(paths)
    # A .env named beside other files is their environment.
    beside = [] if options.hook else [item for item in items if item.named and format_of(item.path) == "env"]
    others = [item for item in items if item not in beside]
    beside = [item for item in beside if _is_readable(item, notices)]
    env_files = [*(item.path for item in beside), *options.env_files]
    any_run = False
    files: Iterable[_File] = _files(workspace, others, env_files, notices, on_fault)
    for found, entries in files if all(item.named for item in others) else _own_runs(list(files)):
        any_run |= format_of(found.item.path) != "env"
        notices += found.notices
        yield entries
    if not any_run:
        yield from (entries for _, entries in _files(workspace, beside, (), notices, on_fault))


def _is_readable(env_file: Candidate, notices: list[str]) -> bool:
    try:
        load(env_file.path)
    except UnreadableError as error:
        notices.append(f"{env_file.path} was not checked: {error}")
        return False
    return True


def _files(
    workspace: Workspace, items: Sequence[Candidate], env_files: Sequence[str], notices: list[str], on_fault: OnFault
) -> Iterator[_File]:
    for item in items:
        with contained(item.path, on_fault):
            try:
                found = find_runs(workspace, item, env_files)
            except UnreadableError as error:
                if item.named and not workspace.options.hook:
                    notices.append(f"{item.path} was not checked: {error}")
            else:
                yield found, _entries(workspace, found)


def _own_runs(files: list[_File]) -> list[_File]:
    """In a folder, a file that another pulls in is no run of its own, nor is a script that trains nothing."""
    busy = [found for found, _ in files if found.item.named or not found.is_idle_script]
    pulled = {os.path.realpath(found.item.path): found.pulled_in() for found in busy}
    parts = {part for whole, parts in pulled.items() for part in parts if not _is_above(part, whole, pulled)}
    own = {found for found in busy if found.item.named or os.path.realpath(found.item.path) not in parts}
    return [file for file in files if file[0] in own] or files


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
