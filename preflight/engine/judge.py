"""Runs rules. Nothing is touched from here on: a rule is a pure function of facts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from preflight.core.checkpoint import Checkpoint
from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.fact import Fact, UnknownFactError, sharing_among_rules, watch_assumptions
from preflight.core.finding import SEVERITIES
from preflight.core.keys import NotApplicableError
from preflight.core.machine import Machine
from preflight.core.overlap import Member, Overlap
from preflight.core.rule import Rule
from preflight.core.run import Run
from preflight.core.script import Script
from preflight.core.trial import Trial
from preflight.engine.describing import describe, describe_crash
from preflight.engine.entry import Entry
from preflight.engine.ignores import is_ignored
from preflight.engine.overlaps import crowds
from preflight.engine.result import READABLE_CONFIG, NotChecked, Report, Reported

_MOST_AT_ONCE = 16  # cases; what their rules share is held until all are done


class Case:
    """Some subjects of one entry, and what the rules make of them."""

    def __init__(self, entry: Entry, subjects: dict[type, Sequence[object]]) -> None:
        self.entry, self.subjects = entry, subjects
        self.rules = entry.rules_about(kind for kind, some in subjects.items() if some)
        self.found: list[tuple[Rule, Reported]] = []
        self.not_checked: list[NotChecked] = []
        self.rules_run: set[str] = set()

    def arguments(self, parameters: tuple[type, ...]) -> list[tuple[object, ...]]:
        context = {Run: self.entry.run, Machine: self.entry.machine}
        return [(each, *map(context.get, parameters[1:])) for each in self.subjects[parameters[0]]]

    def add_to(self, report: Report) -> None:
        shown = [finding for rule, finding in self.found if not _is_hidden(rule, finding, self.entry)]
        report.findings += sorted(
            shown, key=lambda item: (-SEVERITIES.index(item.severity), item.file or "", item.line or 0)
        )
        report.ignored += len(self.found) - len(shown)
        report.not_checked += self.not_checked
        report.rules_run |= self.rules_run


def judge(entries: Sequence[Entry], report: Report, *, is_job: bool = False) -> None:
    """Add what is knowable about the runs of one file without running anything."""
    _settle(cases_of(entries, report, is_job=is_job), report)


def judge_trial(entry: Entry, trial: Trial, report: Report) -> None:
    _settle([Case(entry, {Trial: [trial]})], report)


def _settle(cases: Sequence[Case], report: Report) -> None:
    run_rules(cases)
    for case in cases:
        case.add_to(report)


def cases_of(entries: Sequence[Entry], report: Report, *, is_job: bool = False) -> list[Case]:
    """Those of one file, which is counted in the report. A job should have had a config, as a .env alone need not."""
    report.entries.append(entries[0].name)
    cases = []
    judged: list[Document] = []  # a script is judged once, however many runs it has
    for entry in entries:
        documents = [document for document in entry.documents if not any(document is each for each in judged)]
        judged += documents
        report.runs += entry.has_config
        report.unparsed += sum(len(document.problems) for document in documents)
        report.notices += [notice for notice in entry.notices() if notice not in report.notices]
        cases.append(case := Case(entry, _subjects(entry, documents)))
        if not entry.has_config and (is_job or any(document.broken for document in entry.documents)):
            about_runs = entry.settings.enabled([rule for rule in entry.rules.values() if rule.parameters[0] is Run])
            case.not_checked += [NotChecked(rule.name, entry.name, READABLE_CONFIG) for rule in about_runs]
    for crowd in crowds(entries):
        members = tuple(Member(entry.run, entry.machine, entry.commands[-1]) for entry in crowd)
        cases.append(Case(crowd[-1], {Overlap: [Overlap(members)]}))
    return cases


def _subjects(entry: Entry, documents: Sequence[Document]) -> dict[type, Sequence[object]]:
    is_checkpoint = bool(entry.job.checkpoints)  # checked by itself, it has no environment
    return {
        Document: [] if is_checkpoint else documents,
        Environment: [] if is_checkpoint else [entry.run.env],
        Checkpoint: entry.run.checkpoints,
        Script: [entry.job.script] if entry.job.script else [],
        Run: [entry.run] if entry.has_config else [],
    }


def run_rules(cases: Sequence[Case]) -> None:
    """Each rule takes several cases in a row, which keeps its code in the processor's cache."""
    alike: dict[tuple[int, ...], list[Case]] = defaultdict(list)
    for case in cases:
        alike[tuple(map(id, case.rules))].append(case)
    for group in alike.values():
        for start in range(0, len(group), _MOST_AT_ONCE):
            _run_on_alike(group[start : start + _MOST_AT_ONCE])


def _run_on_alike(cases: Sequence[Case]) -> None:
    calls: dict[tuple[type, ...], list[tuple[Case, tuple[object, ...]]]] = {}  # a few lists serve all the rules
    with watch_assumptions() as assumed, sharing_among_rules():
        for rule in cases[0].rules:
            if rule.parameters not in calls:
                calls[rule.parameters] = [(case, each) for case in cases for each in case.arguments(rule.parameters)]
            _run_rule(rule, calls[rule.parameters], assumed)


def _run_rule(rule: Rule, calls: Sequence[tuple[Case, tuple[object, ...]]], assumed: list[Fact[Any]]) -> None:
    for case, arguments in calls:
        assumed.clear()
        found: list[tuple[Rule, Reported]] = []
        try:
            for finding in rule.function(*arguments):  # each rests on what had been read by the time it was yielded
                found.append((rule, describe(rule, finding, list(assumed), case.entry)))
        except NotApplicableError:
            if not found:
                continue
        except UnknownFactError as unknown:
            if not found:
                case.not_checked.append(NotChecked(rule.name, case.entry.name, unknown.needs))
                continue
        except Exception as error:  # one rule's bug must not lose the others' findings
            case.found.append((rule, describe_crash(rule, case.entry, error)))
            continue
        case.rules_run.add(rule.name)
        case.found += found


def _is_hidden(rule: Rule, finding: Reported, entry: Entry) -> bool:
    spans = (place.span for place in (finding, *finding.related) if place.span)
    return any(
        is_ignored(rule, span) or (span.source.is_file and rule.name in entry.ignored_in(span.source.name))
        for span in spans
    )
