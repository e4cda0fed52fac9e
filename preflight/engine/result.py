"""What a check found."""

import os

from preflight.core.finding import SEVERITIES, Severity
from preflight.core.records import dataclass, field
from preflight.core.span import Span
from preflight.engine.fixing.splice import Splice

READABLE_CONFIG = "a readable training config"  # what every rule about a run needs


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


@dataclass(frozen=True)
class Patch:
    """A fix as changes to text."""

    splices: tuple[tuple[str, Splice], ...]  # each with its file
    safe: bool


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
    patch: Patch | None = None
    strict: bool = False  # whether the settings make its file strict

    @property
    def fix(self) -> str | None:
        """`safe` or `unsafe`, if there is a fix."""
        return None if self.patch is None else "safe" if self.patch.safe else "unsafe"

    def stops(self, *, strict: bool | None) -> bool:
        strict = self.strict if strict is None else strict
        return SEVERITIES.index(self.severity) >= SEVERITIES.index("warning" if strict else "error")


@dataclass(frozen=True, slots=True)
class NotChecked:
    rule: str
    entry: str
    needs: str

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        """Workers hand in thousands."""
        return NotChecked, (self.rule, self.entry, self.needs)


@dataclass
class Report:
    findings: list[Reported] = field(default_factory=list)
    not_checked: list[NotChecked] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    rules_run: set[str] = field(default_factory=set)
    ignored: int = 0  # findings hidden by a comment, or by the settings of the file that they are in
    fixed: list[Reported] = field(default_factory=list)
    runs: int = 0  # those with a config
    unparsed: int = 0  # files and lines that do not parse
    notices: list[str] = field(default_factory=list)  # what was passed over or could not be done

    def add(self, later: "Report") -> None:
        """Take in the report of another file."""
        for name, theirs in vars(later).items():
            if isinstance(theirs, set):
                vars(self)[name] |= theirs
            else:
                vars(self)[name] += theirs

    def failed(self, *, strict: bool | None = None) -> bool:
        """Unless `strict` is given, the settings say whether warnings count."""
        return any(finding.stops(strict=strict) for finding in self.findings)
