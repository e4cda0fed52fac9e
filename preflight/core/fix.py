"""What `--fix` would change. A rule says what it wants; the engine works out the text for the file's format."""

from typing import Any

from preflight.core.fact import Fact
from preflight.core.records import dataclass
from preflight.core.span import Span


@dataclass(frozen=True, eq=False)
class SetValue:
    """Give a key, a flag or a variable this value. One that is not written yet is added, under `fact.key`."""

    fact: Fact[Any]
    value: object


@dataclass(frozen=True, eq=False)
class Unset:
    """Take out the key, the flag or the variable that states this fact."""

    fact: Fact[Any]


@dataclass(frozen=True)
class RemoveKey:
    """Take out a key, a flag or a variable, with its value."""

    key: Span
    value: Span


@dataclass(frozen=True)
class ReplaceText:
    span: Span
    text: str


Edit = SetValue | Unset | RemoveKey | ReplaceText


@dataclass(eq=False)
class Fix:
    """Edits that are made together or not at all. A safe fix leaves the run's numerics as they were."""

    edits: tuple[Edit, ...]
    safe: bool

    def __init__(self, *edits: Edit, safe: bool) -> None:
        self.edits, self.safe = edits, safe
