"""A linter and preflight checker for ML training runs. The names in `__all__` are the whole public API."""

from typing import TYPE_CHECKING

from preflight.core.checkpoint import Checkpoint
from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.errors import PreflightError
from preflight.core.fact import Fact
from preflight.core.finding import Finding, Findings
from preflight.core.fix import Fix, ReplaceText, SetValue, Unset
from preflight.core.machine import Machine
from preflight.core.overlap import Overlap
from preflight.core.rule import rule
from preflight.core.run import Run
from preflight.core.script import Script
from preflight.core.trial import Trial

if TYPE_CHECKING:
    from preflight.engine.api import check
else:

    def __getattr__(name):
        """The engine is imported only when it is asked for."""
        if name != "check":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from preflight.engine.api import check

        return check


__version__ = "0.1.0"

__all__ = [
    "Checkpoint",
    "Document",
    "Environment",
    "Fact",
    "Finding",
    "Findings",
    "Fix",
    "Machine",
    "Overlap",
    "PreflightError",
    "ReplaceText",
    "Run",
    "Script",
    "SetValue",
    "Trial",
    "Unset",
    "check",
    "rule",
]
