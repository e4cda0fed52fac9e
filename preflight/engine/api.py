"""`preflight.check()`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import TypeVar

from preflight.core.errors import PreflightError
from preflight.core.secrets import forget_secrets, hidden
from preflight.engine.collect import Digest, collect
from preflight.engine.entry import Entry
from preflight.engine.faults import INTERNAL_ERROR, OnFault, contained
from preflight.engine.judge import Case, cases_of, run_rules
from preflight.engine.result import Report, Reported
from preflight.engine.workspace import Options, Workspace

T = TypeVar("T")


def check(
    *paths: str | os.PathLike[str],
    target: str | None = None,
    facts: Mapping[str, object] | None = None,
    select: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    this_process: bool = False,
) -> Report:
    """Check configs, launch scripts, .env files or folders, as `preflight check` does.

    Raises PreflightError where the command would exit with 2, so a result always means that something was checked.

    With `this_process`, a trainer checks itself, as `preflight run --no-dry-run` would have: its own command line,
    environment and packages, on this host. One path may then name a config that the command line does not.
    """
    forget_secrets()
    options = Options(target=target, facts=facts or {}, select=_names(select), ignore=_names(ignore))
    if this_process:
        from preflight.engine.own_process import check_own_process

        if len(paths) > 1:
            raise PreflightError("with this_process, give at most one path: the config")
        return check_own_process(options, os.fspath(paths[0]) if paths else None)
    return check_paths([os.fspath(path) for path in paths] or ["."], options)


def _names(given: str | Sequence[str]) -> Sequence[str]:
    """A string is read as the flag would be."""
    return given.replace(",", " ").split() if isinstance(given, str) else given


def check_paths(paths: Sequence[str], options: Options) -> Report:
    return check_in(Workspace(options), paths)


def check_in(workspace: Workspace, paths: Sequence[str]) -> Report:
    report, options = Report(), workspace.options
    for part in _digests(paths, workspace, report.notices, report.findings.append, _judged):
        report.add(part)
    report.notices[:] = map(hidden, dict.fromkeys(report.notices))  # files share a machine and a .env
    faults = [finding.message for finding in report.findings if finding.rule == INTERNAL_ERROR]
    if not (report.rules_run or len(report.findings) > len(faults) or options.hook):
        wanted = ", ".join(dict.fromkeys(item.needs for item in report.not_checked))
        cause = f"the selected rules need {wanted}" if wanted else "no selected rule applies to these files"
        raise PreflightError("\n".join(faults) or f"nothing was checked: {cause}")
    return report


def entries(
    paths: Sequence[str], workspace: Workspace, notices: list[str], on_fault: OnFault | None = None
) -> Iterator[list[Entry]]:
    """The runs of one file at a time. A file on which we fail gets a notice, unless `on_fault` takes the warning."""
    return _digests(paths, workspace, notices, on_fault, list)


def _judged(files: list[list[Entry]]) -> list[Report]:
    reports = [Report() for _ in files]
    cases: list[list[Case]] = [[] for _ in files]
    for runs, report, its_cases in zip(files, reports, cases, strict=True):
        with contained(runs[0].name, report.findings.append):
            its_cases += cases_of(runs, report)
    run_rules(list(chain.from_iterable(cases)))
    for runs, report, its_cases in zip(files, reports, cases, strict=True):
        with contained(runs[0].name, report.findings.append):
            for case in its_cases:
                case.add_to(report)
        for entry in runs:
            entry.run.drop_estimates()
        report.rules_run = _one_copy(frozenset(report.rules_run))
    return reports


@lru_cache(maxsize=512)
def _one_copy(names: frozenset[str]) -> set[str]:
    """The same rules run on many files, and their names would be half of what is kept of each."""
    return set(names)


def _digests(
    paths: Sequence[str], workspace: Workspace, notices: list[str], on_fault: OnFault | None, digest: Digest[T]
) -> Iterator[T]:
    found = False
    faults: list[Reported] = []
    for made in collect(workspace, paths, notices, faults.append, digest):
        found = True
        yield made
    for fault in faults:
        on_fault(fault) if on_fault else notices.append(fault.message)
    if not (found or workspace.options.hook):
        if faults:
            raise PreflightError("\n".join(fault.message for fault in faults))
        raise PreflightError("\n".join([f"no training config, script or .env file in {', '.join(paths)}", *notices]))
