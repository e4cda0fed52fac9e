"""A path that a run reads."""

from typing import Literal

from preflight.core.fact import Fact
from preflight.core.records import dataclass

Role = Literal["data", "media", "model", "settings"]  # media are images, sound or video, a file for each


@dataclass(frozen=True, eq=False)
class NamedPath:
    written: Fact[str]
    role: Role
    location: Fact[str]  # absolute, on the job's machine
    is_local: bool  # whether it can only be a path, and is no name on a hub, pattern or list
    is_required: bool  # whether the trainer is known to stop without it
    exists: Fact[bool]  # known only for a job that is about to start on this host
