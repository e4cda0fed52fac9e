"""The gate on one rank of several. Each checks and dry-runs by itself, and rank 0's report gets what all have found."""

import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from preflight.core.ranks import TOLD_TO_STOP, name_ranks
from preflight.core.records import replace
from preflight.core.trial import Trial
from preflight.dryrun.planning import CannotDryRunError, Limits
from preflight.dryrun.ranks.link import Link, LinkError
from preflight.dryrun.ranks.meeting import Meeting
from preflight.dryrun.ranks.seat import Seat
from preflight.dryrun.ranks.share import take_share
from preflight.dryrun.ranks.team import Team
from preflight.engine.entry import Entry
from preflight.engine.judge import judge_trial
from preflight.engine.result import Report, Reported

_TERMINATED = 128 + signal.SIGTERM
_SENT_FIELDS = ("rule", "severity", "message", "why", "help", "strict")


class _StoppedError(Exception):
    """A SIGTERM came while the stand-in ran."""


class RankGate:
    def __init__(self, entry: Entry, python: str, report: Report, seat: Seat, limits: Limits) -> None:
        """Raises CannotDryRunError when `python` will not start."""
        self._entry, self._python, self._report = entry, python, report
        self._meeting = Meeting(seat, Link(python, entry.run.env.exported()), limits.seconds)
        self._team = Team(self._meeting, take_share(entry.run, entry.machine, seat), limits)
        self._trial = Trial("skipped", "not every rank had arrived and passed its check")
        self._is_training = False
        self._obstacle = ""  # to building a stand-in here

    def run(self, progress: Callable[[str], None], conclude: Callable[[Trial], int], *, ready: bool) -> int:
        """The exit code. `conclude` gives it on rank 0, and on any rank that cannot hear from there.

        A rank that is not ready still attends, so that rank 0 can say why. Raises CannotDryRunError.
        """
        with self._attending():
            code = (self._lead if self._meeting.seat.leads else self._follow)(progress, conclude, ready)
        return self._heeding_signal(code)

    def _lead(self, progress: Callable[[str], None], conclude: Callable[[Trial], int], ready: bool) -> int:
        fault = self._go_through(progress, ready)
        if self._meeting.stopping and not fault:
            fault = f"rank 0 {TOLD_TO_STOP}"
        trial = replace(self._trial, ranks=self._team.ranks(fault))
        judge_trial(self._entry, trial, self._report)
        self._take_in(self._team.remarks())
        code = self._heeding_signal(conclude(trial))
        with suppress(LinkError):
            self._meeting.part(code)
        return code

    def _follow(self, progress: Callable[[str], None], conclude: Callable[[Trial], int], ready: bool) -> int:
        if not (fault := self._go_through(progress, ready)):
            try:
                return self._meeting.part(_TERMINATED)
            except LinkError as error:
                fault = str(error)
        if self._meeting.stopping:
            if not (how := self._meeting.withdraw()):
                return _TERMINATED
            fault = f"rank 0 {how}"
        ranks = self._team.ranks(fault)
        judge_trial(self._entry, Trial("skipped", ranks=ranks), self._report)  # its own trial has been judged
        return conclude(replace(self._trial, ranks=ranks))

    def _go_through(self, progress: Callable[[str], None], ready: bool) -> str | None:
        """Returns what cut the meeting short, if anything."""
        team, seat = self._team, self._meeting.seat
        try:
            progress(f"waiting for {seat.world_size} ranks at {seat.address}")
            if team.call_roll(ready=ready, remarks=self._remarks()):
                self._trial = self._train(progress)
                if not seat.leads:
                    judge_trial(self._entry, self._trial, self._report)
                team.compare(self._trial, self._remarks())
                team.time_all_reduce(progress)
        except LinkError as error:
            return str(error)
        return None

    def _heeding_signal(self, code: int) -> int:
        """Nothing is launched after a SIGTERM, whatever was found."""
        return _TERMINATED if self._meeting.stopping and not code else code

    @contextmanager
    def _attending(self) -> Iterator[None]:
        """When a rank dies, torchrun sends the rest SIGTERM. That must leave rank 0 the time to say who it was."""

        def stop(*_: object) -> None:
            self._meeting.stopping = True
            if self._is_training:
                self._is_training = False
                raise _StoppedError

        before = signal.signal(signal.SIGTERM, stop)
        try:
            with closing(self._meeting):
                yield
        finally:
            signal.signal(signal.SIGTERM, before)

    def _train(self, progress: Callable[[str], None]) -> Trial:
        try:
            if not self._entry.has_config:
                raise CannotDryRunError("there is no training config to build a stand-in from")
            try:
                self._is_training = True
                if self._meeting.stopping:
                    raise _StoppedError
                return self._team.train(self._python, progress)
            finally:
                self._is_training = False
        except _StoppedError:
            return Trial("skipped", f"it {TOLD_TO_STOP}")
        except CannotDryRunError as error:
            self._obstacle = str(error)
            self._report.notices.append(f"no stand-in: {error}")
            return Trial("skipped", self._obstacle)

    def _remarks(self) -> dict[str, Any]:
        findings = [{name: getattr(finding, name) for name in _SENT_FIELDS} for finding in self._report.findings]
        return {"findings": findings, "obstacle": self._obstacle}

    def _take_in(self, remarks: dict[int, Any]) -> None:
        """What only other ranks found, once for each rule, in the words of the first."""
        known = {(finding.rule, finding.severity) for finding in self._report.findings}
        found: dict[tuple[str, str], dict[int, Any]] = {}
        obstacles: dict[str, list[int]] = {}
        for rank, remark in remarks.items():
            for finding in remark["findings"]:
                found.setdefault((finding["rule"], finding["severity"]), {}).setdefault(rank, finding)
            if remark["obstacle"] not in ("", self._obstacle):
                obstacles.setdefault(remark["obstacle"], []).append(rank)
        for kind, by_rank in found.items():
            if kind not in known:
                first = by_rank[min(by_rank)]
                fields = first | {"message": f"on {name_ranks(by_rank)}: {first['message']}"}
                self._report.findings.append(Reported(None, entry=self._entry.name, **fields))
        self._report.notices += [f"no stand-in on {name_ranks(ranks)}: {why}" for why, ranks in obstacles.items()]
