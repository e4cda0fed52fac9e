"""The gate, as real processes."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import FIXTURES, PREFLIGHT, spawn, write

TINY = (FIXTURES / "tiny/tiny.toml").read_text()
LATE_SAVE = TINY.replace("save_every = 10", "save_every = 30")
TRAIN = [sys.executable, FIXTURES / "tiny/train.py", "--config", "tiny.toml"]
MARK = [sys.executable, "mark.py"]


@pytest.fixture(autouse=True)
def _project():
    write("preflight.toml", 'ignore = ["checkpoint-storage-ephemeral"]')  # the tests may well run in a container
    write("mark.py", "open('started', 'w')")


def test_check_dry_run_and_launch_a_real_trainer():
    write("tiny.toml", TINY)
    assert spawn("check", "--strict", "tiny.toml").returncode == 0
    done = spawn("run", "--", *TRAIN)
    assert done.returncode == 0, done.stderr
    assert "dry run: step 3/8" in done.stderr
    assert "Dry run of the command on cpu" in done.stderr
    assert "(estimated: " in done.stderr
    assert "0 not checked" in done.stderr
    losses = [float(line.rpartition(" ")[2]) for line in done.stdout.splitlines()]  # stdout is the trainer's alone
    assert losses[-1] < losses[0]
    assert sorted(os.listdir("runs/tiny")) == ["step-10.pt", "step-20.pt", "step-30.pt"]


@pytest.mark.parametrize(
    ("text", "rule", "past_all"),
    [
        (LATE_SAVE, "first-save-too-late", "--no-strict"),
        (TINY + "[oops", "syntax-error", "--force"),
        (TINY.replace('"cpu"', '"cuda"'), "device-missing", "--force"),
        (TINY.replace('"fp32"', '"16-true"'), "dry-run-not-finite", "--no-strict"),
    ],
    ids=["warning", "syntax", "hardware", "dry-run"],
)
def test_a_bad_config_never_starts_the_trainer(nvml, text, rule, past_all):
    write("tiny.toml", text)
    flags = ["--stand-in", "--ignore", "pure-fp16-adam"]  # so that the dry run is what finds it
    done = spawn("run", *flags, "--", *TRAIN, **nvml("healthy"), CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout) == (1, "")
    assert not Path("runs").exists()  # the first thing that the trainer makes
    assert f"to go past it: --ignore {rule}" in done.stderr
    assert f"preflight run {past_all} --" in done.stderr


@pytest.mark.parametrize("flags", [["--force"], ["--no-strict"], ["--ignore", "first-save-too-late"]])
def test_each_way_past_works(flags):
    done = spawn("run", "--no-dry-run", *flags, "--", *MARK, write("tiny.toml", LATE_SAVE))
    assert done.returncode == 0
    assert Path("started").exists()


def test_no_strict_does_not_pass_an_error():
    assert spawn("run", "--no-strict", "--config", write("tiny.toml", "[oops"), "--", *MARK).returncode == 1
    assert not Path("started").exists()


@pytest.mark.parametrize(
    ("text", "words", "starts"),
    [
        (LATE_SAVE, ["@tiny.toml"], False),
        (LATE_SAVE, ["--cfg=tiny.toml"], False),
        (LATE_SAVE, ["tiny.toml", "--save-every", "5"], True),
        (LATE_SAVE, ["tiny.toml", "train.max_steps=900"], True),
        (LATE_SAVE, ["tiny.toml", "often.toml"], True),
        (TINY, ["tiny.toml", "--train.save_every=30"], False),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_the_run_that_is_judged_is_the_one_that_starts(text, words, starts):
    write("tiny.toml", text)
    write("often.toml", "[train]\nsave_every = 5")
    spawn("run", "--no-dry-run", "--", *MARK, *words)
    assert Path("started").exists() is starts


def test_it_becomes_the_command():
    script = 'echo $$ "$1" "$EXTRA" "$(cat)"; exit 7'
    command = [*PREFLIGHT, "run", "--env-file", write("a.env", "EXTRA=yes"), "--", "sh", "-c", script, "sh", "--force"]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    stdout, stderr = process.communicate("input", timeout=60)
    assert (process.returncode, stdout) == (7, f"{process.pid} --force yes input\n")
    assert "no training config was found" in stderr
    assert "not checked for want of a readable training config" in stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE])
def test_signals_are_the_commands(number):
    command = [*PREFLIGHT, "run", "--", "sh", "-c", "echo ready; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(timeout=30) == -number


def test_the_environment_is_checked(nvml):
    config = write("a.toml", 'device = "cuda"\nlr = 1e-3')
    command = ["run", "--no-dry-run", "--", "env", "CUDA_VISIBLE_DEVICES=9", *MARK, config]
    assert "CUDA_VISIBLE_DEVICES hides every GPU" in spawn(*command, **nvml("healthy")).stderr
    assert not Path("started").exists()


def test_a_job_for_another_machine_is_not_judged_by_this_one():
    os.mkdir("bin")
    os.symlink(shutil.which("echo"), "bin/sbatch")
    config = FIXTURES / "prime/150m-fixed.toml"
    done = spawn("run", "--", "sbatch", "job.sh", config, PATH=f"{Path('bin').absolute()}:{os.environ['PATH']}")
    assert (done.returncode, done.stdout) == (0, f"job.sh {config}\n")
    assert "no dry run: sbatch starts the job somewhere else" in done.stderr


def test_what_cannot_be_dry_run_is_said_and_launched():
    done = spawn("run", "--", *MARK, write("a.toml", 'device = "cpu"\nlr = 1e-3'))
    assert "no dry run: model.params is unknown" in done.stderr
    assert Path("started").exists()


def test_a_crash_of_the_real_command_stops_the_launch():
    write("train.py", "open('started', 'w')\nraise ValueError('no such column')")
    done = spawn("run", "--", sys.executable, "train.py")
    assert done.returncode == 1
    assert "the command crashed before its first step: ValueError: no such column" in done.stderr
    assert not Path("started").exists()


def test_a_wrapper_that_cannot_be_guarded_starts_once_after_a_stand_in():
    write("tiny.toml", TINY)
    write("count", "")
    write("job.sh", f"echo once >> count\n{sys.executable} mark.py --config tiny.toml")
    done = spawn("run", "--", "bash", "job.sh")
    assert done.returncode == 0, done.stderr
    assert "the command itself was not dry-run: `> count` (job.sh:1) writes to count" in done.stderr
    assert "Dry run of a stand-in on cpu: 3 steps" in done.stderr
    assert Path("count").read_text() == "once\n"


def test_a_missing_command():
    done = spawn("run", "--", "no-such-trainer")
    assert done.returncode == 2
    assert "no-such-trainer: there is no such command" in done.stderr


@pytest.mark.parametrize(("flags", "starts"), [(["--force"], True), ([], False)])
def test_force_goes_past_a_bug_of_ours(flags, starts):
    broken = "from preflight.engine.gate import Gate; Gate.check = None; from preflight.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", broken, "run", *flags, "--", *MARK], capture_output=True, text=True)
    assert Path("started").exists() is starts
    assert "TypeError" in done.stderr
    assert "Traceback" not in done.stderr
