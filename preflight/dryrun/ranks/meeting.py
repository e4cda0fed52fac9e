"""Ranks hand things to rank 0, and hear from it, with a limit to every wait.

torch's collectives cannot say which rank they are waiting for, so this goes through the store. Every rank makes the
same calls in the same order.
"""

import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from preflight.core.ranks import DIED, SILENT, TOLD_TO_STOP
from preflight.dryrun.ranks.link import Link, LinkError
from preflight.dryrun.ranks.seat import Seat

SILENCE_SECONDS = 20.0  # without a heartbeat, after which a rank counts as lost
_POLL_SECONDS = 0.05
_LAST_WORDS_SECONDS = 3.0  # in which to learn who went first. torchrun kills 30 s after its SIGTERM
_PARTING_SECONDS = 10.0

Posts = dict[int, Any]


class Meeting:
    """Its methods raise LinkError when the store, or rank 0, is out of reach."""

    def __init__(self, seat: Seat, link: Link, seconds: float) -> None:
        self.seat, self._link = seat, link
        self.deadline = time.monotonic() + seconds
        self.lost: dict[int, str] = {}  # with how
        self.present: set[int] = set()
        self.stopping = False  # set from a signal handler
        self._session = ""
        self._broken = False
        self._beats: dict[int, tuple[int | None, float]] = {}  # the last count, and when it was first seen
        self._greeted: set[str] = set()

    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def open(self) -> str:
        """Returns the version of the job's Python.

        torchrun's store outlives restarts and earlier dry runs, so rank 0 names a fresh session, and gives that name
        only in answer to a fresh greeting.
        """
        seat, seconds = self.seat, self.seconds_left()
        python: str = self._call(
            "open", seat.host, seat.port, seat.leads and not seat.store_is_up, max(1.0, seconds), seconds=seconds
        )
        token = uuid.uuid4().hex
        if seat.leads:
            self._session = token
        else:
            self._call("put", f"hello/{seat.rank}", token)
            while not (welcome := self._call("get", [f"welcome/{token}"])):
                if self.stopping or not self.seconds_left():
                    raise LinkError("rank 0 did not answer in time")
                self._pause()
            (self._session,) = welcome.values()
        self._call("attend", self.key("beat"), self.key("gone"), DIED)
        return python

    def key(self, name: str, rank: int | None = None) -> str:
        return f"{self._session}/{name}/{self.seat.rank if rank is None else rank}"

    def roll_call(self, mine: Any, until: float) -> Posts:
        """As `gather`, of all who come in time. Only they are waited for from here on."""
        self._call("put", self.key("arrived"), mine)
        posts: Posts = {}
        while self.seat.leads:
            absent = [rank for rank in range(self.seat.world_size) if rank not in posts]
            for token in set(self._call("get", [f"hello/{rank}" for rank in absent]).values()) - self._greeted:
                self._call("put", f"welcome/{token}", self._session)
                self._greeted.add(token)
            posts |= self._read("arrived", absent)
            if len(posts) == self.seat.world_size or self.stopping or time.monotonic() > until:
                break
            self._pause()
        self.present = set(posts)
        return posts

    def gather(self, name: str, mine: Any, until: float) -> Posts:
        """On rank 0, what each rank had handed in by then. Elsewhere nothing."""
        self._call("put", self.key(name), mine)
        return self._collect(name, until) if self.seat.leads else {}

    def all_reduce(self, order: dict[str, Any]) -> Posts:
        """As `gather`, of the timings. One rank's fault leaves the others hanging, so they are not waited for."""
        self._call("all_reduce", self.key("reduced"), f"{self._session}/group", order)

        def has_failed(posts: Posts) -> bool:
            return bool(self.lost) or any("fault" in post for post in posts.values())

        return self._collect("reduced", self.deadline, has_failed) if self.seat.leads else {}

    def tell(self, name: str, mine: Any) -> Any:
        """Rank 0's value, on every rank."""
        if self.seat.leads:
            self._call("put", self.key(name), mine)
            return mine
        while not self.stopping:
            self._take_pulse([0])
            if told := self._read(name, [0]):
                return told[0]
            if 0 in self.lost:  # while it lives, its own timeout bounds this wait
                raise LinkError(f"rank 0 {self.lost[0]}")
            self._pause()
        raise LinkError(f"rank {self.seat.rank} {TOLD_TO_STOP}")

    def part(self, code: int) -> int:
        """Rank 0's exit code, on every rank.

        Nobody goes before all have heard it, since a launcher kills the rest when one fails. The others then wait for
        rank 0 to go, or the real job could join a store that is about to close.
        """
        code = int(self.tell("verdict", code))
        with suppress(LinkError):
            until = time.monotonic() + _PARTING_SECONDS
            self.gather("heard", True, until)
            is_ours = not self.seat.store_is_up  # then only the end of the connection shows that the port is free
            while not (self.seat.leads or self.stopping) and time.monotonic() < until + _PARTING_SECONDS:
                if self._read("gone", [0]) and not is_ours:
                    break
                self._pause()
        return code

    def withdraw(self) -> str | None:
        """After a SIGTERM. Returns how rank 0 was lost, if it went without a verdict and so may be the cause."""
        until = time.monotonic() + _LAST_WORDS_SECONDS
        with suppress(LinkError):
            self._call("put", self.key("gone"), TOLD_TO_STOP)
            while self._session and time.monotonic() < until:
                self._take_pulse([0])
                if self._read("verdict", [0]):
                    break
                if 0 in self.lost:
                    return self.lost[0]
                self._pause()
        return None

    def close(self) -> None:
        self._link.close()

    def _collect(self, name: str, until: float, has_failed: Callable[[Posts], bool] = lambda _: False) -> Posts:
        posts: Posts = {}
        while True:
            self._take_pulse(self.present - {0})
            posts |= self._read(name, self.present - posts.keys())
            if self.stopping or has_failed(posts):
                until = min(until, time.monotonic() + _LAST_WORDS_SECONDS)
            if self.present <= {*posts, *self.lost} or time.monotonic() > until:
                return posts
            self._pause()

    def _take_pulse(self, ranks: Iterable[int]) -> None:
        living = [rank for rank in ranks if rank not in self.lost]
        beats, now = self._read("beat", living), time.monotonic()
        patience = min(SILENCE_SECONDS, _LAST_WORDS_SECONDS - 1) if self.stopping else SILENCE_SECONDS
        for rank in living:
            if rank not in self._beats or self._beats[rank][0] != beats.get(rank):
                self._beats[rank] = beats.get(rank), now
            elif now - self._beats[rank][1] > patience:
                self.lost[rank] = SILENT
        self.lost |= self._read("gone", living)

    def _pause(self) -> None:
        """The more ranks there are, the less often each may ask, since one store answers them all."""
        time.sleep(_POLL_SECONDS * (1 if self.seat.leads else min(20, max(1, self.seat.world_size / 32))))

    def _read(self, name: str, ranks: Iterable[int]) -> Posts:
        keys = {self.key(name, rank): rank for rank in ranks}
        return {keys[key]: value for key, value in self._call("get", list(keys)).items()}

    def _call(self, verb: str, *arguments: object, seconds: float | None = None) -> Any:
        if self._broken:  # a late answer would be taken for the next
            raise LinkError("the connection was lost")
        self._broken = True
        until = time.monotonic() + (SILENCE_SECONDS if seconds is None else seconds)
        self._link.ask(verb, *arguments)
        while time.monotonic() < until:
            with suppress(TimeoutError):
                answer = self._link.answer(_POLL_SECONDS)
                self._broken = False
                return answer
            if self.stopping:
                until = min(until, time.monotonic() + _LAST_WORDS_SECONDS)
        raise LinkError(f"rank {self.seat.rank} {TOLD_TO_STOP}" if self.stopping else "there was no answer in time")
