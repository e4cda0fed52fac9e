"""Annotations for GitHub Actions, as workflow commands."""

import os
from pathlib import Path

from preflight.core.finding import SEVERITIES
from preflight.engine.result import Report, Reported
from preflight.report.concise import position
from preflight.report.safe_text import one_line
from preflight.report.text import distinct, remarks

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_IN_PROPERTY = _IN_MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}


def annotations(report: Report) -> list[str]:
    """The worst come first, since GitHub shows only the first few."""
    findings = sorted(distinct(report), key=lambda finding: -SEVERITIES.index(finding.severity))
    return [_annotation(finding) for finding in findings]


def repository_path(file: str) -> str:
    """GitHub looks for a file from the top of the checkout, whichever folder the step ran in."""
    top, path = os.environ.get("GITHUB_WORKSPACE"), Path(os.path.abspath(file))
    start = os.path.realpath(top) if top and path.is_relative_to(os.path.realpath(top)) else os.curdir
    return Path(os.path.relpath(path, start)).as_posix()


def _annotation(finding: Reported) -> str:
    properties = {"title": f"preflight ({finding.rule})", "file": repository_path(finding.file or finding.entry)}
    properties |= {name: str(number) for name, number in _range(finding).items()}
    # The log shows the message alone, so it names the place again.
    lines = [f"{position(finding) if finding.file else finding.entry}: {finding.message}"]
    lines += [f"{position(place)}: {place.label or 'see also'}" for place in finding.related if place.file]
    lines += [f"{label}: {text}" for label, text in remarks(finding)]
    listed = ",".join(f"{name}={one_line(value).translate(_IN_PROPERTY)}" for name, value in properties.items())
    message = "\n".join(map(one_line, lines)).translate(_IN_MESSAGE)
    return f"::{_COMMANDS[finding.severity]} {listed}::{message}"


def _range(finding: Reported) -> dict[str, int]:
    if not (finding.file and (span := finding.span)):
        return {}
    last_line, last_column = span.source.position(max(span.start, span.end - 1))
    columns = {"col": span.column, "endColumn": last_column} if last_line == span.line else {}  # refused otherwise
    return {"line": span.line, "endLine": last_line, **columns}
