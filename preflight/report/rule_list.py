"""`preflight rules`: the rules by family."""

import textwrap
from collections.abc import Iterable

from preflight.core.rule import Rule
from preflight.core.units import plural
from preflight.report.safe_text import printable
from preflight.report.style import style
from preflight.report.text import COLOURS

_NARROWEST_SUMMARY = 30


def by_family(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    families: dict[str, list[Rule]] = {}
    for rule in sorted(rules, key=lambda rule: (rule.family, rule.name)):
        families.setdefault(rule.family, []).append(rule)
    return families


def rules_text(rules: Iterable[Rule], width: int) -> str:
    return "\n\n".join(_family_text(name, members, width) for name, members in by_family(rules).items())


def _family_text(family: str, rules: list[Rule], width: int) -> str:
    longest = max(len(rule.name) for rule in rules)
    indent = len(f"  {'':{longest}}  warning  ")
    lines = [f"{style(family, bold=True)} ({plural(len(rules), 'rule')})"]
    for rule in rules:
        summary = textwrap.wrap(
            printable(rule.summary), max(_NARROWEST_SUMMARY, width - indent), break_on_hyphens=False
        )
        severity = style(f"{rule.severity:7}", fg=COLOURS[rule.severity])
        lines.append(f"  {rule.name:{longest}}  {severity}  " + f"\n{'':{indent}}".join(summary))
    return "\n".join(lines)
