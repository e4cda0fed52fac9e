"""Which variables make a process one rank of several. Nothing here connects."""

import os

import pytest

from preflight.dryrun.planning import CannotDryRunError
from preflight.dryrun.ranks.seat import Seat, find_seat, first_host

TORCHRUN = (
    "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 MASTER_ADDR=head MASTER_PORT=1234 "
    "TORCHELASTIC_RUN_ID=none TORCHELASTIC_USE_AGENT_STORE=True"
)
BATCH = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=4 SLURM_JOB_NODELIST=gpu[07-10]"
STEP = f"{BATCH} SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NODELIST=gpu[08-09] SLURM_PROCID=3 SLURM_LOCALID=1"
EXPORTED = "RANK=0 WORLD_SIZE=4 MASTER_ADDR=head MASTER_PORT=1234"


def seat(variables):
    return find_seat(dict(word.split("=") for word in variables.split()))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (TORCHRUN, Seat(5, 8, 1, "head", 1234, store_is_up=True)),
        (f"{STEP} {TORCHRUN}", Seat(5, 8, 1, "head", 1234, store_is_up=True)),
        (f"{BATCH} {TORCHRUN}", Seat(5, 8, 1, "head", 1234, store_is_up=True)),
        ("RANK=1 WORLD_SIZE=2 MASTER_ADDR=head", Seat(1, 2, None, "head", 29500)),
        (STEP, Seat(3, 4, 1, "gpu08", 20072)),
        (f"{STEP} {EXPORTED}", Seat(3, 4, 1, "head", 1234)),  # the batch script's RANK is 0 on every task
        (f"{STEP} {EXPORTED} RANK=9 LOCAL_RANK=2 WORLD_SIZE=16", Seat(9, 16, 2, "head", 1234)),
    ],
)
def test_one_of_several(variables, expected):
    assert seat(variables) == expected


@pytest.mark.parametrize(
    "variables",
    [
        "",
        BATCH,
        f"{BATCH} {EXPORTED}",
        f"{STEP} SLURM_STEP_ID=4294967290",  # salloc's shell
        f"{STEP} SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0",
        f"{STEP} WORLD_SIZE=1",
        f"{TORCHRUN} RANK=0 WORLD_SIZE=1",
        "WORLD_SIZE=8 MASTER_ADDR=head",
        "RANK=0 WORLD_SIZE=8",
        "RANK=first WORLD_SIZE=many MASTER_ADDR=head",
    ],
)
def test_alone(variables):
    assert seat(variables) is None


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_shell_from_srun_is_alone_but_not_a_step_started_in_it(monkeypatch, on_terminal):
    monkeypatch.setattr(os, "isatty", lambda _: on_terminal)
    assert (seat(f"{STEP} SLURM_PTY_PORT=1") is None) == on_terminal


@pytest.mark.parametrize(("change", "words"), [("RANK=8", "rank 8 of only 8"), ("MASTER_PORT=70000", "no port")])
def test_nonsense_is_named(change, words):
    with pytest.raises(CannotDryRunError, match=words):
        seat(f"{TORCHRUN} {change}")


@pytest.mark.parametrize(
    ("nodes", "first"), [("a", "a"), ("a1,b2", "a1"), ("g[07-09,12],c1", "g07"), ("r[2,4]n[010-020]-ib", "r2n010-ib")]
)
def test_the_first_host_of_a_list(nodes, first):
    assert first_host(nodes) == first
