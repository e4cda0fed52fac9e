"""SARIF 2.1.0, for code scanning and editors."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from urllib.parse import quote

from preflight import __version__
from preflight.core.rule import Rule
from preflight.core.span import Span
from preflight.core.units import plural
from preflight.engine.result import Patch, Place, Report, Reported
from preflight.report.github import repository_path
from preflight.report.json_output import Json
from preflight.report.safe_text import inert_json, one_line, without_secrets
from preflight.report.text import distinct, remarks

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def sarif_text(report: Report, rules: Mapping[str, Rule]) -> str:
    """Describes the rules that found something. One that `rules` lacks, from another folder's plugin, gets no page."""
    findings = distinct(report)
    examples = {finding.rule: finding for finding in findings}
    described = [_rule(rules[name]) if name in rules else _plugin_rule(each) for name, each in examples.items()]
    notices = [*report.notices, *_not_checked(report)]
    run = {
        "tool": {"driver": {"name": "preflight", "version": __version__, "rules": described}},
        "invocations": [
            {
                "executionSuccessful": True,
                "toolExecutionNotifications": [{"level": "note", "message": _message(text)} for text in notices],
            }
        ],
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, list(examples).index(finding.rule)) for finding in findings],
    }
    return inert_json(json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2))


def _not_checked(report: Report) -> list[str]:
    """By rule, since a line for each file would make thousands in a large folder."""
    counts = Counter((item.rule, item.needs) for item in dict.fromkeys(report.not_checked))
    return [f"not checked: {rule} on {plural(count, 'file')}: needs {needs}" for (rule, needs), count in counts.items()]


def _rule(rule: Rule) -> Json:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": " ".join(" ".join(rule.page.split("\n\n")[:2]).partition("Example")[0].split())},
        "help": {"text": rule.page, "markdown": rule.page},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": [rule.family]},
    }


def _plugin_rule(finding: Reported) -> Json:
    return {"id": finding.rule, "shortDescription": {"text": finding.why}}


def _result(finding: Reported, rule_index: int) -> Json:
    notes = (f"{label}: {text}" for label, text in remarks(finding) if label != "why")  # that is in the rule
    related = (place for place in finding.related if place.file)
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(finding.message, *notes),
        "locations": [_location(finding, finding.entry)],
        "relatedLocations": [
            {"id": number, **_location(place, finding.entry)} for number, place in enumerate(related, 1)
        ],
        "fixes": _fixes(finding.patch, finding.help) if finding.patch else [],
        "properties": {"entry": one_line(finding.entry), "run": finding.run},
    }


def _message(*lines: str) -> Json:
    """SARIF reads `{0}` as a placeholder and `[text](target)` as a link, even in plain text."""
    text = "\n".join(map(one_line, lines))
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _artifact(file: str) -> Json:
    return {"uri": quote(os.fsencode(repository_path(file)))}


def _location(place: Place, entry: str) -> Json:
    """Code scanning refuses a result without a place, so such a one stands at the top of the file that was checked."""
    region = _region(place.span) if place.span and place.file else {"startLine": 1}
    location = {"physicalLocation": {"artifactLocation": _artifact(place.file or entry), "region": region}}
    return location | ({"message": _message(place.label)} if place.label else {})


def _region(span: Span) -> Json:
    end_line, end_column = span.source.position(span.end)
    return {"startLine": span.line, "startColumn": span.column, "endLine": end_line, "endColumn": end_column}


def _fixes(patch: Patch, description: str) -> list[Json]:
    """New text cannot be starred out, so a fix that would carry a secret is left out."""
    if any(without_secrets(splice.text) != splice.text for _, splice in patch.splices):
        return []
    by_file: dict[str, list[Json]] = {}
    for file, splice in patch.splices:
        deleted = {"charOffset": splice.start, "charLength": splice.end - splice.start}
        by_file.setdefault(file, []).append({"deletedRegion": deleted, "insertedContent": {"text": splice.text}})
    changes = [{"artifactLocation": _artifact(file), "replacements": each} for file, each in by_file.items()]
    caution = [] if patch.safe else ["This fix is unsafe: it may change the run's numerics, or rests on a guess."]
    return [
        {"description": _message(description, *caution), "artifactChanges": changes, "properties": {"safe": patch.safe}}
    ]
