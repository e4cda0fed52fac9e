"""A linter and preflight checker for ML training runs. The names in `__all__` are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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
    from preflight.engine.api import check
else:
    _MODULES = {"PreflightError": "core.errors", "Findings": "core.finding", "check": "engine.api"}
    _MODULES |= dict.fromkeys(("ReplaceText", "SetValue", "Unset"), "core.fix")

    def __getattr__(name):
        """Each is imported when it is asked for, so that the command can tune the interpreter first."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f"{__name__}.{_MODULES.get(name, f'core.{name.lower()}')}")
        return globals().setdefault(name, getattr(module, name))

    def __dir__():
        return sorted({*globals(), *__all__})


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
