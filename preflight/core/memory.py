"""The memory estimate, as rules and reports see it. Sizes are bytes on one device."""

from collections.abc import Callable
from typing import Any, Literal

from preflight.core.fact import Fact
from preflight.core.records import dataclass, field
from preflight.core.span import Span

Verdict = Literal["fits", "tight", "oom", "unknown"]


@dataclass(frozen=True)
class Capacity:
    device: str  # cuda, mps or cpu
    name: str
    free: int  # what the run can count on
    ceiling: int | None  # what it certainly cannot exceed; None where the system would swap instead
    held_by_others: int = 0
    span: Span | None = None


@dataclass(frozen=True)
class Remedy:
    change: str  # in the user's own keys
    device_bytes: int
    same_training: bool = True  # it keeps the effective batch and the numerics


@dataclass(frozen=True, eq=False)
class MemoryEstimate:
    parts: dict[str, int]  # at the likely peak; they add up to `device`
    allocated: int
    reserved: int
    device: int
    low: int
    counted_high: int | None  # of what is not left out. None when an input that has no upper bound is unknown
    capacity: Capacity | None
    verdict: Verdict
    needs: str  # the fact that would settle an unknown verdict, or a tight one that hangs on it alone
    inputs: tuple[Fact[Any], ...]
    assumptions: tuple[str, ...]
    moment: str = ""  # of the step, at which the peak falls
    find_remedies: Callable[[], tuple[Remedy, ...]] = field(default=tuple, repr=False)
    find_gpus: Callable[[], tuple[str, ...]] = field(default=tuple, repr=False)
    left_out: str = ""  # what else the run keeps on its devices

    @property
    def high(self) -> int | None:
        return None if self.left_out else self.counted_high

    @property
    def counted_fits(self) -> bool:
        """Whether the run fits but for what is left out."""
        return self.capacity is not None and self.counted_high is not None and self.counted_high <= self.capacity.free

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        """Changes that make the run fit, worked out when first asked for."""
        return self.find_remedies()

    @property
    def gpus_that_fit(self) -> tuple[str, ...]:
        """The catalogue's GPUs on which the run fits as it is, with as many of them. The smallest is first."""
        return self.find_gpus()
