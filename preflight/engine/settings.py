"""A project's settings: which file holds them, and which of them apply to a path."""

import os
import re
from contextlib import suppress
from pathlib import Path

from preflight.core.fact import Fact
from preflight.core.finding import Severity
from preflight.core.lazy import regex
from preflight.core.records import dataclass, field
from preflight.core.rule import Rule
from preflight.core.span import Source
from preflight.engine.registry import Rules
from preflight.sources.encoding import decoded
from preflight.sources.errors import UnreadableError
from preflight.sources.load import parse

_OUR_TABLE = regex(r"(?m)^[ \t]*(?:\[{1,2}[ \t]*)?tool\.preflight\b(?!-)")
_OUR_KEY = regex(r"""(?<![\w/-])preflight["']?[ \t]*[.=\]]""")


@dataclass(frozen=True)
class Settings:
    """Selectors have been expanded to rule names."""

    target: str | None = None
    strict: bool | None = None
    select: frozenset[str] | None = None
    ignore: frozenset[str] = frozenset()
    severity: dict[str, Severity] = field(default_factory=dict)
    facts: dict[str, Fact[object]] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)

    def then(self, later: "Settings") -> "Settings":
        """A later `select` starts afresh; everything else adds up."""
        reselected = later.select is not None
        return Settings(
            target=later.target or self.target,
            strict=self.strict if later.strict is None else later.strict,
            select=later.select if reselected else self.select,
            ignore=later.ignore if reselected else self.ignore | later.ignore,
            severity=self.severity | later.severity,
            facts=self.facts | later.facts,
            keys=self.keys | later.keys,
        )

    def enabled(self, rules: list[Rule]) -> list[Rule]:
        if self.select is not None:
            rules = [rule for rule in rules if rule.name in self.select]
        return [rule for rule in rules if rule.name not in self.ignore] if self.ignore else rules


@dataclass(frozen=True, eq=False)
class Project:
    folder: Path  # where the paths in its settings start
    rules: Rules
    base: Settings = field(default_factory=Settings)
    overrides: tuple[tuple[list[str], Settings], ...] = ()

    def settings_for(self, path: Path | None) -> Settings:
        return self.base if path is None else self.overridden(self.base, path)

    def overridden(self, settings: Settings, path: str | Path) -> Settings:
        if not self.overrides:
            return settings
        relative = Path(os.path.relpath(path, self.folder)).as_posix()
        for patterns, override in self.overrides:
            if any(_glob(pattern).fullmatch(relative) for pattern in patterns):
                settings = settings.then(override)
        return settings


def find_settings_file(folder: str, known: dict[str, Path | None]) -> Path | None:
    """The nearest one to an absolute path. Settings files are never merged. `known` keeps each folder's answer."""
    passed = []
    while folder not in known:
        passed.append(folder)
        if (own := _settings_file_in(folder)) or folder == os.path.dirname(folder):
            known[folder] = own
        else:
            folder = os.path.dirname(folder)
    known |= dict.fromkeys(passed, known[folder])
    return known[folder]


def _settings_file_in(folder: str) -> Path | None:
    if os.path.isfile(own := os.path.join(folder, "preflight.toml")):
        return Path(os.path.relpath(own))
    if os.path.isfile(shared := os.path.join(folder, "pyproject.toml")):
        with suppress(OSError):
            if _has_our_table(decoded(Path(shared).read_bytes())):
                return Path(os.path.relpath(shared))
    return None


def _has_our_table(text: str) -> bool:
    """TOML has many ways to write it. The parser is loaded only where the usual one does not settle it."""
    if "preflight" not in text:
        return False
    if _OUR_TABLE.search(text):
        return True
    with suppress(UnreadableError):
        table = parse(Source("", text), "toml").find("tool.preflight") if _OUR_KEY.search(text) else None
        return table is not None and isinstance(table.value, dict)
    return False


def _glob(pattern: str) -> re.Pattern[str]:
    """As in .gitignore: `*` stays in one folder, `**` does not, and a name without a slash matches at any depth."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", pattern.removeprefix("./").strip("/"))
    anywhere = "" if "/" in pattern.rstrip("/") else "(?:.*/)?"
    return regex(anywhere + "".join(wildcards.get(part) or re.escape(part) for part in parts) + "(?:/.*)?")
