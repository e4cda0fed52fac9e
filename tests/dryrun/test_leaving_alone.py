"""A command's dry run leaves things as they were. Each test acts only on its own folder and its own processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from dry_runs import dry_run, eventually, executable, snapshot

from helpers import PREFLIGHT, write
from preflight.dryrun.real import family, landlock, watch

needs_landlock = pytest.mark.skipif(not landlock.version(), reason="this kernel has no Landlock")
PRELUDE = "import atexit, os, shutil, sqlite3, subprocess, sys, tempfile, time\nfrom pathlib import Path\n"
STEPS = """
import torch
weight = torch.nn.Parameter(torch.ones(2))
optimizer = torch.optim.SGD([weight], lr=0.1)
for _ in range({}):
    weight.sum().backward()
    optimizer.step()
"""


@pytest.fixture(autouse=True)
def _project():
    write("out/old.pt", "a week of work")
    write("train.log", "yesterday\n")
    os.symlink("out", "latest")


@pytest.fixture(params=[pytest.param(True, marks=needs_landlock, id="landlock"), pytest.param(False, id="python")])
def _either_guard(request, monkeypatch):
    if not request.param:
        monkeypatch.setattr(landlock, "version", lambda: 0)


def unchanged_by(code, *command):
    write("train.py", PRELUDE + code)
    before = snapshot()
    trial = dry_run("--", *(command or (sys.executable, "train.py")))
    assert snapshot() == before
    return trial


@pytest.mark.parametrize(
    "code",
    [
        "os.remove('out/old.pt')",
        "shutil.rmtree('out', ignore_errors=True)",
        "Path('latest/old.pt').unlink()",
        "os.unlink('latest')",
        "os.rename('out', 'moved')",
        "open('new', 'w').close(); os.replace('new', 'out/old.pt')",
        "os.truncate('out/old.pt', 0)",
        "os.chmod('out/old.pt', 0o600)",
        "os.link('out/old.pt', 'same'); open('same', 'w')",
        "import io; io.FileIO('out/old.pt', 'w')",
        "sqlite3.connect('out/old.pt')",
        "os.system('cd out && rm -f old.pt')",
        "os.system('echo > train.log')",
        "subprocess.run(['mv', 'out', 'moved'])",
        "subprocess.run([sys.executable, '-I', 'other.py'])",
    ],
)
def test_it_is_stopped_before_it_changes_a_file(code, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    trial = unchanged_by(code)
    assert (trial["outcome"], trial["code"], list(trial["found"])) == ("stopped", 1, ["dry-run-no-step"])
    assert "landlock" not in trial["guards"]


@pytest.mark.usefixtures("_either_guard")
def test_it_may_do_as_it_likes_with_its_own_files_and_with_a_copy_of_a_log():
    trial = unchanged_by(
        """
os.makedirs('runs/a/b')
for text in ('first, and longer', 'second'):
    Path('runs/a/b/x.tmp').write_text(text)
os.replace('runs/a/b/x.tmp', 'out/x.json')
assert open('out/x.json').read() == 'second'
Path('runs/a/b/y').touch()
os.rename('runs/a', 'runs/c')
shutil.copytree('runs/c', 'runs/d')
shutil.rmtree('runs/c')
with tempfile.TemporaryDirectory() as folder:
    Path(folder, 'z').touch()
    shutil.move(folder + '/z', 'z')
os.system('mkdir -p made/by/shell')
with open('train.log', 'a') as log:
    log.write('today')
