"""Ranks as threads, with a dictionary for their store, so that each way of going wrong takes a moment."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from helpers import FIXTURES
from preflight.core.fact import Fact
from preflight.core.machine import Gpu, Packages
from preflight.core.trial import Trial
from preflight.core.units import MIB
from preflight.dryrun.planning import Limits
from preflight.dryrun.ranks import meeting, team
from preflight.dryrun.ranks.link import LinkError
from preflight.dryrun.ranks.seat import Seat
from preflight.engine import ranks
from preflight.engine.gate import Gate
from preflight.engine.workspace import Options
from preflight.report.ranks import ranks_text

TINY = str(FIXTURES / "tiny/tiny.toml")
HEALTHY = Trial(steps=3, step_seconds=0.5)
here = threading.local()  # the part that this thread's rank plays


class DictLink:
    """Does what the liaison does, without torch."""

    def __init__(self, *_):
        self.part, self.store, self._attending = here.part, here.part.store, None
        self.part.link = self

    def ask(self, verb, *arguments):
        self._answer = getattr(self, verb)(*json.loads(json.dumps(arguments)))

    def answer(self, _):
        return self._answer

    def open(self, *_):
        return "3.12.0"

    def put(self, key, value):
        self.store[key] = value

    def get(self, keys):
        return json.loads(json.dumps({key: self.store[key] for key in keys if key in self.store}))

    def attend(self, _, *farewell):
        self._attending = farewell

    def all_reduce(self, key, _, order):
        self.part.order = order
        if self.part.reduced:
            self.store[key] = self.part.reduced

    def close(self):
        if self._attending:
            self.store.setdefault(*self._attending)


def stand_in(run, machine, python, limits, progress):
    here.part.limits = limits
    return here.part.train(here.part)


@pytest.fixture
def play(monkeypatch):
    monkeypatch.setattr(ranks, "Link", DictLink)
    monkeypatch.setattr(ranks, "signal", SimpleNamespace(SIGTERM=signal.SIGTERM, signal=set_handler))
    monkeypatch.setattr(team, "dry_run", stand_in)
    monkeypatch.setattr(meeting, "_POLL_SECONDS", 0.002)
    monkeypatch.setattr(meeting, "SILENCE_SECONDS", 1000)
    store = {}

    def play(*changes, world_size=None, facts=None, **limits):
        parts = [
            part_of(rank, store, facts or {}, **change) for rank, change in enumerate(changes) if change is not None
        ]
        with ThreadPoolExecutor(len(parts)) as pool:
            list(pool.map(lambda part: act(part, world_size or len(changes), Limits(**limits)), parts))
        return parts

    return play


def set_handler(_, handler):
    here.part.terminate = handler


def part_of(rank, store, facts, packages=None, gpu=None, own_facts=None, **changes):
    gate = Gate(Options(facts=own_facts or facts), config=TINY)
    entry, _ = gate.for_one_rank()
    entry = replace(entry, machine=entry.machine.copy())
    versions = {"torch": "2.13.0", "numpy": "2.0"} | (packages or {})
    entry.machine.packages = Packages({name: Fact(text, "measured") for name, text in versions.items()}, complete=True)
    if gpu:
        entry.machine.all_gpus = entry.machine.gpus = Fact((gpu,), "measured")
    usual = {"train": lambda _: HEALTHY, "ready": True, "trial": None, "limits": None, "order": None}
    usual["reduced"] = {"backend": "gloo", "timed_bytes": 1000, "seconds": 1e-4}
    return SimpleNamespace(rank=rank, store=store, entry=entry, report=gate.report, **(usual | changes))


def act(part, world_size, limits):
    def conclude(trial):
        part.trial = trial
        return int(part.report.failed(strict=True))

    here.part = part
    seat = Seat(part.rank, world_size, 0, "127.0.0.1", 1, store_is_up=True)
    gate = ranks.RankGate(part.entry, "python", part.report, seat, limits)
    part.code = gate.run(lambda _: None, conclude, ready=part.ready)


def said(part):
    return [f"{finding.severity}[{finding.rule}] {finding.message}" for finding in part.report.findings]


def die(part):
    part.link.close()
    raise LinkError("dead")


def test_only_rank_0_concludes_and_an_earlier_meeting_in_the_store_is_passed_over(play):
    assert [part.code for part in play({}, {"packages": {"torch": "1"}}, {})] == [1, 1, 1]
    first, *others = parts = play({}, {}, {}, memory=300 * MIB)
    assert ([part.code for part in parts], said(first), [part.trial for part in others]) == ([0, 0, 0], [], [None] * 2)
    assert [part.limits.memory for part in parts] == [100 * MIB] * 3
    found = first.trial.ranks
    assert found.all_reduce.seconds == pytest.approx(found.all_reduce.gradient_bytes / 1e7)
    assert found.speed_up.high == pytest.approx(3)
    assert found.worked_together
    assert "2.7x to 3.0x over one rank" in ranks_text(found)


def test_buckets_keep_within_the_cap(play):
    for part in play({}, {}, facts={"model.vocab": 100_000}, memory=16 * MIB):
        assert part.order["bucket_size"] <= 2 * MIB < part.order["size"]


def test_ranks_that_never_arrive_are_named_and_nothing_is_trained(play):
    (first,) = play({}, world_size=3, seconds=0.1)
    assert said(first) == ["warning[dry-run-rank-missing] ranks 1-2 of 3 never arrived at 127.0.0.1:1"]
    assert (first.code, first.limits, first.trial.outcome) == (1, None, "skipped")


def test_without_rank_0_the_others_conclude_for_themselves(play):
    (second,) = play(None, {}, seconds=0.1)
    assert second.code == 1
    assert said(second)[0].endswith("rank 0 did not answer in time")


@pytest.mark.parametrize("dead", [0, 1])
def test_a_rank_that_dies_is_named_by_another(play, monkeypatch, dead):
    lead = ranks.RankGate._lead
    monkeypatch.setattr(ranks.RankGate, "_lead", lead if dead else lambda self, *given: self._go_through(print, True))
    parts = play(*({"train": die} if rank == dead else {} for rank in range(2)))
    (finding,) = said(parts[1 - dead])
    assert finding.startswith("warning[dry-run-rank-missing]")
    assert f"rank {dead} " in finding
    assert "died" in finding
    assert parts[1 - dead].code == 1


def test_a_rank_with_no_heartbeat_has_stopped_answering(monkeypatch):
    monkeypatch.setattr(meeting, "SILENCE_SECONDS", 0.2)
    here.part = SimpleNamespace(store={})
    first = meeting.Meeting(Seat(0, 2, 0, "127.0.0.1", 1), DictLink(), 100)
    monkeypatch.setattr(first, "_call", lambda verb, *arguments: getattr(here.part.link, verb)(*arguments))
    first.present = {0, 1}
    assert (first.gather("trained", "mine", first.deadline), first.lost) == ({0: "mine"}, {1: "stopped answering"})


def test_a_rank_that_lives_but_hands_in_nothing_is_a_finding(play, monkeypatch):
    def stall(part):
        while not any("verdict" in key for key in list(part.store)):
            time.sleep(0.01)
        return HEALTHY

    gather = meeting.Meeting.gather
    monkeypatch.setattr(meeting.Meeting, "gather", lambda self, name, mine, _: gather(self, name, mine, until=0))
    first, second = play({}, {"train": stall})
    assert said(first)[0].endswith("ran out of time during the dry run")
    assert (first.code, second.code) == (1, 1)


def test_a_sigterm_to_one_rank_stops_all(play):
    first, second = play({}, {"train": lambda part: part.terminate()})
    assert (first.code, second.code, second.trial) == (1, 143, None)
    assert "got SIGTERM" in said(first)[0]


def test_what_other_ranks_find_is_in_rank_0s_report_once(play):
    crashing = {"train": lambda _: Trial("crashed", "ECC error")}
    first, *others = play({}, crashing, crashing)
    assert said(first) == [
        "warning[dry-run-crashed] on ranks 1-2: the stand-in crashed on cpu after 0 steps: ECC error"
    ]
    assert [part.code for part in others] == [1, 1]
    assert first.trial.ranks.speed_up is None


def test_one_rank_that_failed_its_check_holds_back_every_stand_in(play):
    parts = play({}, {"ready": False})
    assert [part.limits for part in parts] == [None, None]
    assert not parts[0].trial.ranks.worked_together


def test_the_ranks_are_compared(play):
    usual = Gpu("H100", memory=2**36, driver="580", uuid="a")
    odd = {"gpu": replace(usual, name="A100", driver="535", uuid="b"), "packages": {"torch": "2.9.0", "rich": "1"}}
    odd["train"] = lambda _: replace(HEALTHY, step_seconds=2.0)
    first, _ = play({"gpu": usual}, odd, facts={"hardware.device": "cuda"})
    assert [text.replace(f" on {first.trial.ranks.members[0].host}", "") for text in said(first)] == [
        "warning[dry-run-ranks-differ] the GPUs differ: H100 for rank 0; A100 for rank 1",
        "warning[dry-run-ranks-differ] torch differs: 2.13.0 for rank 0; 2.9.0 for rank 1",
        "note[dry-run-ranks-differ] the drivers differ: 580 for rank 0; 535 for rank 1",
        "note[dry-run-ranks-differ] the ranks have different versions of rich",
        "note[dry-run-rank-slow] a step takes up to 2.00 s for rank 1, and 0.50 s for the others",
    ]
    assert first.order["gpu_index"] == 0


def test_a_stale_copy_of_the_config_shows(play):
    first, _ = play({}, {"own_facts": {"model.layers": 3}})
    (finding,) = said(first)
    assert "[dry-run-ranks-differ] the models' parameters differ" in finding


def test_two_ranks_on_one_gpu_share_its_cap_and_send_nothing(play):
    same = {"gpu": Gpu("H100", memory=2**36, uuid="a")}
    first, _ = play(same, same, facts={"hardware.device": "cuda"})
    assert [finding.rule for finding in first.report.findings] == ["dry-run-shared-gpu"]
    assert (first.limits.memory, first.order) == (2**35, None)


def test_one_ranks_fault_in_the_all_reduce_is_not_waited_out(play, monkeypatch):
    monkeypatch.setattr(meeting, "_LAST_WORDS_SECONDS", 0)
    first, second = play({"reduced": None}, {"reduced": {"fault": "no eth9"}})
    assert said(first) == ["warning[dry-run-all-reduce-failed] the all-reduce on gloo failed on rank 1: no eth9"]
    assert second.code == 1
