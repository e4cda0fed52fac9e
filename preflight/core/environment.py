"""The variables that a job starts with."""

from collections.abc import Mapping

from preflight.core.document import Computed, Document
from preflight.core.fact import Fact, Origin
from preflight.core.records import dataclass, field


@dataclass(frozen=True, eq=False)
class Environment:
    _inherited: Mapping[str, str] = field(default_factory=dict, repr=False)
    _written: Mapping[str, Fact[str | None]] = field(default_factory=dict, repr=False)
    _unseen: str = ""  # why a variable that nothing here sets may be set all the same
    _asked: dict[str, Fact[str | None]] = field(default_factory=dict, init=False, repr=False)

    def get(self, name: str) -> Fact[str | None]:
        """A variable. One that nothing sets has the value None."""
        if name in self._written:
            return self._written[name]
        if name not in self._asked:
            value = self._inherited.get(name)
            fact = Fact(value, "default" if value is None else "measured", key=name, name=f"env.{name}")
            self._asked[name] = fact.assumed(self._unseen) if self._unseen else fact
        return self._asked[name]

    def extended(self, document: Document) -> "Environment":
        """This environment with the variables of a .env file on top."""
        written: dict[str, Fact[str | None]] = {}
        for name, node in document.root.children.items():
            origin: Origin | None = None if isinstance(node.value, Computed) else "written"
            fact = Fact(node.value, origin, node.span, key=name, name=f"env.{name}")
            fact = Fact(None, "default", key=name, name=fact.name) if node.value is None else fact  # by `unset`
            written[name] = fact.assumed(node.doubt) if node.doubt else fact
        return self.with_facts(written, unseen=document.root.doubt)

    def with_facts(self, variables: Mapping[str, Fact[str | None]], *, unseen: str = "") -> "Environment":
        return Environment(self._inherited, {**self._written, **variables}, self._unseen or unseen)

    def written_names(self) -> list[str]:
        return list(self._written)

    def unknown_names(self) -> list[str]:
        return [name for name, fact in self._written.items() if not fact.known]

    def exported(self) -> dict[str, str]:
        """The variables for a process. Those whose values only a shell could tell are left as inherited."""
        variables = {**self._inherited, **{name: fact.value for name, fact in self._written.items() if fact.known}}
        return {name: value for name, value in variables.items() if value is not None}
