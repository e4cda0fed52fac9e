"""From what a rule yields to what is reported: its severity, its places and what it rests on."""

from collections.abc import Callable, Sequence
from typing import Any

from preflight.core.document import Document
from preflight.core.fact import Fact
from preflight.core.finding import Finding, milder
from preflight.core.rule import Rule
from preflight.core.script import Script
from preflight.core.secrets import hidden
from preflight.core.span import Span
from preflight.core.units import show, show_count, show_size
from preflight.engine.entry import Entry
from preflight.engine.result import Patch, Place, Reported
from preflight.machine.visible import VISIBLE_DEVICES

CRASHED = "the rule itself failed"

_ABOUT_TEXT = (Document, Script)  # rather than about one run
_ABOUT_LAUNCH = ("launch", "slurm")
_SHOWN_AS: dict[str, Callable[[Any], str]] = {
    "model.params": show_count,
    "machine.working_set": show_size,
    "machine.gpus": lambda gpus: ", ".join(gpu.name for gpu in gpus),
}


def describe(rule: Rule, finding: Finding, assumed: list[Fact[Any]], entry: Entry) -> Reported:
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


def describe_crash(rule: Rule, entry: Entry, error: Exception) -> Reported:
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
