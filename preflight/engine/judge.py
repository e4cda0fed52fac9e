"""Runs rules. Nothing is touched from here on: a rule is a pure function of facts."""

from collections.abc import Callable, Sequence
from typing import Any

from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.fact import Fact, UnknownFactError, watch_assumptions
from preflight.core.finding import SEVERITIES, Finding, milder
from preflight.core.machine import Machine
from preflight.core.rule import Rule
from preflight.core.run import Run
from preflight.core.span import Span
from preflight.core.trial import Trial
from preflight.core.units import show, show_count, show_size
from preflight.engine.entry import Entry
from preflight.engine.ignores import is_ignored
from preflight.engine.result import NotChecked, Place, Report, Reported

_SHOWN_AS: dict[str, Callable[[Any], str]] = {
    "model.params": show_count,
    "machine.working_set": show_size,
    "machine.gpus": lambda gpus: ", ".join(gpu.name for gpu in gpus),
}


def judge(entry: Entry, report: Report, *, is_job: bool = False) -> None:
    """Add what is knowable without running anything. A job should have had a config, as a .env alone need not."""
    report.entries.append(entry.name)
    subjects: dict[type, Sequence[object]] = {Document: entry.documents, Environment: [entry.run.env]}
    if entry.has_config:
        subjects[Run] = [entry.run]
        if framework := entry.run.unsupported_framework:
            report.notices.append(f"{entry.name} is for {framework}, whose defaults preflight does not know")
        elif not (params := entry.run.model.params).known and params.reason:
            report.notices.append(f"{entry.name}: {params.reason}; give its size with --set model.params=7e9")
    elif is_job or any(document.broken for document in entry.documents):
        about_runs = (rule for rule in entry.rules if rule.parameters[0] is Run)
        report.not_checked += [NotChecked(rule.name, entry.name, "a readable training config") for rule in about_runs]
    _apply_rules(entry, subjects, report)


def judge_trial(entry: Entry, trial: Trial, report: Report) -> None:
    _apply_rules(entry, {Trial: [trial]}, report)


def _apply_rules(entry: Entry, subjects: dict[type, Sequence[object]], report: Report) -> None:
    context = {Run: entry.run, Machine: entry.machine}
    found: list[Reported] = []
    for rule in entry.rules:
        for subject in subjects.get(rule.parameters[0], ()):
            try:
                for finding in _findings(rule, [subject, *(context[kind] for kind in rule.parameters[1:])], entry):
                    if any(place.span and is_ignored(rule, place.span) for place in (finding, *finding.related)):
                        report.ignored += 1
                    else:
                        found.append(finding)
                report.rules_run.add(rule.name)
            except UnknownFactError as unknown:
                report.not_checked.append(NotChecked(rule.name, entry.name, unknown.needs))
            except Exception as error:  # one rule's bug must not lose the others' findings
                found.append(_crash(rule, entry, error))
    report.findings += sorted(
        found, key=lambda item: (-SEVERITIES.index(item.severity), item.file or "", item.line or 0)
    )


def _findings(rule: Rule, arguments: list[object], entry: Entry) -> list[Reported]:
    results = []
    with watch_assumptions() as assumed:
        try:
            for finding in rule.function(*arguments):  # each rests on what had been read by the time it was yielded
                results.append(_describe(rule, finding, list(assumed), entry))
        except UnknownFactError:
            if not results:
                raise
    return results


def _describe(rule: Rule, finding: Finding, assumed: list[Fact[Any]], entry: Entry) -> Reported:
    severity = entry.settings.severity.get(rule.name) or (
        milder(rule.severity, "warning") if assumed else rule.severity
    )
    places: dict[Span, Place] = {}
    for item in finding.at:
        span, label = (item.span, _label(item)) if isinstance(item, Fact) else (item, "")
        if span is not None:
            places.setdefault(span, Place(span, label))
    inherited = not places and any(
        isinstance(item, Fact) and item.origin == "measured" and item.name.startswith("env.") for item in finding.at
    )
    first, *related = places.values() or [Place(None)]
    return Reported(
        first.span,
        rule=rule.name,
        severity=milder(severity, finding.severity or severity),
        message=finding.message + (" (set in the shell's environment)" if inherited else ""),
        why=rule.summary,
        help=finding.help,
        entry=entry.name,
        related=tuple(related),
        assumptions=tuple(dict.fromkeys(_assumption(fact) for fact in assumed if fact.name)),
    )


def _label(fact: Fact[Any]) -> str:
    """A fact without a key of its own has borrowed the place of one that it follows from."""
    return fact.about if fact.key or not fact.about else f"gives {fact.about}"


def _assumption(fact: Fact[Any]) -> str:
    value = fact._value  # not .value, which would count as the rule reading it
    shown = _SHOWN_AS.get(fact.name, show)(value)
    return f"{fact.name} = {shown} ({fact.reason})"


def _crash(rule: Rule, entry: Entry, error: Exception) -> Reported:
    return Reported(
        None,
        rule=rule.name,
        severity="warning",
        message=f"the rule itself failed: {type(error).__name__}: {error}",
        why="This is a bug in the rule, not in the run. What the rule looks for was not checked.",
        help=f"report it to the rule's authors; --ignore {rule.name} switches it off meanwhile",
        entry=entry.name,
    )
