"""Real children: what they measure, and what stops them."""

import os
import signal
import subprocess
import sys
import venv
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from helpers import FIXTURES, PREFLIGHT, as_json, cli, estimate, write
from preflight.core.units import GIB, MIB
from preflight.dryrun import supervisor
from preflight.dryrun.planning import Limits, prepare
from preflight.dryrun.trial import summarise
from preflight.engine.api import entries
from preflight.engine.workspace import Options, Workspace

TINY = str(FIXTURES / "tiny/tiny.toml")


def sets(**facts):
    return [word for name, value in facts.items() for word in ("--set", f"{name.replace('_', '.', 1)}={value}")]


@pytest.fixture
def plan():
    ((entry,),) = entries([TINY], Workspace(Options()), [])
    return prepare(entry.run, entry.machine, Limits()).plan


def fake_python(body):
    os.chmod(write("python", f"#!{sys.executable}\nimport os, sys, time\n{body}"), 0o755)
    return os.path.abspath("python")


def last_event(plan, python, seconds=100):
    return list(supervisor.supervise(plan, python, os.environ, seconds))[-1]


def test_what_it_reports():
    write("torch.py", "raise SystemExit('the working folder must not be on the path')")
    trial = as_json("dry-run", TINY, *sets(data_varying=True))["trial"]
    assert (trial["outcome"], trial["steps"], trial["shapes"]) == ("completed", 9, [[8, 32], [8, 24], [8, 16], [8, 8]])
    assert trial["parameters"] == pytest.approx(115_000, rel=0.01)
    assert trial["step_seconds"] > 0
    assert trial["new_shape_seconds"] >= 0
    assert trial["peak_host_bytes"] > 50 * MIB
    assert (trial["peak_device_bytes"], trial["data_wait_seconds"], trial["not_finite"]) == (None, None, None)
    assert os.listdir() == ["torch.py"]


def test_the_measured_peak_lies_within_the_estimate():
    facts = sets(model_vocab=32_000, batch_micro=4, data_seq_len=512)
    expected, trial = estimate(TINY, *facts, target="local"), as_json("dry-run", TINY, "--steps", 2, *facts)["trial"]
    assert expected["allocated_bytes"] < trial["peak_host_bytes"] < expected["high_bytes"] + GIB // 2  # torch itself


def test_what_cannot_fit_is_not_started():
    python = fake_python("open('started', 'w') if len(sys.argv) > 3 else None")
    huge = sets(model_layers=80, model_hidden=16384, model_ffn=65536)
    result = cli("dry-run", TINY, "--python", python, "--select", "dry-run", *huge)
    assert result.exit_code == 1
    assert "the stand-in was not started on cpu: it needs at least" in result.stdout
    assert not os.path.exists("started")


def test_the_cap_stops_a_run_that_the_lower_bound_let_start():
    answer = as_json(
        "dry-run", TINY, "--max-memory", "600MiB", *sets(model_vocab=32_000, batch_micro=4, data_seq_len=512)
    )
    assert answer["trial"]["outcome"] == "out-of-memory"
    assert "dry-run-out-of-memory" in [finding["rule"] for finding in answer["findings"]]


def test_the_parent_stops_a_child_that_outgrows_its_cap(plan):
    python = fake_python("""print('{"event": "building"}', flush=True)
held = []
for _ in range(100):
    time.sleep(0.05)
    held.append(b"x" * 2**23)""")
    event = last_event(replace(plan, memory_cap=64 * MIB), python)
    assert (event["event"], event["detail"][:17]) == ("out-of-memory", "it was stopped at")


def test_the_parent_stops_a_child_when_the_machine_runs_low(plan, monkeypatch):
    readings = iter([8 * GIB, 4 * GIB, 100 * MIB])
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=next(readings)))
    assert last_event(plan, fake_python("time.sleep(60)"))["detail"] == "it was stopped with 100 MiB of RAM left"
    assert not psutil.Process().children()


def test_a_hanging_child_is_killed_and_that_is_no_pass():
    python = fake_python("time.sleep(600 * (len(sys.argv) > 3))")
    result = cli("dry-run", TINY, "--python", python, "--timeout", 0.5)
    assert result.exit_code == 1
    assert "warning[dry-run-no-step]" in result.stdout
    assert not psutil.Process().children()


def test_a_native_crash_is_reported_with_its_last_words(plan):
    event = last_event(plan, fake_python("print('CUDA error', file=sys.stderr, flush=True); os.kill(os.getpid(), 15)"))
    assert event == {"event": "crashed", "detail": "it ended with signal 15: CUDA error"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_child_does_not_outlive_us(number):
    command = [*PREFLIGHT, "dry-run", TINY, "--steps", "10000", *sets(batch_micro=256)]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as parent:
        assert any("step 1/" in line for line in parent.stderr)
        (child,) = psutil.Process(parent.pid).children()
        parent.send_signal(number)
        parent.wait(timeout=30)
    psutil.wait_procs([child], timeout=5)
    with suppress(psutil.NoSuchProcess):
        assert child.status() == psutil.STATUS_ZOMBIE


def test_without_torch_it_says_what_to_install():
    venv.create("bare")
    result = cli("dry-run", TINY, "--python", "bare")
    assert result.exit_code == 2
    assert "pip install torch" in result.stderr


def test_our_own_torch_serves_when_the_jobs_python_is_only_a_guess(monkeypatch):
    venv.create("bare")
    monkeypatch.setenv("VIRTUAL_ENV", os.path.abspath("bare"))
    answer = as_json("dry-run", TINY)
    assert answer["trial"]["outcome"] == "completed"
    assert "used preflight's own" in answer["notices"][0]


def test_a_new_shapes_cost_is_its_first_step_less_its_second(plan):
    times = [((8, 32), 9.0), ((8, 32), 0.2), ((8, 32), 0.3), ((8, 24), 3.7), ((8, 24), 0.2)]
    steps = [{"event": "step", "shape": shape, "seconds": seconds, "not_finite": None} for shape, seconds in times]
    trial = summarise(plan, [*steps, {"event": "done"}])
    assert (trial.step_seconds, trial.new_shape_seconds) == pytest.approx((0.25, 3.5))
