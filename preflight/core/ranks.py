"""What a dry run that was started once a rank learnt of the ranks together. None stands for not measured."""

from collections.abc import Iterable
from itertools import groupby

from preflight.core.records import dataclass, field

# How a rank is lost.
DIED, SILENT, LATE, TOLD_TO_STOP = "died", "stopped answering", "ran out of time", "got SIGTERM"

_MOST_RANGES = 8


@dataclass(frozen=True)
class Rank:
    rank: int
    host: str = ""
    gpu: str | None = None
    gpu_id: str | None = None  # the same for two ranks only if they are on one card
    driver: str | None = None
    parameters: int | None = None  # of the model in its copy of the config
    packages: dict[str, str] = field(default_factory=dict)  # torch and those that differ; "" is absent
    outcome: str | None = None  # of its stand-in
    step_seconds: float | None = None
    not_finite: str | None = None
    lost: str | None = None  # how it went, if it arrived and did not stay to the end


@dataclass(frozen=True)
class AllReduce:
    backend: str
    fault: str | None = None
    gradient_bytes: int | None = None
    timed_bytes: int | None = None  # where this is less, the rest is extrapolated
    bucket_bytes: int | None = None
    bytes_per_second: float | None = None  # of gradients, not on the wire
    seconds: float | None = None  # for all the gradients


@dataclass(frozen=True)
class SpeedUp:
    """Of all the ranks over the fastest alone, with the same work on each."""

    low: float  # with no overlap of sending and computing
    high: float  # with all that there can be
    compute_seconds: float  # of one optimizer step, on the slowest rank
    sending_seconds: float  # likewise


@dataclass(frozen=True)
class Ranks:
    world_size: int
    address: str = ""  # where they meet
    members: tuple[Rank, ...] = ()  # those that arrived
    missing: tuple[int, ...] = ()  # those that are known not to have
    fault: str | None = None  # why they could not meet at all
    all_reduce: AllReduce | None = None
    speed_up: SpeedUp | None = None

    @property
    def worked_together(self) -> bool:
        """Whether all came, stayed, and could add up a tensor."""
        is_whole = not (self.fault or self.missing or any(member.lost for member in self.members))
        return is_whole and self.all_reduce is not None and not self.all_reduce.fault


def name_ranks(numbers: Iterable[int]) -> str:
    """`rank 3`, or `ranks 0-3, 6`."""
    ordered = sorted(numbers)
    runs = [[number for _, number in run] for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])]
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_RANGES]]
    rest = sum(map(len, runs[_MOST_RANGES:]))
    return f"rank{'s' * (len(ordered) > 1)} {', '.join(ranges)}" + (f" and {rest} more" if rest else "")


def name_members(members: Iterable[Rank]) -> str:
    """`ranks 0-3 on node1`."""
    members = list(members)
    hosts = {member.host for member in members}
    where = hosts.pop() if len(hosts) == 1 else f"{len(hosts)} hosts"
    return name_ranks(member.rank for member in members) + (f" on {where}" if where else "")
