"""From the paths that were named to the entries to judge."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from preflight.core.records import dataclass
from preflight.engine.batches import in_batches
from preflight.engine.discovery import Candidate, candidates
from preflight.engine.entry import Entry, make_entry
from preflight.engine.faults import OnFault, contained
from preflight.engine.finding_runs import Found, find_runs
from preflight.engine.result import Reported
from preflight.engine.workspace import Workspace
from preflight.sources.errors import OtherKindError, UnreadableError
from preflight.sources.load import format_of, load
from preflight.sources.resemblance import may_hold_training_config

T = TypeVar("T")
Digest = Callable[[list[list[Entry]]], list[T]]  # given the entries of a few files, it makes something of each file


@dataclass(frozen=True, eq=False)
class _File(Generic[T]):
    """What is kept of a file while the rest of its folder is read."""

    item: Candidate
    notices: list[str]
    pulled_in: set[str] | None  # None for a script that trains nothing, unless it was named
    digest: T


@dataclass(frozen=True)
class _PassedOver:
    notice: str  # empty where nobody expects the file to be checked
    is_lost: bool  # whether it may be a run's, and could not be read


def collect(
    workspace: Workspace, paths: Sequence[str], notices: list[str], on_fault: OnFault, digest: Digest[T]
) -> Iterator[T]:
    """Yields what `digest` makes of each file's entries. They are large, so they are let go at once."""
    options = workspace.options
    items = candidates(paths, notices)
    # A .env named beside other files is their environment.
    beside = [] if options.hook else [item for item in items if item.named and format_of(item.path) == "env"]
    others = [item for item in items if item not in beside] if beside else items
    beside = [item for item in beside if _is_readable(item, notices)]
    env_files = [*(item.path for item in beside), *options.env_files]
    any_run = any_lost = False

    def pass_over(file: _PassedOver) -> None:
        nonlocal any_lost
        any_lost |= file.is_lost
        notices.extend([file.notice] if file.notice else [])

    files = _files(workspace, others, env_files, pass_over, on_fault, digest)
    for file in files if all(item.named for item in others) else _own_runs(list(files)):
        any_run |= format_of(file.item.path) != "env"
        notices += file.notices
        yield file.digest
    if not (any_run or any_lost):  # the environment of a run that was not read is no check of it
        yield from (file.digest for file in _files(workspace, beside, (), pass_over, on_fault, digest))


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
    pass_over: Callable[[_PassedOver], None],
    on_fault: OnFault,
    digest: Digest[T],
) -> Iterator[_File[T]]:
    read = partial(_read, workspace, env_files, digest)
    for outcome in in_batches(read, items, workspace.options.processes, lambda each: isinstance(each, _File)):
        if isinstance(outcome, _File):
            yield outcome
        elif isinstance(outcome, Reported):
            on_fault(outcome)
        else:
            pass_over(outcome)


def _read(
    workspace: Workspace, env_files: Sequence[str], digest: Digest[T], items: list[Candidate]
) -> list[_File[T] | Reported | _PassedOver]:
    """For each item the file; or a fault of ours on it; or else why it was passed over.

    All take one stage before any takes the next, which keeps its code in the processor's cache and saves a sixth.
    """
    outcomes: dict[Candidate, _File[T] | Reported | _PassedOver] = {}
    found: dict[Candidate, Found] = {}
    entries: dict[Candidate, list[Entry]] = {}

    def guarded(item: Candidate) -> AbstractContextManager[None]:
        return contained(item.path, partial(outcomes.__setitem__, item))

    for item in items:
        with guarded(item):
            try:
                found[item] = find_runs(workspace, item, env_files)
            except UnreadableError as error:
                outcomes[item] = _passed_over(item, error, is_asked_for=item.named and not workspace.options.hook)
    for item, runs in found.items():
        with guarded(item):
            entries[item] = _entries(workspace, runs)
    for item, made in zip(entries, digest(list(entries.values())), strict=True):
        with guarded(item):
            runs = found[item]
            is_idle = runs.is_idle_script and not item.named
            outcomes[item] = _File(item, runs.notices, None if is_idle else runs.pulled_in(), made)
    return [outcomes[item] for item in items]


def _passed_over(item: Candidate, error: UnreadableError, *, is_asked_for: bool) -> _PassedOver:
    """A folder may hold hundreds of data files that are over a limit, and those get no notice."""
    is_lost = not isinstance(error, OtherKindError) and (
        item.format in ("shell", "env") or (item.format != "python" and may_hold_training_config(item.path))
    )
    return _PassedOver(f"{item.path} was not checked: {error}" if is_asked_for or is_lost else "", is_lost)


def _own_runs(files: list[_File[T]]) -> list[_File[T]]:
    """In a folder, a file that another pulls in is no run of its own, nor is a script that trains nothing."""
    busy = {file: file.item.real_path for file in files if file.pulled_in is not None}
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
