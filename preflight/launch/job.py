"""One training job, before its config is interpreted."""

from dataclasses import dataclass, field

from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.fact import Fact


@dataclass(frozen=True, eq=False)
class Job:
    config: Document | None
    env: Environment
    processes: Fact[int] = field(default_factory=Fact.unknown)  # a node
    nodes: Fact[int] = field(default_factory=Fact.unknown)
    unread_launcher: bool = False  # whether a launcher's own settings, which we have not read, shape the run
