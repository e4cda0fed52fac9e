"""What a check found."""

import os
from dataclasses import dataclass, field

from preflight.core.finding import SEVERITIES, Severity
from preflight.core.span import Span


@dataclass(frozen=True)
class Place:
    span: Span | None
    label: str = ""

    @property
    def _in_file(self) -> Span | None:
        return self.span if self.span and self.span.source.is_file else None

    @property
    def file(self) -> str | None:
        """Relative to the working folder."""
        return os.path.relpath(self._in_file.source.name) if self._in_file else None

    @property
    def line(self) -> int | None:
        return self._in_file.line if self._in_file else None

    @property
    def column(self) -> int | None:
        return self._in_file.column if self._in_file else None


@dataclass(frozen=True, kw_only=True)
class Reported(Place):
    """A finding, with what the engine knows about it."""

    rule: str
    severity: Severity
    message: str
    why: str
    help: str
    entry: str
    run: int = 1
    related: tuple[Place, ...] = ()
    assumptions: tuple[str, ...] = ()

    def stops(self, *, strict: bool) -> bool:
        return SEVERITIES.index(self.severity) >= SEVERITIES.index("warning" if strict else "error")


@dataclass(frozen=True)
class NotChecked:
    rule: str
    entry: str
    needs: str


@dataclass
class Report:
    findings: list[Reported] = field(default_factory=list)
    not_checked: list[NotChecked] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    rules_run: set[str] = field(default_factory=set)
    ignored: int = 0  # findings hidden by a comment
    notices: list[str] = field(default_factory=list)  # what was passed over or could not be done

    def failed(self, *, strict: bool = False) -> bool:
        return any(finding.stops(strict=strict) for finding in self.findings)
