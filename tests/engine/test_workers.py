"""A large folder is shared among processes, and its report is that of one."""

import os
import subprocess
import sys
import textwrap

import pytest

from helpers import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks only on Linux")

CONFIG = "lr: {lr}\nbatch_size: 8\nepochs: 1\n"
CHECK = """
from preflight.core.errors import PreflightError
from preflight.engine.api import check_paths
from preflight.engine.workspace import Options
from preflight.report import json_output

try:
    report = check_paths(["."], Options(target="none", processes={processes}))
    print(json_output.dumps(json_output.report_fields(report)))
except PreflightError as error:
    print(error)
"""


def python(code):
    """In a process of its own, since one with threads does not fork."""
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def folder():
    for number in range(160):
        write(f"configs/{number:03}.yaml", CONFIG.format(lr="1e-4" if number % 3 else 0.001))


@pytest.mark.usefixtures("folder")
def test_the_report_is_the_same():
    write("configs/150.yaml", "lr: [0.1\nbatch_size: 8\nepochs: 1")
    write("z.sh", "python train.py --config configs/001.yaml")
    alone = python(CHECK.format(processes=1))
    assert alone.count('"yaml-number-as-text"') > 100
    assert python(CHECK.format(processes=3)) == alone


@pytest.mark.usefixtures("folder")
def test_bad_settings_stop_it_as_they_stop_one_process():
    write("z/a.yaml", CONFIG.format(lr=0.1))
    write("z/preflight.toml", 'ignore = ["no-such-rule"]')
    assert python(CHECK.format(processes=3)).startswith("z/preflight.toml:1:11: there is no rule")


WORK = """
import os, time
from preflight.core.secrets import hidden, note_text
from preflight.engine.workers import shared_out

parent = os.getpid()

def work(number):
    if os.getpid() != parent:
        open("started", "w").close()
        {in_worker}
    while not os.path.exists("started"):
        time.sleep(0.01)
    return number, os.getpid() == parent

done = list(shared_out(work, range(8), 2))
assert [number for number, _ in done] == list(range(8))
print(all(is_ours for _, is_ours in done), hidden("correct-horse"))
"""


def test_a_secret_that_a_worker_read_stays_hidden():
    assert python(WORK.format(in_worker="note_text('password: correct-horse')")) == "False *************\n"


@pytest.mark.parametrize("failure", ["os.kill(os.getpid(), 9)", "raise MemoryError", "raise KeyboardInterrupt"])
def test_the_share_of_a_worker_that_fails_is_not_lost(failure):
    assert python(WORK.format(in_worker=failure)) == "True correct-horse\n"


def test_no_worker_outlives_an_interruption():
    code = """
    import os, time
    from preflight.engine.workers import shared_out

    parent = os.getpid()

    def work(_):
        if os.getpid() != parent:
            os.mkdir("next")
            os.mkdir(f"next/{os.getpid()}")
            os.rename("next", "started")
            time.sleep(100)
        while not os.path.exists("started"):
            time.sleep(0.01)
        raise KeyboardInterrupt

    try:
        list(shared_out(work, range(8), 2))
    except KeyboardInterrupt:
        print(*os.listdir("started"))
    """
    assert not os.path.exists(f"/proc/{int(python(code))}")
