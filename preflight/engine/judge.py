"""Runs rules. Nothing is touched from here on: a rule is a pure function of facts."""

from collections.abc import Callable, Sequence
from typing import Any

from preflight.core.checkpoint import Checkpoint
from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.fact import Fact, UnknownFactError, watch_assumptions
from preflight.core.finding import SEVERITIES, Finding, milder
from preflight.core.keys import NotApplicableError
from preflight.core.machine import Machine
from preflight.core.overlap import Member, Overlap
from preflight.core.rule import Rule
from preflight.core.run import Run
from preflight.core.script import Script
from preflight.core.secrets import hidden
from preflight.core.span import Span
from preflight.core.trial import Trial
from preflight.core.units import show, show_count, show_size
from preflight.engine.entry import Entry
from preflight.engine.ignores import is_ignored
from preflight.engine.overlaps import crowds
from preflight.engine.result import READABLE_CONFIG, NotChecked, Patch, Place, Report, Reported
from preflight.machine.visible import VISIBLE_DEVICES

CRASHED = "the rule itself failed"

_ABOUT_TEXT = (Document, Script)  # rather than about one run
_ABOUT_LAUNCH = ("launch", "slurm")
_SHOWN_AS: dict[str, Callable[[Any], str]] = {
    "model.params": show_count,
    "machine.working_set": show_size,
    "machine.gpus": lambda gpus: ", ".join(gpu.name for gpu in gpus),
}


def judge(entries: Sequence[Entry], report: Report, *, is_job: bool = False) -> None:
    """Add what is knowable about the runs of one file without running anything.

    A job should have had a config, as a .env alone need not.
    """
    report.entries.append(entries[0].name)
    judged: list[Document] = []  # a script is judged once, however many runs it has
    for entry in entries:
        documents = [document for document in entry.documents if not any(document is each for each in judged)]
        judged += documents
        report.runs += entry.has_config
        report.unparsed += sum(len(document.problems) for document in documents)
        subjects: dict[type, Sequence[object]] = {Document: documents, Environment: [entry.run.env]}
        if entry.job.checkpoints:  # checked by itself, it has no environment
            subjects.clear()
        subjects[Checkpoint] = entry.run.checkpoints
        subjects[Script] = [entry.job.script] if entry.job.script else []
        if entry.has_config:
            subjects[Run] = [entry.run]
        elif is_job or any(document.broken for document in entry.documents):
            about_runs = entry.settings.enabled([rule for rule in entry.rules.values() if rule.parameters[0] is Run])
            report.not_checked += [NotChecked(rule.name, entry.name, READABLE_CONFIG) for rule in about_runs]
        report.notices += [notice for notice in entry.notices() if notice not in report.notices]
        _apply_rules(entry, subjects, report)
    for crowd in crowds(entries):
        members = tuple(Member(entry.run, entry.machine, entry.commands[-1]) for entry in crowd)
        _apply_rules(crowd[-1], {Overlap: [Overlap(members)]}, report)


def judge_trial(entry: Entry, trial: Trial, report: Report) -> None:
    _apply_rules(entry, {Trial: [trial]}, report)


def _apply_rules(entry: Entry, subjects: dict[type, Sequence[object]], report: Report) -> None:
    context = {Run: entry.run, Machine: entry.machine}
    calls: dict[tuple[type, ...], list[tuple[object, ...]]] = {}  # a few lists of parameters serve all the rules
    shown: list[Reported] = []
    with watch_assumptions() as assumed:
        for rule in entry.rules_about(kind for kind, some in subjects.items() if some):
            if (each_call := calls.get(rule.parameters)) is None:
                kind, *others = rule.parameters
                each_call = calls[rule.parameters] = [(each, *map(context.get, others)) for each in subjects[kind]]
            for arguments in each_call:
                _apply(rule, arguments, assumed, entry, report, shown)
    report.findings += sorted(
        shown, key=lambda item: (-SEVERITIES.index(item.severity), item.file or "", item.line or 0)
    )


def _is_hidden(rule: Rule, finding: Reported, entry: Entry) -> bool:
    spans = (place.span for place in (finding, *finding.related) if place.span)
    return any(
        is_ignored(rule, span) or (span.source.is_file and rule.name in entry.ignored_in(span.source.name))
        for span in spans
    )


