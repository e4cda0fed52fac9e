"""What a run needs besides device memory, as rules and reports see it: RAM, /dev/shm, disk and time."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from preflight.core.fact import Fact, UnknownFactError, watch_assumptions
from preflight.core.memory import Verdict
from preflight.core.records import dataclass

T = TypeVar("T")


@dataclass(frozen=True)
class Range:
    """A quantity that is never negative, and its bounds."""

    low: float
    likely: float
    high: float

    @staticmethod
    def exactly(value: float) -> "Range":
        return Range(value, value, value)

    @staticmethod
    def each(compute: Callable[..., float], *ranges: "Range") -> "Range":
        """Bound by bound, for a function that grows with each argument."""
        return Range(*map(compute, *((one.low, one.likely, one.high) for one in ranges)))

    @staticmethod
    def total(ranges: "Iterable[Range]") -> "Range":
        return sum(ranges, NOTHING)

    def __add__(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.likely + other.likely, self.high + other.high)

    def __mul__(self, other: "Range | float") -> "Range":
        by = other if isinstance(other, Range) else Range.exactly(other)
        return Range(self.low * by.low, self.likely * by.likely, self.high * by.high)

    def __truediv__(self, other: "Range | float") -> "Range":
        by = other if isinstance(other, Range) else Range.exactly(other)
        return Range(self.low / by.high, self.likely / by.likely, self.high / by.low)


NOTHING = Range.exactly(0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Worked:
    """What an estimate rests on."""

    inputs: tuple[Fact[Any], ...]
    assumptions: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Demand(Worked):
    """Bytes on one node, against the room for them. The lower bound rests on firm facts alone."""

    parts: dict[str, Range]
    size: Range
    room: Fact[int]

    @property
    def verdict(self) -> Verdict:
        """The upper bounds are too wide to warn on, so `tight` goes by the likely size."""
        if not self.room.known:
            return "unknown"
        if self.room.firm and self.size.low > self.room.value:
            return "oom"
        return "tight" if self.size.likely > self.room.value else "fits"


@dataclass(frozen=True, eq=False, kw_only=True)
class Disk(Demand):
    checkpoint: Range  # the bytes of one
    copies: Range  # on the disk at the same time


@dataclass(frozen=True, eq=False, kw_only=True)
class Length(Worked):
    """None stands for unknown."""

    steps: int | None
    tokens: Range | None
    steps_between_saves: int | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Step(Worked):
    """Seconds of one optimizer step. A measured step has no parts."""

    seconds: Range
    utilisation: Range | None = None  # of the GPU's peak, while it computes
    communication: Range | None = None  # the share of the step in which the GPUs wait for each other
    one_node_speedup: float | None = None  # the likely rows a second, over those of one node with the same work a GPU


class Later(Generic[T]):
    """An estimate that is worked out when it is first read, and then kept in the budget."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, budget: "Budget", owner: type) -> Fact[T]:
        fact: Fact[T] = Fact.unknown("model.params")
        if self.name in budget.estimators:
            # Bounds already allow for what is assumed, so it must not count against whichever rule reads first.
            with watch_assumptions():
                try:
                    fact = Fact(budget.estimators[self.name](), "derived")
                except UnknownFactError as unknown:
                    fact = Fact.unknown(unknown.needs)
        budget.__dict__[self.name] = fact
        return fact


class Budget:
    host = Later[Demand]()
    shm = Later[Demand]()
    disk = Later[Disk]()
    length = Later[Length]()
    step = Later[Step]()
    wall_seconds = Later[Range]()
    seconds_between_saves = Later[Range]()  # the most that a crash loses

    def __init__(self, estimators: Mapping[str, Callable[[], Any]] | None = None) -> None:
        self.estimators = estimators or {}
