"""The stages of a dry run on many ranks: the roll call, each rank's stand-in, and the all-reduce."""

import math
import socket
import time
from collections import Counter
from typing import Any

from preflight.core.ranks import LATE, AllReduce, Rank, Ranks, name_ranks
from preflight.core.records import replace
from preflight.core.trial import Trial
from preflight.core.units import MIB
from preflight.dryrun.planning import Limits
from preflight.dryrun.ranks.meeting import Meeting, Posts
from preflight.dryrun.ranks.scaling import speed_up, traffic_of
from preflight.dryrun.ranks.share import Share
from preflight.dryrun.trial import Progress, dry_run

BUCKET_BYTES = 25 * MIB  # DistributedDataParallel's
_BUCKETS_IN_CAP = 4  # the backend keeps buffers of its own
_SENDING_SECONDS = 6.0
# Of the time that is left: the rest is for saying who is missing, and for the all-reduce.
_ROLL_CALL_SHARE, _STANDIN_SHARE = 0.95, 0.8
_OF_ROLL = ("host", "gpu", "gpu_id", "driver", "parameters")
_OF_TRIAL = ("outcome", "step_seconds", "not_finite")
_ALWAYS_SHOWN = ("python", "torch")


class Team:
    """Every rank calls the stages in order. What they learn is on rank 0. They raise LinkError, as Meeting does."""

    def __init__(self, meeting: Meeting, share: Share, limits: Limits) -> None:
        self._meeting, self._share, self._limits = meeting, share, limits
        self._posts: Posts = {}
        self._sharers = (1, 1)
        self._cap: int | None = limits.memory
        self._all_reduce: AllReduce | None = None
        self._traffic = traffic_of(share.run)

    def call_roll(self, *, ready: bool, remarks: Any) -> bool:
        """Whether all are here and ready."""
        meeting, gpu, packages = self._meeting, self._share.gpu, self._share.machine.packages
        host, python = socket.gethostname(), meeting.open()
        versions = {name: version.get("") for name, version in packages.versions.items()}
        mine = {
            "host": host,
            "gpu": gpu and gpu.name,
            "gpu_id": gpu.uuid if gpu and "MIG" not in gpu.name else None,  # slices may carry their card's
            "driver": gpu and gpu.driver,
            "parameters": self._share.run.model.params.get(None),
            "cuda": self._share.gpu_index is not None,
            "packages": versions | {"python": python},
            "all_packages": packages.complete,
            "ready": ready,
            "remarks": remarks,
        }
        self._posts = meeting.roll_call(mine, time.monotonic() + _ROLL_CALL_SHARE * meeting.seconds_left())
        roll = {
            "go": sum(post["ready"] for post in self._posts.values()) == meeting.seat.world_size,
            "seconds": _STANDIN_SHARE * meeting.seconds_left(),
            "hosts": Counter(post["host"] for post in self._posts.values()),
            "gpus": self._ranks_by_gpu(),
        }
        roll = meeting.tell("roll", roll)
        self._limits = replace(self._limits, seconds=max(0.1, round(roll["seconds"], 1)))
        self._sharers = roll["hosts"].get(host, 1), roll["gpus"].get(mine["gpu_id"], 1)
        return bool(roll["go"])

    def train(self, python: str, progress: Progress) -> Trial:
        """This rank's stand-in. Raises CannotDryRunError."""
        limits = self._share.limits(self._limits, *self._sharers)
        self._cap = limits.memory
        return dry_run(self._share.run, self._share.machine, python, limits, progress)

    def compare(self, trial: Trial, remarks: Any) -> None:
        mine = {name: getattr(trial, name) for name in _OF_TRIAL} | {"cap": self._cap, "remarks": remarks}
        meeting = self._meeting
        posts = meeting.gather("trained", mine, meeting.deadline)
        for rank, post in self._posts.items():
            post |= posts.get(rank, {})
            if rank not in posts and not meeting.stopping:
                meeting.lost.setdefault(rank, LATE)

    def time_all_reduce(self, progress: Progress) -> None:
        meeting = self._meeting
        order = meeting.tell("order", self._order() if meeting.seat.leads else None)
        if order is None:
            return
        progress("timing an all-reduce")
        backend, seat = order.pop("backend"), meeting.seat
        gpu_index = self._share.gpu_index if backend == "nccl" else None
        posts = meeting.all_reduce(order | {"rank": seat.rank, "world_size": seat.world_size, "gpu_index": gpu_index})
        if meeting.seat.leads and not (meeting.lost or meeting.stopping):  # or the loss is all that there is to say
            self._all_reduce = self._summarise(backend, order, posts)

    def remarks(self) -> Posts:
        """The last that each of the other ranks handed in."""
        return {rank: post["remarks"] for rank, post in sorted(self._posts.items()) if rank}

    def ranks(self, fault: str | None) -> Ranks:
        seat, posts = self._meeting.seat, self._posts
        shown = [*_ALWAYS_SHOWN, *self._differing_packages()]
        members = tuple(
            Rank(
                rank,
                **{name: post.get(name) for name in (*_OF_ROLL, *_OF_TRIAL)},
                packages={
                    name: post["packages"].get(name, "")
                    for name in shown
                    if post["all_packages"] or name in post["packages"]
                },
                lost=self._meeting.lost.get(rank),
            )
            for rank, post in sorted(posts.items())
        )
        missing = tuple(rank for rank in range(seat.world_size) if posts and rank not in posts)
        steps = [member.step_seconds for member in members if member.step_seconds and member.outcome == "completed"]
        reduced, gain = self._all_reduce, None
        if self._traffic and reduced and reduced.seconds and len(steps) == seat.world_size:
            gain = speed_up(self._traffic, steps, reduced.seconds)
        return Ranks(seat.world_size, seat.address, members, missing, fault, reduced, gain)

    def _ranks_by_gpu(self) -> dict[str, int]:
        return Counter(post["gpu_id"] for post in self._posts.values() if post["gpu_id"])

    def _differing_packages(self) -> list[str]:
        lists = [post["packages"] for post in self._posts.values() if post["all_packages"]]
        return sorted(name for name in set().union(*lists) if len({each.get(name, "") for each in lists}) > 1)

    def _order(self) -> dict[str, Any] | None:
        """What all are to send. None if they cannot: NCCL refuses two ranks on one GPU."""
        meeting, posts = self._meeting, self._posts.values()
        is_whole = all("outcome" in post for post in posts) and not (meeting.lost or meeting.stopping)
        if not is_whole or max(self._ranks_by_gpu().values(), default=1) > 1:
            return None
        size = self._traffic.gradient_bytes if self._traffic else BUCKET_BYTES
        largest = max(4, min([BUCKET_BYTES, *(post["cap"] // _BUCKETS_IN_CAP for post in posts if post["cap"])]))
        return {
            "backend": "nccl" if all(post["cuda"] for post in posts) else "gloo",
            "size": size,
            "bucket_size": min(largest, 4 * math.ceil(size / math.ceil(size / largest) / 4)),  # all of one size
            "budget": min(_SENDING_SECONDS, meeting.seconds_left() / 4),
            "seconds": max(1.0, meeting.seconds_left()),
        }

    def _summarise(self, backend: str, order: dict[str, Any], posts: Posts) -> AllReduce:
        gradients = self._traffic.gradient_bytes if self._traffic else None
        # The first to fail is the cause. The others then only lose their peer.
        if failed := next((f"on rank {rank}: {post['fault']}" for rank, post in posts.items() if "fault" in post), ""):
            return AllReduce(backend, failed, gradients)
        if unfinished := self._posts.keys() - posts.keys():
            late = f"on {name_ranks(unfinished)}: it did not finish in the {order['seconds']:.0f} s that were left"
            return AllReduce(backend, late, gradients)
        timing = posts[0]
        rate = timing["timed_bytes"] / timing["seconds"]
        seconds = gradients / rate if gradients else None
        return AllReduce(timing["backend"], None, gradients, timing["timed_bytes"], order["bucket_size"], rate, seconds)
