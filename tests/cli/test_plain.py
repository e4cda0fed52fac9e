"""The usual forms of `check` are read without click, and must do just what they do with it."""

import os
import subprocess
import sys
from pathlib import Path

import click
import psutil
import pytest

from helpers import PREFLIGHT, write
from preflight.cli.checking import check
from preflight.cli.plain import check_plainly, plain_arguments
from preflight.report.style import style, unstyle

WITH_CLICK = [sys.executable, "-c", "from preflight.cli import main; main(prog_name='preflight')"]
WARNED = "lr: 0.1\nbatch_size: 8\nepochs: 1\nwarmup_steps: 010 # é\n"


@pytest.mark.parametrize(
    "words", ["", "a.yaml", "a b --strict", "--hook a", "--target none a", "--target --hook", "--target a --target b"]
)
def test_they_are_read_as_click_reads_them(words):
    paths, options = plain_arguments(["check", *words.split()])
    read, unset = (check.make_context("check", each).params for each in (words.split(), []))
    assert read == unset | options | {"paths": tuple(paths)}


@pytest.mark.parametrize("words", ["", "show a", "check -", "check -h", "check -- a", "check --target", "check --fix"])
def test_other_forms_are_left_to_click(words):
    assert plain_arguments(words.split()) is None


@pytest.mark.parametrize(
    ("words", "env", "code"),
    [
        ("", {}, 0),
        ("a.yaml --strict --target none", {"FORCE_COLOR": "1"}, 1),
        ("a.yaml --target none", {"PYTHONIOENCODING": "ascii"}, 0),
        ("--hook other.json", {}, 0),
        ("absent.yaml", {}, 2),
    ],
)
def test_they_print_and_end_as_with_click(words, env, code):
    write("a.yaml", WARNED)
    write("other.json", "{}")
    ours, theirs = (
        subprocess.run([*start, "check", *words.split()], env=os.environ | env, capture_output=True)
        for start in (PREFLIGHT, WITH_CLICK)
    )
    assert (ours.returncode, ours.stdout, ours.stderr) == (code, theirs.stdout, theirs.stderr)
    assert theirs.returncode == code


def test_a_finding_is_shown_without_the_slow_imports():
    command = [sys.executable, "-X", "importtime", "-m", "preflight", "check", write("a.yaml", WARNED)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "warning[yaml-number-misread]" in result.stdout
    imported = {line.rpartition(" ")[2] for line in result.stderr.splitlines()}
    assert "preflight.cli.output" in imported
    assert not imported & {"click", "inspect", "shutil"}


def test_a_closed_pipe_ends_it_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*PREFLIGHT, "check", write("a.yaml", WARNED)], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (1, b"")


def test_an_interrupt_ends_it_without_a_traceback(monkeypatch, capsys):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("preflight.engine.api.check_paths", interrupted)
    assert check_plainly(["."], target="none") == 1
    assert capsys.readouterr().err == "\nAborted!\n"


def test_the_usual_python_is_asked_once_and_its_answer_is_used():
    write("site/transformers-5.6.0.dist-info/METADATA", "")
    python = write("bin/python", f"#!/bin/sh\necho asked >> asked\necho preflight-path:{Path('site').resolve()}\n")
    os.chmod(python, 0o755)
    write("a.yaml", "model_name_or_path: gpt2\nper_device_train_batch_size: 1\nevaluation_strategy: steps\n")
    environ = os.environ | {"PATH": os.path.abspath("bin"), "VIRTUAL_ENV": ""}
    result = subprocess.run([*PREFLIGHT, "check", "a.yaml"], env=environ, capture_output=True, text=True)
    assert "transformers 5.6.0" in result.stdout
    assert Path("asked").read_text() == "asked\n"


@pytest.mark.parametrize("colour", [None, "red", "green", "yellow", "blue", "cyan"])
def test_colours_are_clicks(colour):
    assert style("a", fg=colour) == click.style("a", fg=colour)
    assert style("a", fg=colour, bold=True) == click.style("a", fg=colour, bold=True)
    assert unstyle(style("a", fg=colour, bold=True)) == "a"


def test_a_python_that_was_not_needed_is_ended(monkeypatch):
    os.chmod(write("bin/python", "#!/bin/sh\nexec /bin/sleep 60\n"), 0o755)
    monkeypatch.setenv("PATH", os.path.abspath("bin"))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    before = set(psutil.Process().children())
    assert check_plainly(["absent.yaml"]) == 2
    assert set(psutil.Process().children()) <= before
