"""What a dry run measured. None stands for not measured."""

from dataclasses import dataclass
from typing import Literal

from preflight.core.ranks import Ranks

Outcome = Literal["completed", "refused", "out-of-memory", "timed-out", "crashed", "skipped"]


@dataclass(frozen=True)
class Trial:
    outcome: Outcome = "completed"
    detail: str = ""  # why it did not complete
    device: str = "cpu"
    steps: int = 0
    step_seconds: float | None = None  # at the largest shape, once warm
    data_wait_seconds: float | None = None
    new_shape_seconds: float | None = None  # what a shape costs the first time, beyond its usual step
    peak_host_bytes: int | None = None
    peak_device_bytes: int | None = None
    parameters: int | None = None
    shapes: tuple[tuple[int, int], ...] = ()  # rows and length, the largest first
    attention_kernel: str | None = None
    not_finite: str | None = None  # what was first NaN or infinite, and when
    differences: tuple[str, ...] = ()  # where the stand-in departs from the config
    ranks: Ranks | None = None  # where it was started once a rank
