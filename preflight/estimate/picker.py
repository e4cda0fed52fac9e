"""Each bound's value of a fact that is unknown or only assumed."""

from typing import Any, Literal, TypeVar

from preflight.core.fact import Fact
from preflight.core.records import dataclass, field
from preflight.core.units import show

T = TypeVar("T")
Bound = Literal["low", "likely", "high"]

ANY_CLUSTER = 2**20  # GPUs


@dataclass(eq=False)
class Picker:
    """Picks a value for each fact. The lower bound trusts firm facts alone; the others take assumed ones too."""

    bound: Bound
    most_gpus: int = ANY_CLUSTER
    inputs: list[Fact[Any]] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # unknown, and without any upper limit

    def trusts(self, fact: Fact[Any]) -> bool:
        return fact.firm or (fact.known and self.bound != "low")

    def pick(self, fact: Fact[T], low: T, likely: T, high: T) -> T:
        if self.trusts(fact):
            self.inputs.append(fact)
            return fact.value
        self.guesses.append(f"{fact.name} is unknown: {show(likely)} is taken")
        return self.by_bound(low, likely, high)

    def option(self, fact: Fact[T], absent: T, leanest: T) -> T:
        """For a feature that few frameworks have. Where no dialect has looked for it, it is absent."""
        if fact.known or fact.span or fact.reason:
            return self.pick(fact, leanest, absent, absent)
        return absent

    def need(self, fact: Fact[int]) -> int:
        if self.trusts(fact):
            self.inputs.append(fact)
            return fact.value
        self.missing.append(fact.name)
        return 1

    def by_bound(self, low: T, likely: T, high: T) -> T:
        """For what no fact says."""
        return {"low": low, "likely": likely, "high": high}[self.bound]