assert open('train.log').read() == 'yesterday\\ntoday'
shutil.copyfile('train.log', 'out/old.pt')
print('all went well')
"""
    )
    assert (trial["output"], trial["left_behind"]) == (["all went well"], [])
    assert trial["diverted"] == [os.path.realpath("train.log"), os.path.realpath("out/old.pt")]


@pytest.mark.parametrize(
    "save",
    ["torch.save({}, '{path}')", "import safetensors.torch as s; s.save_file({'a': torch.ones(1)}, '{path}')"],
    ids=["torch", "safetensors"],
)
def test_native_writers(save):
    saves = "\n".join(save.replace("{path}", path) for path in ("new", "new", "out/old.pt"))
    assert "overwrite " + os.path.realpath("out/old.pt") in unchanged_by("import torch\n" + saves)["detail"]


@needs_landlock
def test_landlock_stops_what_python_cannot_see():
    trial = unchanged_by("import ctypes\nprint(ctypes.CDLL(None).unlink(b'out/old.pt'))")
    assert trial["output"] == ["-1"]
    assert "landlock" in trial["guards"]


@needs_landlock
def test_asking_git_leaves_no_lock():
    author = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "first"]):
        subprocess.run(["git", *words], check=True, capture_output=True)
    os.utime("train.log", (1, 1))  # so that git wants to refresh its index
    unchanged_by("for verb in 'status', 'diff', 'describe --always --dirty': os.system('git ' + verb)")


def test_a_cache_that_holds_the_checkpoints_is_guarded(monkeypatch):
    monkeypatch.setenv("HF_DATASETS_CACHE", os.path.abspath("out"))
    flags = ["--lr", "1e-3", "--batch_size", "8", "--output_dir", "out"]
    assert unchanged_by("os.remove('out/old.pt')", "python", "train.py", *flags)["outcome"] == "stopped"


def test_a_file_of_unknown_origin_is_reported_and_not_removed():
    code = "import ctypes\nos.mkdir('runs')\nopen('runs/mine', 'w')\nctypes.CDLL(None).mkdir(b'runs/other', 0o700)"
    trial = dry_run("--", sys.executable, write("train.py", PRELUDE + code))
    assert (trial["left_behind"], os.listdir("runs")) == ([os.path.realpath("runs")], ["other"])


@pytest.mark.parametrize(
    ("steps", "ending", "outcome"), [(100, "", "completed"), (3, "", "ended"), (3, "os._exit(3)", "crashed")]
)
def test_neither_exit_handlers_nor_the_next_command_run(steps, ending, outcome):
    # A pipe is no file to guard, so it shows whatever ran.
    os.mkfifo("witness")
    reader = os.open("witness", os.O_RDONLY | os.O_NONBLOCK)
    tell = "open('witness', 'w').write('ran')"
    write("after.py", tell)
    write("train.sh", "trap 'python after.py' EXIT\npython train.py\npython after.py")
    handlers = f"import signal\natexit.register(lambda: {tell})\nsignal.signal(15, lambda *_: {tell})\n"
    trial = unchanged_by(handlers + STEPS.format(steps) + ending, "bash", "train.sh")
    assert (trial["outcome"], trial["steps"]) == (outcome, min(steps, 8))
    assert trial["data_wait_seconds"] is None
    assert os.read(reader, 100) == b""
    os.close(reader)


def test_it_does_not_signal_a_process_that_it_did_not_start():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        assert "signal process" in unchanged_by(f"os.kill({bystander.pid}, 15)")["detail"]
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_trackers_are_off_whatever_the_job_asks_for():
    write("wandb.py", "def init(**settings): print(settings['mode'])")
    code = "import wandb\nwandb.init(mode='online')\nprint(os.environ['WANDB_MODE'])"
    assert unchanged_by(code, "env", "WANDB_MODE=online", "python", "train.py")["output"] == ["disabled"] * 2


def test_nothing_is_written_to_the_hub():
    write(
        "huggingface_hub/hf_api.py", "class HfApi:\n    def create_repo(self): pass\ncreate_repo = HfApi().create_repo"
    )
    write("huggingface_hub/__init__.py", "")
    assert "write to the Hub" in unchanged_by("from huggingface_hub.hf_api import create_repo\ncreate_repo()")["detail"]


def test_the_jobs_own_sitecustomize_and_path_still_work(monkeypatch):
    write("site/sitecustomize.py", "print('customised')")
    write("local.py", "print('found')")
    write("src/train.py", "import local")
    write("train.sh", "export PYTHONPATH=$PYTHONPATH:site\npython src/train.py")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert dry_run("--", "bash", "train.sh")["output"] == ["customised", "found"]


def test_a_job_from_which_no_probe_reports_is_killed(monkeypatch):
    monkeypatch.setattr(watch, "PROBE_SECONDS", 0.2)
    trial = unchanged_by("", "bash", "-c", "sleep 600; python train.py")
    assert (trial["code"], list(trial["found"])) == (1, ["dry-run-no-step"])
    assert "no probe had reported" in trial["detail"]


def test_the_timeout():
    trial = dry_run("--timeout", 0.5, "--", sys.executable, write("train.py", "import time\ntime.sleep(600)"))
    assert (trial["code"], list(trial["found"])) == (1, ["dry-run-no-step"])


@pytest.mark.parametrize(("whom", "number"), [("preflight", signal.SIGINT), ("preflight", 9), ("keeper", 9)])
def test_nothing_survives(whom, number):
    executable(
        "daemon.py", "import os, time\nos.setsid()\nif not os.fork():\n    open('ready', 'w')\n    time.sleep(600)"
    )
    write("train.py", PRELUDE + "subprocess.run([sys.executable, 'daemon.py'])\ntime.sleep(600)")
    before = snapshot()
    command = [*PREFLIGHT, "dry-run", "--timeout", "600", "--", "bash", "-c", "python train.py; echo next"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        eventually(Path("ready").exists)
        (keeper,) = psutil.Process(process.pid).children()
        scratch = keeper.children()[0].environ()[family.MARK]
        assert len(family.marked(scratch)) >= 3
        (keeper if whom == "keeper" else process).send_signal(number)
    assert process.returncode
    eventually(lambda: not os.path.exists(scratch))
    assert (family.marked(scratch), snapshot()) == ([], before)
