"""Real ranks, on gloo over loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
import torch

from helpers import FIXTURES, PREFLIGHT, write
from preflight.dryrun.child import child_command

TINY = str(FIXTURES / "tiny/tiny.toml")
PATIENT = ["--timeout", "300"]
JOB = """
import os, torch, torch.distributed as dist
if "RANK" not in os.environ:
    os.environ.update(RANK=os.environ["SLURM_PROCID"], WORLD_SIZE=os.environ["SLURM_STEP_NUM_TASKS"])
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
os.write(1, f"the job summed {total.item()}\\n".encode())
dist.barrier()
dist.destroy_process_group()
"""


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    started = []

    def start(*command, **env):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, env=os.environ | env, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.Error):
                    member.kill()
        process.communicate()


def task(rank, port):
    """The variables of one of the two tasks of an srun step."""
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NODELIST": "127.0.0.1"}
    return step | {
        "SLURM_PROCID": str(rank),
        "SLURM_LOCALID": str(rank),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
    }


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_under_torchrun_there_is_one_report_and_the_job_meets_in_the_same_store(start, port):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", port]
    gate = ["-m", "preflight", "run", "--config", TINY, "--max-memory", "2GiB", *PATIENT]
    launcher = start(*torchrun, *gate, sys.executable, write("job.py", JOB))
    out, err = launcher.communicate(timeout=400)
    assert (launcher.returncode, out) == (0, "the job summed 2.0\n" * 2), err
    for once in ("capped at 1.0 GiB", "2 of 2 ranks met", "0.4 MiB of gradients in", "over one rank", "Launching."):
        assert err.count(once) == 1, err


def test_under_srun_the_port_is_free_again_for_the_job(start, port):
    command = [*PREFLIGHT, "run", *PATIENT, "--", sys.executable, write("job.py", JOB)]
    tasks = [start(*command, **task(rank, port)) for rank in range(2)]
    (first_out, report), (second_out, second_err) = (each.communicate(timeout=400) for each in tasks)
    assert ([each.returncode for each in tasks], first_out + second_out) == ([0, 0], "the job summed 2.0\n" * 2), report
    assert "no stand-in: there is no training config" in report
    assert "all-reduce on gloo" in report
    assert "Launching" not in second_err


def test_a_killed_rank_is_named_even_as_the_launcher_stops_rank_0(start, port):
    command = [*PREFLIGHT, "dry-run", TINY, "--format", "json", "--steps", "10000", *PATIENT]
    first, second = (start(*command, **task(rank, port)) for rank in range(2))
    assert any("starting a stand-in" in line for line in first.stderr)
    orphans = psutil.Process(second.pid).children()
    second.kill()
    while any(map(is_alive, orphans)):  # they go by themselves
        time.sleep(0.05)
    first.terminate()
    answer = json.loads(first.communicate(timeout=400)[0])
    (finding,) = answer["findings"]
    assert (first.returncode, finding["rule"]) == (1, "dry-run-rank-missing")
    assert finding["message"] == f"rank 1 on {socket.gethostname()} died during the dry run"
    assert [member["lost"] for member in answer["trial"]["ranks"]["members"]] == [None, "died"]


def test_a_rank_that_dies_with_a_question_unanswered_still_leaves_word(port):
    store = torch.distributed.TCPStore("127.0.0.1", int(port), is_master=True, wait_for_workers=False)
    command = child_command(sys.executable, "liaison")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as liaison:
        for request in (["open", ["127.0.0.1", int(port), False, 300]], ["attend", ["beat", "gone", "died"]]):
            print(json.dumps(request), file=liaison.stdin, flush=True)
            assert "fault" not in next(line for line in liaison.stdout if line.strip())
        liaison.stdout.close()  # a dying process closes its pipes one after the other
        print(json.dumps(["get", [["beat"]]]), file=liaison.stdin, flush=True)
        with suppress(subprocess.TimeoutExpired):
            liaison.wait(2)
    assert store.check(["preflight/gone"])
    assert store.get("preflight/gone") == b'"died"'
