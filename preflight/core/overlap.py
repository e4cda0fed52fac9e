"""Runs that one script has going at the same time."""

from preflight.core.machine import Machine
from preflight.core.records import dataclass
from preflight.core.run import Run
from preflight.core.span import Span


@dataclass(frozen=True, eq=False)
class Member:
    run: Run
    machine: Machine  # as this run gets it
    command: Span


@dataclass(frozen=True, eq=False)
class Overlap:
    """Two or more runs on one machine, in the order in which they start."""

    members: tuple[Member, ...]
