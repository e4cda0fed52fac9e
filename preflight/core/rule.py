"""The decorator that makes a function a rule."""

from collections.abc import Callable
from itertools import takewhile
from typing import get_type_hints

from preflight.core.checkpoint import Checkpoint
from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.finding import SEVERITIES, Findings, Severity
from preflight.core.machine import Machine
from preflight.core.overlap import Overlap
from preflight.core.records import dataclass
from preflight.core.run import Run
from preflight.core.script import Script
from preflight.core.trial import Trial

SUBJECTS = (Checkpoint, Document, Environment, Run, Overlap, Script, Trial)
CONTEXT = (Run, Machine)


@dataclass(frozen=True)
class Rule:
    name: str
    family: str
    severity: Severity
    parameters: tuple[type, ...]  # the subject first
    function: Callable[..., Findings]

    @property
    def page(self) -> str:
        import inspect

        return inspect.cleandoc(self.function.__doc__ or self.name)

    @property
    def summary(self) -> str:
        """The page's first paragraph, which says why the finding matters."""
        lines = (self.function.__doc__ or self.name).strip().splitlines()
        return " ".join(" ".join(takewhile(str.strip, lines)).split())


def rule(severity: Severity) -> Callable[[Callable[..., Findings]], Rule]:
    """Make a rule of a generator of findings.

    Its name is the function's, its family the module's and its page the docstring. The type of the first parameter
    is its subject, such as a Run. It may also take the Run and the Machine.
    """
    if severity not in SEVERITIES:
        raise TypeError(f"@rule takes a severity: {', '.join(SEVERITIES)}")

    def make(function: Callable[..., Findings]) -> Rule:
        hints = function.__annotations__
        if any(isinstance(hint, str) for hint in hints.values()):
            hints = get_type_hints(function)
        code = function.__code__
        kinds = tuple(hints.get(name, object) for name in code.co_varnames[: code.co_argcount])
        if not kinds or kinds[0] not in SUBJECTS or any(kind not in CONTEXT for kind in kinds[1:]):
            subjects = ", ".join(kind.__name__ for kind in SUBJECTS)
            raise TypeError(
                f"{function.__name__}: annotate the first parameter as one of {subjects}, "
                "and any other as Run or Machine"
            )
        family = function.__module__.split(".")[1 if function.__module__.startswith("preflight_rules.") else -1]
        return Rule(function.__name__.replace("_", "-"), family.replace("_", "-"), severity, kinds, function)

    return make
