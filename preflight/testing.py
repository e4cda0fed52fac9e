"""Tests a team's own rule on files that are given as text. See docs/writing-a-rule.md."""

import os
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from preflight.core.errors import PreflightError
from preflight.core.rule import Rule
from preflight.engine.api import check_paths
from preflight.engine.describing import CRASHED
from preflight.engine.fixing.rounds import fix_paths
from preflight.engine.result import Report, Reported
from preflight.engine.workspace import Options
from preflight.sources.load import format_of

__all__ = ["findings_of", "fixed_by"]


def findings_of(
    rule: Rule, files: Mapping[str, str], *, target: str = "none", facts: Mapping[str, object] | None = None
) -> list[Reported]:
    """What the rule finds when the first of the files is checked, with any .env among them as its environment.

    Raises AssertionError if the rule crashes or could not be checked, so an empty list means that it looked.
    """
    with _written(files) as paths:
        return _looked(rule, check_paths(paths, _options(rule, target, facts))).findings


def fixed_by(
    rule: Rule, files: Mapping[str, str], *, target: str = "none", facts: Mapping[str, object] | None = None
) -> dict[str, str]:
    """The files as `--fix --unsafe-fixes` leaves them. Raises AssertionError if a finding is left."""
    with _written(files) as paths:
        outcome = fix_paths(paths, _options(rule, target, facts), unsafe=True)
        if left := _looked(rule, outcome.report).findings:
            raise AssertionError("; ".join([f"not fixed: {left[0].message}", *outcome.report.notices]))
        changed = {change.path: change.new for change in outcome.changes}
        return {name: changed.get(os.path.realpath(name), Path(name).read_bytes()).decode() for name in files}


def _options(rule: Rule, target: str, facts: Mapping[str, object] | None) -> Options:
    return Options(target=target, facts=facts or {}, isolated=True, select=[rule.name], more_rules=[rule])


def _looked(rule: Rule, report: Report) -> Report:
    for finding in report.findings:
        if finding.message.startswith(CRASHED):
            raise AssertionError(f"{rule.name}: {finding.message}")
    for item in report.not_checked:
        raise AssertionError(f"{rule.name} was not checked: it needs {item.needs}")
    return report


@contextmanager
def _written(files: Mapping[str, str]) -> Iterator[list[str]]:
    """Works in a new folder that holds the files, and gives the paths to check."""
    if not files or any(Path(name).is_absolute() or ".." in Path(name).parts for name in files):
        raise ValueError("give at least one file, each by a path below the working folder")
    start = os.getcwd()
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            for name, text in files.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(textwrap.dedent(text).lstrip("\n").encode())
            yield [name for number, name in enumerate(files) if number == 0 or format_of(name) == "env"]
        except PreflightError as error:
            raise AssertionError(str(error)) from None
        finally:
            os.chdir(start)
