"""Findings and the summary, for people."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from preflight.core.finding import SEVERITIES
from preflight.core.sheet import SLOTS
from preflight.core.units import plural
from preflight.engine.result import READABLE_CONFIG, Report, Reported
from preflight.report.excerpt import excerpt
from preflight.report.safe_text import printable
from preflight.report.style import style
from preflight.sources.load import is_script_name

COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_WIDTH = 110
_FIX_FLAGS = {"safe": "--fix", "unsafe": "--fix --unsafe-fixes"}
_SHOWN_NOTICES = 5
_MOST_REPEATED = 3  # files, for each of which the same finding is shown in full


def distinct(report: Report) -> list[Reported]:
    """A fault in a .env that several configs share is shown once."""
    return list({(f.rule, f.message, str(f.span or f.entry)): f for f in report.findings}.values())


def remarks(finding: Reported) -> list[tuple[str, str]]:
    """What is said after the message, each with its label."""
    notes = [("why", finding.why), *(("assumed", text) for text in finding.assumptions), ("help", finding.help)]
    return [(label, text) for label, text in notes if text]


def with_repeats(findings: Sequence[Reported]) -> list[tuple[Reported, list[Reported]]]:
    """The findings to show in full, each with those that say the same of other files. An error is always shown."""
    alike: dict[object, list[Reported]] = defaultdict(list)
    for finding in findings:
        said = (finding.rule, finding.severity, finding.message, finding.help)
        alike[id(finding) if finding.severity == "error" else said].append(finding)
    many = [group for group in alike.values() if len({finding.entry for finding in group}) > _MOST_REPEATED]
    repeats = {id(first): rest for first, *rest in many}
    folded = {id(finding) for rest in repeats.values() for finding in rest}
    return [(finding, repeats.get(id(finding), [])) for finding in findings if id(finding) not in folded]


def _place(finding: Reported) -> str:
    return printable(f"{finding.span.source.name}:{finding.line}" if finding.span and finding.file else finding.entry)


def finding_text(
    finding: Reported, way_past: str = "", *, with_fix: bool = False, repeats: Sequence[Reported] = ()
) -> str:
    import textwrap

    colour = COLOURS[finding.severity]
    places = [finding, *finding.related]
    gutter = max(len(str(place.span.line)) if place.span else 1 for place in places)
    head = style(f"{finding.severity}[{finding.rule}]", fg=colour, bold=True)
    lines = [f"{head}: {style(printable(finding.message), bold=True)}"]
    lines += excerpt(places, colour, gutter) or [f"{' ' * gutter}{style('-->', fg='blue')} {printable(finding.entry)}"]
    notes = remarks(finding)
    notes += [("fix", f"with {_FIX_FLAGS[finding.fix]}")] if with_fix and finding.fix else []
    for label, text in [*notes, ("to go past it", way_past)]:
        if text:
            lead = f"{' ' * gutter} = {label}: "
            wrapped = textwrap.wrap(printable(text), _WIDTH - len(lead), break_long_words=False, break_on_hyphens=False)
            lines.append(style(lead, bold=True) + f"\n{' ' * len(lead)}".join(wrapped))
    if repeats:
        lead = f"{' ' * gutter} = the same at: "
        lines.append(style(lead, bold=True) + f"\n{' ' * len(lead)}".join(map(_place, repeats)))
    return "\n".join(lines) + "\n"


def notice_text(notice: str) -> str:
    return f"{style('notice:', bold=True)} {printable(notice)}"


def _further_notices(report: Report) -> list[str]:
    """Without those that an `unknown-model` note says already."""
    noted = {finding.entry for finding in report.findings if finding.rule == "unknown-model"}
    return [notice for notice in report.notices if notice.partition(": the model `")[0] not in noted]


def notices_text(report: Report, *, verbose: bool) -> list[str]:
    """A large folder has hundreds, which would bury the findings."""
    notices = _further_notices(report)
    if verbose or len(notices) <= 2 * _SHOWN_NOTICES:
        return [notice_text(notice) for notice in notices]
    rest = f"and {len(notices) - _SHOWN_NOTICES} more like these; --verbose lists them"
    return [notice_text(notice) for notice in (*notices[:_SHOWN_NOTICES], rest)]


def fixed_text(report: Report, verb: str) -> Iterator[str]:
    for finding in report.fixed:
        line = f"{finding.file or finding.entry}: {finding.message}"
        yield f"{style(f'{verb}[{finding.rule}]', fg='green', bold=True)}: {printable(line)}"


def fixable_text(report: Report) -> Iterator[str]:
    counts = Counter(finding.fix for finding in distinct(report))
    if ways := [f"{counts[kind]} with {flags}" for kind, flags in _FIX_FLAGS.items() if counts[kind]]:
        yield f"Fixable: {', '.join(ways)}."


def not_checked_text(report: Report) -> Iterator[str]:
    for item in dict.fromkeys(report.not_checked):
        flag = "--target" if item.needs.startswith("machine.") else f"--set {item.needs}=VALUE"
        hint = f" ({flag})" if item.needs in SLOTS else ""
        yield printable(f"not checked: {item.rule} on {item.entry}: needs {item.needs}{hint}")


def summary(report: Report) -> str:
    """One line. A rule counts as not checked when there is any file on which it could not be."""
    counts = Counter(finding.severity for finding in distinct(report))
    found = ", ".join(plural(counts[severity], severity) for severity in reversed(SEVERITIES) if counts[severity])
    # Beside runs that were checked, a file that could not be read is counted as one, and not against every rule.
    unread = {item.entry for item in report.not_checked if item.needs == READABLE_CONFIG} if report.runs else set()
    lacks = [item for item in report.not_checked if not (unread and item.needs == READABLE_CONFIG)]
    unchecked = {item.rule for item in lacks}
    subject = report.entries[0] if len(report.entries) == 1 else plural(len(report.entries), "file")
    line = f"{found or 'No findings'} in {printable(subject)}" + (
        f" ({report.ignored} ignored)" if report.ignored else ""
    )
    line += f". {plural(len(report.rules_run - unchecked), 'rule')} ran, {len(unchecked)} not checked"
    if unchecked:
        wants = [needs for needs, _ in Counter(item.needs for item in lacks).most_common()]
        named = [f"{needs} (--target)" if needs == "machine.gpus" else needs for needs in wants[:4]]
        line += f" for want of {', '.join(named)}" + (f" and {len(wants) - 4} more" if len(wants) > 4 else "")
    if not (report.runs or report.unparsed) and any(map(is_script_name, report.entries)):
        line += ". No training run was read"
    return line + "." + (f" {plural(len(unread), 'file')} had a config that could not be read." if unread else "")
