"""What a rule yields."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from preflight.core.fact import Fact
from preflight.core.fix import Fix
from preflight.core.records import KW_ONLY, dataclass
from preflight.core.span import Span

Severity = Literal["note", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("note", "warning", "error")


def milder(first: Severity, second: Severity) -> Severity:
    return min(first, second, key=SEVERITIES.index)


@dataclass(frozen=True, eq=False)
class Finding:
    message: str
    _: KW_ONLY
    at: Sequence[Fact[Any] | Span | None] = ()  # the first that has a place gets the carets; the rest are related
    help: str = ""
    fix: Fix | None = None
    severity: Severity | None = None  # to report this one more mildly than the rule's others


Findings = Iterator[Finding]