def _apply(
    rule: Rule,
    arguments: Sequence[object],
    assumed: list[Fact[Any]],
    entry: Entry,
    report: Report,
    shown: list[Reported],
) -> None:
    """The findings go into `shown`, and the rest of the outcome into the report."""
    assumed.clear()
    found: list[Reported] = []
    try:
        for finding in rule.function(*arguments):  # each rests on what had been read by the time it was yielded
            found.append(_describe(rule, finding, list(assumed), entry))
    except NotApplicableError:
        if not found:
            return
    except UnknownFactError as unknown:
        if not found:
            report.not_checked.append(NotChecked(rule.name, entry.name, unknown.needs))
            return
    except Exception as error:  # one rule's bug must not lose the others' findings
        shown.append(_crash(rule, entry, error))
        return
    report.rules_run.add(rule.name)
    for each in found:
        if _is_hidden(rule, each, entry):
            report.ignored += 1
        else:
            shown.append(each)


def _describe(rule: Rule, finding: Finding, assumed: list[Fact[Any]], entry: Entry) -> Reported:
    assumptions = [_assumption(fact) for fact in assumed if fact.name]
    doubt = "" if rule.parameters[0] in _ABOUT_TEXT else entry.job.doubt or _unread_config(rule, finding, entry)
    severity = entry.settings.severity.get(rule.name) or (
        milder(rule.severity, "warning") if assumed or doubt else rule.severity
    )
    places = _places(finding)
    inherited = not places and any(
        isinstance(item, Fact) and item.origin == "measured" and item.name.startswith("env.") for item in finding.at
    )
    if rule.parameters[0] not in _ABOUT_TEXT and not inherited:
        places += _commands(entry, places)
    first, *related = places or [Place(None)]
    return Reported(
        first.span,
        rule=rule.name,
        severity=milder(severity, finding.severity or severity),
        message=hidden(finding.message) + (" (set in the shell's environment)" if inherited else ""),
        why=rule.summary,
        help=hidden(finding.help),
        entry=entry.name,
        run=entry.number,
        related=tuple(related),
        assumptions=tuple(map(hidden, dict.fromkeys([*assumptions, doubt] if doubt else assumptions))),
        patch=_patch(finding, entry, places),
        strict=bool(entry.settings.strict),
    )


def _unread_config(rule: Rule, finding: Finding, entry: Entry) -> str:
    """A config that was not read may change anything but what the launchers and the environment do."""
    spans = [item.span if isinstance(item, Fact) else item for item in finding.at]
    if (refusals := entry.run.refusals) is not None and any(each.span in spans for each in refusals.get(())):
        return ""  # those have been weighed against what was not read
    of_launch = [fact.span for name, fact in entry.job.facts.items() if name not in ("job.program", "job.launcher")]
    of_launch += [entry.job.env.get(VISIBLE_DEVICES).span, entry.machine.gpus.span]
    is_of_launch = any(spans) and all(span in of_launch for span in spans if span)
    return "" if is_of_launch and rule.family in _ABOUT_LAUNCH else entry.job.unread_config


def _patch(finding: Finding, entry: Entry, places: Sequence[Place]) -> Patch | None:
    if finding.fix is None:
        return None
    from preflight.engine.fixing.patches import patch_for

    return patch_for(finding.fix, entry, [place.span for place in places if place.span])


def _places(finding: Finding) -> list[Place]:
    places: dict[Span, Place] = {}
    for item in finding.at:
        span, label = (item.span, _label(item)) if isinstance(item, Fact) else (item, "")
        if span is not None:
            places.setdefault(span, Place(span, label))
        if span is not None and span.via is not None:
            places.setdefault(span.via, Place(span.via, "used here"))
    return list(places.values())


def _commands(entry: Entry, places: Sequence[Place]) -> list[Place]:
    """The commands that lead to the run, so that every file on the way is shown, save those shown already."""
    unshown = (
        command
        for command in dict.fromkeys(reversed(entry.commands))
        if command.source.is_file and not any(place.span and command.holds(place.span) for place in places)
    )
    return [Place(command, "starts the run") for command in unshown]


def _label(fact: Fact[Any]) -> str:
    """A fact without a key of its own has borrowed the place of one that it follows from."""
    return fact.about if fact.key or not fact.about else f"gives {fact.about}"


def _assumption(fact: Fact[Any]) -> str:
    value = fact._value  # not .value, which would count as the rule reading it
    shown = _SHOWN_AS.get(fact.name, show)(value)
    if value == "" and fact.name.startswith("packages."):
        return f"{fact.name.removeprefix('packages.')} is not installed ({fact.reason})"
    return f"{fact.name} = {shown} ({fact.reason})"


def _crash(rule: Rule, entry: Entry, error: Exception) -> Reported:
    return Reported(
        None,
        rule=rule.name,
        severity="warning",
        message=f"{CRASHED}: {type(error).__name__}: {hidden(str(error))}",
        why="This is a bug in the rule, not in the run. What the rule looks for was not checked.",
        help=f"report it to the rule's authors; --ignore {rule.name} switches it off meanwhile",
        strict=bool(entry.settings.strict),
        entry=entry.name,
        run=entry.number,
    )
