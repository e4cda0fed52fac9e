"""A tab in the real shells."""

import os
import select
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from helpers import PREFLIGHT, write

pty = pytest.importorskip("pty")

SHELLS = {
    "bash": ("--norc", 'eval "$(_PREFLIGHT_COMPLETE=bash_source preflight)"'),
    "zsh": ("-f", 'autoload -Uz compinit; compinit -u -D; eval "$(_PREFLIGHT_COMPLETE=zsh_source preflight)"'),
}
LINES = [
    ("check --format=sa", "rif"),
    ("check --format=json --stdin-f", "ilename"),
    ("check --ignore slurm,mps-no-", "cap"),
    ("check --ignore=slurm,mps-no-", "cap"),
    ("check --set model.params=7e9 --target=no", "ne"),
    ("check --env-file=p.t", "oml"),
    ("run --config p.t", "oml"),
    ("dry-run p.t", "oml"),
    ("run -- python train.py --target ./p.t", "oml"),
    ("dry-run p.toml -- python train.py --config=p.t", "oml"),
]
# The shell hands each finished line to this stand-in, which records it.
PROGRAM = """
import os, sys
if "_PREFLIGHT_COMPLETE" not in os.environ:
    print(*sys.argv[1:], file=open("typed", "a"), flush=True)
    sys.exit()
from preflight.cli import main
main(prog_name="preflight")
"""


def set_up(shell):
    """The shell's environment."""
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    os.chmod(write("bin/preflight", f"#!{PREFLIGHT[0]}{PROGRAM}"), 0o755)
    write("p.toml", "")
    return {"PATH": os.path.abspath("bin") + os.pathsep + os.environ["PATH"], "HOME": os.getcwd(), "TERM": "xterm"}


def test_fish_offers_the_whole_word():
    script = ["_PREFLIGHT_COMPLETE=fish_source preflight | source", *(f"complete -C'preflight {a}'" for a, _ in LINES)]
    said = subprocess.run(["fish", "-Nc", "\n".join(script)], env=set_up("fish"), capture_output=True, text=True).stdout
    assert [line.split("\t")[0] for line in said.splitlines()] == ["".join(line).split()[-1] for line in LINES]


@pytest.mark.parametrize("shell", SHELLS)
def test_a_tab_finishes_the_word(shell):
    env, typed = set_up(shell), Path(write("typed", ""))
    flag, setup = SHELLS[shell]
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [shell, flag, "-i"], stdin=theirs, stdout=theirs, stderr=theirs, env=env, start_new_session=True
    )

    def enter(line):
        before, deadline = typed.read_text(), time.monotonic() + 30
        os.write(ours, f"{line}\r".encode())
        while typed.read_text() == before:
            assert time.monotonic() < deadline, line
            if select.select([ours], [], [], 0.02)[0]:
                os.read(ours, 65536)

    try:
        enter(f"{setup}; preflight ready")
        for start, _ in LINES:
            enter(f"preflight {start}\t")
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
    assert typed.read_text().splitlines() == ["ready", *map("".join, LINES)]
