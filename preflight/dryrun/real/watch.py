"""Follows the probes' events, the clock and the memory, and says when and why the job is to be stopped."""

import time
from collections.abc import Callable

import psutil

from preflight.core.records import dataclass, field
from preflight.core.trial import ENOUGH_STEPS, Outcome
from preflight.core.units import show_size
from preflight.dryrun.planning import CannotDryRunError, host_margin
from preflight.dryrun.real import family
from preflight.dryrun.real.job import Job
from preflight.dryrun.supervisor import POLL_SECONDS, Event

PROBE_SECONDS = 20  # for the first Python to report. A wrapper may have to activate an environment first
GRACE_SECONDS = 15  # for the other ranks, once one has finished
SLOW_SECONDS = 20  # of training, after which the default number of steps is cut short
_HEARTBEAT_SECONDS = 5
_CENSUS_SECONDS = 0.25
_WEIGHING_SECONDS = 1
_ENDS: dict[str, Outcome] = {"raised": "crashed", "stopped": "stopped", "not-finite": "completed"}

End = tuple[Outcome, str]

_DIED: End = ("crashed", "a training process died without a word")


@dataclass(eq=False)
class Watch:
    job: Job
    steps: int
    may_cut_short: bool
    seconds: float
    memory: int  # that the job may take
    progress: Callable[[str], None]
    events: list[Event] = field(default_factory=list)
    peak: int = 0

    def __post_init__(self) -> None:
        self._started = self._last_word = time.monotonic()
        self._floor = host_margin(psutil.virtual_memory().available) // 2
        self._family: list[psutil.Process] = []
        self._counted = self._weighed = 0.0
        self._ranks: dict[int, Event] = {}  # the last event of each process that has run a backward pass
        self._step_seconds: list[float] = []  # of the first rank
        self._closing: tuple[float, End] | None = None

    def until_the_end(self) -> End:
        while True:
            is_counting = time.monotonic() - self._counted > _CENSUS_SECONDS
            if is_counting:  # before the events are read, so that a process's last words come before its death
                self._family, self._counted = family.descendants(self.job.keeper.pid), time.monotonic()
            fresh = self.job.new_events()
            self.events += fresh
            ends = [self._take(event) for event in fresh]
            if end := next(filter(None, ends), None) or self._by_memory() or self._by_ranks() or self._by_clock():
                self.peak = max(self.peak, family.private_bytes(family.descendants(self.job.keeper.pid)))
                return end
            time.sleep(POLL_SECONDS)

    def _say(self, text: str) -> None:
        self._last_word = time.monotonic()
        self.progress(text)

    def _take(self, event: Event) -> End | None:
        kind, pid = event["event"], event["pid"]
        if kind == "training" or pid in self._ranks:
            self._ranks[pid] = self._ranks.get(pid, {}) | event
        if kind == "unstarted":
            raise CannotDryRunError(f"it would not start: {event['detail']}")
        if kind == "over":
            return self._over(event["code"])
        self.peak = max(self.peak, event.get("host") or 0)
        if pid == next(iter(self._ranks), None):
            if kind == "step":
                self._step_seconds.append(event["seconds"])
                self._say(f"step {len(self._step_seconds)}/{self.steps} in {event['seconds']:.2f} s")
            elif kind == "training":
                self._say(f"first backward pass on {event['device']}")
        if kind == "saving":
            self._say("trying a save")
        return (_ENDS[kind], event["detail"]) if kind in _ENDS else None

    def _over(self, code: int | None) -> End:
        """No process is left. A wrapper's exit code is only that of its last command."""
        failures = [event["detail"] for event in self.events if event["event"] == "failed"]
        if failures and not self._ranks:
            return "crashed", failures[-1]
        if code:
            return "crashed", "it ended with " + (f"signal {-code}" if code < 0 else f"exit code {code}")
        return _DIED if self._ranks else ("ended", "it ended by itself")

    def _by_ranks(self) -> End | None:
        last = [rank["event"] for rank in self._ranks.values()]
        finished = [kind for kind in last if kind in ("done", "ended")]
        now = time.monotonic()
        if finished and not {"saving", "saved"} & set(last):
            end: End = ("completed", "") if "done" in finished else ("ended", "it ended by itself")
            if len(finished) >= max(len(last), *(rank["ranks"] for rank in self._ranks.values())):
                return end
            self._closing = self._closing or (now + GRACE_SECONDS, end)
        elif self._ranks and not all(map(psutil.pid_exists, self._ranks)):
            # Its launcher or shell needs a moment to say how.
            self._closing = self._closing or (now + 1, _DIED)
        warm = self._step_seconds[1:]
        if self.may_cut_short and len(warm) >= ENOUGH_STEPS and sum(warm) > SLOW_SECONDS:
            return "completed", ""
        return self._closing[1] if self._closing and now > self._closing[0] else None

    def _by_memory(self) -> End | None:
        if (available := psutil.virtual_memory().available) < self._floor:
            return "out-of-memory", f"it was stopped with {show_size(available)} of RAM left"
        if time.monotonic() - self._weighed > _WEIGHING_SECONDS or family.resident_bytes(self._family) > self.memory:
            self.peak, self._weighed = max(self.peak, family.private_bytes(self._family)), time.monotonic()
        if self.peak > self.memory:
            return (
                "out-of-memory",
                f"it was stopped at {show_size(self.peak)}, above the {show_size(self.memory)} allowed",
            )
        return None

    def _by_clock(self) -> End | None:
        now = time.monotonic()
        spent = now - self._started
        if self.job.keeper.poll() is not None:
            return "stopped", "the process that guards it was ended"
        if not self.events and spent > min(PROBE_SECONDS, self.seconds):
            return "stopped", f"no probe had reported after {spent:.0f} s, so it was killed"
        if spent > self.seconds:
            return "timed-out", f"it was stopped after {self.seconds:g} s"
        if now - self._last_word > _HEARTBEAT_SECONDS:
            self._say(f"still working ({spent:.0f} s of at most {self.seconds:g})")
        return None
