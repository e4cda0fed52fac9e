"""One bad file never costs the report of another."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from helpers import as_json, write
from preflight.cli import main

GOOD = "lr = 3e-4\nbatch_size = 8\nmax_steps = 100\nwarmup_steps = 900"


def invoke(*args):
    return CliRunner().invoke(main, [*args, "--target", "none"], catch_exceptions=False)


@pytest.fixture(params=["finding_runs.read_file", "entry.resolve", "judge.crowds"])
def _bug(request, monkeypatch):
    """A failure in reading, resolving or judging, for bad.toml alone."""
    module, name = request.param.split(".")
    module = __import__(f"preflight.engine.{module}", fromlist=[name])
    working = getattr(module, name)

    def failing(*args, **named):
        if "bad.toml" in repr(args[0]):
            raise ZeroDivisionError("division by zero")
        return working(*args, **named)

    monkeypatch.setattr(module, name, failing)
    write("bad.toml", GOOD)
    write("good.toml", GOOD)


@pytest.mark.usefixtures("_bug")
@pytest.mark.parametrize("paths", [["bad.toml", "good.toml"], ["."], ["--hook", "bad.toml", "good.toml"]])
def test_a_bug_is_a_warning_that_names_the_file(paths):
    found = json.loads(invoke("check", "--format", "json", *paths).stdout)["findings"]
    (fault,) = [each for each in found if each["rule"] == "internal-error"]
    assert (fault["entry"], fault["severity"]) == ("bad.toml", "warning")
    assert "ZeroDivisionError at test_faults.py" in fault["message"]
    assert "good.toml" in [each["entry"] for each in found]


def test_with_nothing_else_checked_it_is_no_pass(monkeypatch):
    monkeypatch.setattr("preflight.engine.entry.resolve", lambda *_, **__: 1 / 0)
    for verb in ("check", "show", "estimate"):
        result = invoke(verb, write("a.toml", GOOD))
        assert result.exit_code == 2
        assert "a.toml was not checked, since preflight itself failed on it" in result.stderr


def test_any_other_bug_is_one_line(monkeypatch):
    monkeypatch.setattr("preflight.engine.collect.candidates", lambda _: 1 / 0)
    result = invoke("check", ".")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)


UNREADABLE = {
    "not a regular file": os.mkfifo,
    "too many levels of symbolic links": lambda name: os.symlink(name, name),
    "no such file": lambda name: os.symlink("gone", name),
    "not text": lambda name: Path(name).write_bytes(bytes(range(256))),
    "larger than 1 MiB": lambda name: Path(name).write_bytes(b"#" * (2**20 + 1)),
}


@pytest.mark.parametrize("cause", UNREADABLE)
@pytest.mark.parametrize("name", ["a.yaml", "a.env", "a.sh", "a.py"])
def test_a_file_that_cannot_be_read(name, cause):
    UNREADABLE[cause](name)
    os.symlink(".", "loop")
    write("good.toml", GOOD)
    write("names.sh", f"source {name}\nbash {name}\npython {name} --config {name} --deepspeed {name} --lr 3 @{name}")
    named = as_json("check", name, "good.toml", "--target", "none")
    assert [notice for notice in named["notices"] if notice.startswith(f"{name} was not") and cause in notice]
    for answer in (named, as_json("check", ".", "--target", "none")):
        assert "good.toml" in [finding["entry"] for finding in answer["findings"]]
