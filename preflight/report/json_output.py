"""The JSON that scripts rely on. Fields may be added; none is renamed or removed."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from preflight.core.budget import Budget, Demand, Disk, Range
from preflight.core.fact import Fact
from preflight.core.rule import Rule
from preflight.core.secrets import hidden
from preflight.core.trial import Trial
from preflight.engine.entry import Entry
from preflight.engine.overlaps import overlapping
from preflight.engine.result import Place, Report
from preflight.report.estimate import evidence_of
from preflight.report.facts import facts_of
from preflight.report.safe_text import inert_json

Json = dict[str, Any]

VERSION = 1
_OUR_OWN_WORDS = ("rule", "severity", "origin", "dialect", "verdict", "page")  # which a weak password may be among


def dumps(fields: Json) -> str:
    return inert_json(json.dumps({"version": VERSION, **_without_secrets(fields)}, indent=2))


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if key in _OUR_OWN_WORDS else _without_secrets(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_secrets(item) for item in value]
    return hidden(value) if isinstance(value, str) else value


def _place(place: Place) -> Json:
    return {"file": place.file, "line": place.line, "column": place.column}


def _fact(fact: Fact[Any]) -> Json:
    return {"value": fact.value, "origin": fact.origin, **_place(Place(fact.span))}


def report_fields(report: Report) -> Json:
    findings = [
        {
            "rule": finding.rule,
            "severity": finding.severity,
            "message": finding.message,
            "help": finding.help,
            "entry": finding.entry,
            "run": finding.run,
            **_place(finding),
            "related": [{**_place(place), "label": place.label} for place in finding.related],
            "assumptions": finding.assumptions,
            "fix": finding.fix,
        }
        for finding in report.findings
    ]
    not_checked = [asdict(item) for item in dict.fromkeys(report.not_checked)]
    return {"findings": findings, "not_checked": not_checked, "notices": report.notices}


def fix_fields(report: Report, diff: str) -> Json:
    fixed = [{"rule": each.rule, "message": each.message, "entry": each.entry, **_place(each)} for each in report.fixed]
    return {"fixed": fixed, "diff": diff}


def trial_fields(trial: Trial | None) -> Json:
    # A trial that never started has the same fields, so that a script need not test for it.
    return {"trial": asdict(trial or Trial("refused", "the check found errors"))}


def show_fields(entries: Sequence[Entry]) -> Json:
    def facts(entry: Entry) -> Json:
        return {fact.name: _fact(fact) for fact in facts_of(entry)}

    def run(entry: Entry) -> Json:
        siblings = [other for other in entries if other.name == entry.name]
        return {
            "entry": entry.name,
            "run": entry.number,
            "dialect": entry.run.dialect,
            "files": [os.path.relpath(document.source.name) for document in entry.documents],
            "overlaps": [other.number for other in overlapping(entry, siblings)],
            "facts": facts(entry),
        }

    return {"runs": [run(entry) for entry in entries]}


def estimate_fields(entries: Iterable[Entry]) -> Json:
    return {"runs": [_estimate(entry) for entry in entries]}


def _estimate(entry: Entry) -> Json:
    estimate = entry.run.estimate.get(None)
    inputs, assumptions = evidence_of(entry.run)
    return {
        "entry": entry.name,
        "run": entry.number,
        "target": entry.machine.label,
        "verdict": estimate.verdict if estimate else "unknown",
        **{
            f"{size}_bytes": getattr(estimate, size, None)
            for size in ("allocated", "reserved", "device", "low", "high")
        },
        "capacity_bytes": estimate.capacity.free if estimate and estimate.capacity else None,
        "parts": estimate.parts if estimate else {},
        "remedies": [asdict(remedy) for remedy in estimate.remedies] if estimate else [],
        "needs": (estimate.needs if estimate else entry.run.estimate.needs) or None,
        "left_out": (estimate.left_out if estimate else "") or None,
        "gpus_that_fit": estimate.gpus_that_fit if estimate else [],
        **{name: _demand(getattr(entry.run.budget, name)) for name in ("host", "shm", "disk")},
        "time": _time(entry.run.budget),
        "inputs": {fact.name: _fact(fact) for fact in inputs},
        "assumptions": assumptions,
    }


def _range(amount: Range | None, digits: int | None = None) -> Json | None:
    return {bound: round(value, digits) for bound, value in asdict(amount).items()} if amount else None


def _demand(fact: Fact[Demand]) -> Json:
    demand = fact.get(None)
    fields = {
        "verdict": demand.verdict if demand else "unknown",
        "bytes": _range(demand.size if demand else None),
        "capacity_bytes": demand.room.get(None) if demand else None,
        "parts": {name: _range(size) for name, size in demand.parts.items()} if demand else {},
        "needs": (None if demand.room.known else demand.room.needs or demand.room.name) if demand else fact.needs,
    }
    if isinstance(demand, Disk):
        fields |= {"checkpoint_bytes": _range(demand.checkpoint), "copies": _range(demand.copies)}
    return fields


def _time(budget: Budget) -> Json:
    length, step = budget.length.get(None), budget.step.get(None)
    return {
        "steps": length.steps if length else None,
        "tokens": _range(length.tokens if length else None),
        "step_seconds": _range(step.seconds if step else None, 4),
        "utilisation": _range(step.utilisation if step else None, 4),
        "communication_share": _range(step.communication if step else None, 4),
        "one_node_speedup": step.one_node_speedup if step else None,
        "wall_seconds": _range(budget.wall_seconds.get(None)),
        "seconds_between_saves": _range(budget.seconds_between_saves.get(None)),
        "needs": budget.step.needs or budget.wall_seconds.needs or None,
    }


def rule_fields(rule: Rule) -> Json:
    return {"name": rule.name, "family": rule.family, "severity": rule.severity, "summary": rule.summary}
