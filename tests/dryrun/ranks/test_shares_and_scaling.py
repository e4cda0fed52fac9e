"""What one rank gets of its host, what the ranks send, and NCCL as far as mocks of torch's own functions go."""

from unittest import mock

import pytest
import torch

from helpers import FIXTURES, write
from preflight.core.ranks import name_ranks
from preflight.core.units import GIB
from preflight.dryrun.planning import Limits, prepare
from preflight.dryrun.ranks.scaling import Traffic, speed_up, traffic_of
from preflight.dryrun.ranks.seat import Seat
from preflight.dryrun.ranks.share import take_share
from preflight.dryrun.standin import collective, device
from preflight.engine.api import entries
from preflight.engine.workspace import Options, Workspace

TINY = str(FIXTURES / "tiny/tiny.toml")
CUDA = {"hardware.device": "cuda"}
TWO_GPUS = 'gpus = [{ name = "H100 80GB" }, { name = "A100 40GB" }]'


def share(facts, gpus="gpus = []", local_rank=0):
    target = write("host.toml", f'memory = "64 GiB"\n{gpus}')
    ((entry,),) = entries([TINY], Workspace(Options(target=target, facts=facts)), [])
    return take_share(entry.run, entry.machine, Seat(local_rank, 4, local_rank, "127.0.0.1", 1))


def test_ranks_on_one_host_divide_its_cap():
    own = share({})
    assert own.limits(Limits(memory=8 * GIB), on_host=4, on_gpu=1).memory == 2 * GIB
    assert 15 * GIB < own.limits(Limits(), on_host=4, on_gpu=1).memory < 16 * GIB


@pytest.mark.parametrize(("local_rank", "index", "gibs"), [(0, 0, 80), (1, 1, 40), (2, 0, 80)])
def test_a_rank_has_the_whole_of_its_own_gpu(local_rank, index, gibs):
    own = share(CUDA | {"hardware.index": 0}, TWO_GPUS, local_rank)
    plan = prepare(own.run, own.machine, own.limits(Limits(), on_host=4, on_gpu=1)).plan
    assert (plan.device, plan.gpu_index, own.gpu_index) == ("cuda", index, index)
    assert plan.memory_cap == pytest.approx(gibs * GIB, rel=0.02)
    assert own.limits(Limits(), on_host=4, on_gpu=2).memory == plan.memory_cap // 2


@pytest.mark.parametrize(
    ("facts", "all_reduces"),
    [
        ({"parallel.sharding": "none"}, 1),
        ({"parallel.sharding": "gradients"}, 2.5),
        ({"parallel.sharding": "full"}, 6),
        ({"parallel.model_split": 2}, None),
    ],
)
def test_what_a_step_of_four_passes_sends(facts, all_reduces):
    run = share({"batch.accumulation": 4, **facts}).run
    traffic = traffic_of(run)
    assert (traffic.gradient_bytes, traffic.passes, traffic.all_reduces) == (4 * run.model.params.value, 4, all_reduces)


def test_only_what_trains_is_sent():
    assert traffic_of(share({"lora.rank": 4}).run).gradient_bytes == 4 * 2 * 2 * 4 * (64 + 64)
    assert traffic_of(share({"model.frozen": True}).run) is None


@pytest.mark.parametrize(
    ("passes", "steps", "sending", "bounds"),
    [
        (1, [3, 3, 3, 3], 1, (3, 4)),  # all of it can hide behind the backward pass
        (1, [3, 3, 3, 3], 9, (1, 1.2)),
        (9, [3, 3, 3, 3], 9, (3, 108 / 34)),
        (1, [3, 3, 3, 6], 0, (2, 2)),
    ],
)
def test_the_speed_up(passes, steps, sending, bounds):
    gain = speed_up(Traffic(1, passes, 1, 2 / 3), steps, sending)
    assert (gain.low, gain.high) == pytest.approx(bounds)


def test_ranks_in_words():
    assert [name_ranks(ranks) for ranks in ([3], [6, 0, 1, 2])] == ["rank 3", "ranks 0-2, 6"]
    assert name_ranks(range(0, 40, 2)).endswith("12, 14 and 12 more")


@pytest.fixture
def group(monkeypatch):
    """A world of one, in which the sum of a tensor is itself."""
    monkeypatch.setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")
    with (
        mock.patch.object(torch.distributed, "init_process_group", autospec=True) as join,
        mock.patch.object(torch.distributed, "all_reduce", autospec=True) as all_reduce,
        mock.patch.object(torch.distributed, "is_nccl_available", return_value=True),
        mock.patch.object(collective, "open_device", autospec=True, return_value=device.Cpu()) as open_device,
    ):
        yield join, all_reduce, open_device


@pytest.mark.parametrize(("budget", "timed"), [(1e12, 4000), (0, 400)])
def test_nccl_gets_the_ranks_gpu_and_never_more_than_a_bucket(group, budget, timed):
    join, all_reduce, open_device = group
    result = collective.time_all_reduce(None, 0, 1, 3, size=4000, bucket_size=400, budget=budget, seconds=9)
    assert (result["backend"], result["timed_bytes"], join.call_args.args) == ("nccl", timed, ("nccl",))
    open_device.assert_called_once_with("cuda", 3)
    assert max(call.args[0].nbytes for call in all_reduce.call_args_list) == 400


@pytest.mark.usefixtures("group")
def test_a_wrong_sum_is_a_fault():
    with pytest.raises(RuntimeError, match="came back wrong"):
        collective.time_all_reduce(None, 0, 2, None, size=8, bucket_size=8, budget=1, seconds=9)
