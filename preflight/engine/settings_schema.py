"""What a settings file may hold. pydantic is slow to load, so this is imported only for a file that is in doubt."""

from typing import Any

from pydantic import Field

from preflight.core.document import Node
from preflight.core.finding import Severity
from preflight.sources.validate import Schema, as_meant, validate


class Table(Schema):
    target: str | None = None
    strict: bool | None = None
    select: list[str] | None = None
    ignore: list[str] = Field(default_factory=list)
    severity: dict[str, Severity] = Field(default_factory=dict)
    facts: dict[str, Any] = Field(default_factory=dict)
    keys: dict[str, Any] = Field(default_factory=dict)


class Override(Table):
    paths: list[str]


class SettingsFile(Table):
    plugins: list[str] = Field(default_factory=list)
    overrides: list[Override] = Field(default_factory=list)


def validated(root: Node) -> Node:
    """With each value as it was meant. Raises PreflightError."""
    validate(SettingsFile, root)
    return as_meant(SettingsFile, root)
