"""A line a finding, in the form that editors jump from."""

from preflight.engine.result import Place, Report, Reported
from preflight.report.safe_text import one_line
from preflight.report.style import style
from preflight.report.text import COLOURS, distinct


def concise_lines(report: Report) -> list[str]:
    return [_line(finding) for finding in distinct(report)]


def position(place: Place) -> str:
    return f"{place.file}:{place.line}:{place.column}"


def _line(finding: Reported) -> str:
    where = position(finding) if finding.file else f"{finding.entry}:1:1"
    head = style(f"{finding.severity}[{finding.rule}]", fg=COLOURS[finding.severity], bold=True)
    return f"{one_line(where)}: {head}: {one_line(finding.message)}"
