"""Tries fixes on copies in memory, checks again, and keeps those that hold."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from preflight.core.errors import PreflightError
from preflight.core.records import dataclass, field, replace
from preflight.engine.api import check_in
from preflight.engine.fixing.files import Change, edited, is_writable
from preflight.engine.fixing.splice import Splice
from preflight.engine.result import Patch, Report, Reported
from preflight.engine.workspace import Options, Workspace
from preflight.sources.load import drafted

MOST_ROUNDS = 20

Drafts = dict[str, bytes]  # by real path


@dataclass(frozen=True)
class Outcome:
    report: Report  # as it is once the changes are made
    changes: list[Change]


@dataclass(frozen=True)
class _State:
    drafts: Drafts
    report: Report
    errors: Counter[tuple[str, str, int]]  # of all rules, even those that flags leave out


@dataclass(eq=False)
class _Fixer:
    paths: Sequence[str]
    workspaces: Sequence[Workspace]  # the user's first
    will_write: bool
    originals: Drafts = field(default_factory=dict)
    dropped: dict[tuple[str, str, str], str] = field(default_factory=dict)  # findings, each with why

    def check(self, drafts: Drafts) -> _State:
        with drafted(drafts):
            reports = [check_in(workspace.with_files_unread(), self.paths) for workspace in self.workspaces]
        errors = Counter(_kind(each) for report in reports for each in report.findings if each.severity == "error")
        return _State(drafts, reports[0], errors)

    def batch(self, state: _State, *, unsafe: bool) -> dict[Patch, list[Reported]]:
        """Patches that stay clear of one another, each with the findings that ask for it."""
        batch: dict[Patch, list[Reported]] = {}
        taken: dict[str, list[Splice]] = {}
        for finding in state.report.findings:
            if (patch := finding.patch) is None or not (patch.safe or unsafe) or _identity(finding) in self.dropped:
                continue
            patch = replace(patch, splices=tuple((os.path.realpath(name), each) for name, each in patch.splices))
            if self.will_write and not all(is_writable(path) for path, _ in patch.splices):
                self.dropped[_identity(finding)] = "the file or its folder is read-only"
            elif patch in batch:
                batch[patch].append(finding)
            elif not any(each.touches(other) for path, each in patch.splices for other in taken.get(path, ())):
                batch[patch] = [finding]
                for path, each in patch.splices:
                    taken.setdefault(path, []).append(each)
        return batch

    def best(self, state: _State, batch: dict[Patch, list[Reported]]) -> tuple[_State, list[Reported]]:
        """The batch is tried whole, and in halves where that fails."""
        kept: dict[Patch, list[Reported]] = {}
        reached, waiting = state, [list(batch)]
        while waiting:
            part = waiting.pop()
            trying = kept | {patch: batch[patch] for patch in part}
            if isinstance(result := self._attempt(state, trying), _State):
                kept, reached = trying, result
            elif len(part) > 1:
                waiting += [part[len(part) // 2 :], part[: len(part) // 2]]
            else:
                self.dropped |= dict.fromkeys(map(_identity, batch[part[0]]), result)
        return reached, [findings[0] for findings in kept.values()]

    def _attempt(self, state: _State, batch: dict[Patch, list[Reported]]) -> _State | str:
        """The state with these patches, or why they do not hold."""
        drafts = dict(state.drafts)
        splices = [pair for patch in batch for pair in patch.splices]
        try:
            for path in dict(splices):
                if path not in self.originals:
                    self.originals[path] = Path(path).read_bytes()
                own = [splice for name, splice in splices if name == path]
                drafts[path] = edited(drafts.get(path, self.originals[path]), own)
            after = self.check(drafts)
        except (PreflightError, OSError, UnicodeError):
            return "the file could then not be checked"
        return _fault(state, after, [finding for findings in batch.values() for finding in findings]) or after


def fix_paths(paths: Sequence[str], options: Options, *, unsafe: bool, will_write: bool = False) -> Outcome:
    """Writes nothing. If the caller will, read-only files are left out."""
    unfiltered = [replace(options, select=(), ignore=())] if options.select or options.ignore else []
    fixer = _Fixer(paths, [Workspace(each) for each in (options, *unfiltered)], will_write)
    state = first = fixer.check({})
    fixed: list[Reported] = []
    seen = [state.drafts]
    while batch := fixer.batch(state, unsafe=unsafe):
        state, made = fixer.best(state, batch)
        fixed += made
        if made and (state.drafts in seen or len(seen) > MOST_ROUNDS + len(first.report.findings)):
            first.report.notices.append("nothing was fixed: the fixes do not settle")
            return Outcome(first.report, [])
        seen += [state.drafts] if made else []
    report = state.report
    report.fixed = fixed
    for index, finding in enumerate(report.findings):
        if why := fixer.dropped.get(_identity(finding)):
            report.findings[index] = replace(finding, patch=None)
            report.notices.append(f"{finding.rule} in {finding.file or finding.entry} was not fixed: {why}")
    report.notices[:] = dict.fromkeys(report.notices)
    return Outcome(report, [Change(path, fixer.originals[path], data) for path, data in sorted(state.drafts.items())])


def _fault(before: _State, after: _State, findings: Sequence[Reported]) -> str:
    old, new = before.report, after.report
    if added := after.errors - before.errors:
        return f"the edit would bring the error {next(iter(added))[0]}"
    unchecked = {(each.rule, each.entry) for each in set(new.not_checked) - set(old.not_checked)}
    if new.runs < old.runs or new.unparsed > old.unparsed or any(_kind(each)[:2] in unchecked for each in findings):
        return "the run could then not be checked"
    gone = Counter(map(_kind, old.findings)) - Counter(map(_kind, new.findings))
    return "the edit would not remove the finding" if Counter(map(_kind, findings)) - gone else ""


def _kind(finding: Reported) -> tuple[str, str, int]:
    """What stays the same when lines move and values change."""
    return finding.rule, finding.entry, finding.run


def _identity(finding: Reported) -> tuple[str, str, str]:
    return finding.rule, finding.entry, finding.message
