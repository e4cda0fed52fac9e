"""The variables that a job starts with."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from preflight.core.document import Document
from preflight.core.fact import Fact, Origin


@dataclass(frozen=True, eq=False)
class Environment:
    _inherited: Mapping[str, str] = field(default_factory=dict, repr=False)
    _written: Mapping[str, Fact[str]] = field(default_factory=dict, repr=False)

    def get(self, name: str) -> Fact[str | None]:
        """A variable. One that nothing sets has the value None."""
        if name in self._written:
            return self._written[name]
        value = self._inherited.get(name)
        return Fact(value, "default" if value is None else "measured", key=name, name=f"env.{name}")

    def extended(self, document: Document) -> "Environment":
        """This environment with the variables of a .env file on top."""
        written = dict(self._written)
        for name, node in document.root.children.items():
            origin: Origin | None = "written" if isinstance(node.value, str) else None
            written[name] = Fact(node.value, origin, node.span, key=name, name=f"env.{name}")
        return Environment(self._inherited, written)

    def unknown_names(self) -> list[str]:
        return [name for name, fact in self._written.items() if not fact.known]

    def exported(self) -> dict[str, str]:
        """The variables for a process. Those whose values only a shell could tell are left as inherited."""
        return {**self._inherited, **{name: fact.value for name, fact in self._written.items() if fact.known}}
