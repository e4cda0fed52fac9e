"""What a dry run measured. None stands for not measured."""

from typing import Literal

from preflight.core.ranks import Ranks
from preflight.core.records import dataclass

Outcome = Literal["completed", "refused", "out-of-memory", "timed-out", "crashed", "skipped", "stopped", "ended"]

ENOUGH_STEPS = 2  # optimizer state exists only from the second step


@dataclass(frozen=True)
class Save:
    """A trial of saving the model and the optimizer, and of reading them back."""

    bytes: int | None = None
    seconds: float | None = None
    load_seconds: float | None = None
    error: str | None = None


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
    estimated_bytes: int | None = None  # the peak on one device that the config suggests

    # The rest is known only of the user's own command.
    subject: Literal["stand-in", "command"] = "stand-in"
    saw_torch: bool = True
    processes: int | None = None  # those that trained
    skipped_steps: int = 0  # by a GradScaler
    includes_new_shapes: bool = False  # whether `step_seconds` does, since no shape came twice
    initial_loss: float | None = None  # the first batch's mean cross-entropy
    classes: int | None = None  # that it is over
    needed_bytes: int | None = None  # on the fullest device, without what the allocator only caches
    capacity_bytes: int | None = None  # what that device had for the job
    growth_bytes: int | None = None  # the least by which memory in use grew in a step
    seconds_left: float | None = None  # of the allocation that this runs in
    save: Save | None = None
    output: tuple[str, ...] = ()  # the last lines, where it did not complete
    guards: tuple[str, ...] = ()
    diverted: tuple[str, ...] = ()  # existing files, whose writes went to a copy
    left_behind: tuple[str, ...] = ()  # new folders that hold files of unknown origin

    @property
    def passed(self) -> bool:
        """Whether it showed that the run can train here."""
        went_far_enough = self.outcome in ("stopped", "ended") and self.steps >= ENOUGH_STEPS
        return (self.outcome == "completed" or went_far_enough) and not self.not_finite
