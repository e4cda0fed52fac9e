"""`preflight check .`"""

import gc
import json
import os
import subprocess
import weakref
from pathlib import Path
from unittest import mock

import pytest

from helpers import as_json, cli, write
from preflight import Run, check
from preflight.engine.collect import collect
from preflight.engine.workspace import Options, Workspace
from preflight.sources.load import load

CONFIG = "lr: 0.1\nbatch_size: 8\nepochs: 1"


def entries(*paths):
    return [run["entry"] for run in as_json("show", "--target", "none", *paths)["runs"]]


def test_it_finds_configs_and_scripts_and_passes_over_the_rest():
    write("alone.yaml", CONFIG)
    write("named.yaml", CONFIG)
    write("base.yaml", CONFIG)
    write("child.yaml", "_base_: base.yaml\nlr: 0.2")
    write("job.sbatch", "python train.py --config named.yaml --deepspeed ds.json")
    write("ds.json", '{"zero_optimization": {"stage": 2}}')
    write("launch", "#!/usr/bin/env bash\nsbatch job.sbatch")
    write("install.sh", "pip install torch")
    write("compose.yaml", "services: {}")
    write("train.py", "print()")
    write("runs/1/args.yaml", CONFIG)
    write("runs/1/events.out.tfevents.1", "")
    assert entries(".") == ["alone.yaml", "child.yaml", "launch"]
    assert entries("named.yaml", "job.sbatch") == ["named.yaml", "job.sbatch"]


def test_a_hydra_primary_stays_a_run_beside_its_experiments():
    write("conf/train.yaml", f"defaults: [{{optim: adam}}, {{experiment: null}}]\n{CONFIG}")
    write("conf/optim/adam.yaml", "eps: 0.1")
    write("conf/experiment/fast.yaml", "# @package _global_\ndefaults: [{override /optim: adam}]\nlr: 0.2")
    assert entries(".") == ["conf/train.yaml", "conf/experiment/fast.yaml"]


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        (".", ["a.yaml", "sub/keep.tmp.yaml"]),
        ("sub", ["sub/keep.tmp.yaml"]),
        ("out", ["out/c.yaml"]),  # named on purpose
    ],
)
def test_gitignore(top, expected):
    write(".git/info/exclude", "mine.yaml")
    write(".gitignore", "out/\n*.tmp.yaml\n!\n\\")
    write("sub/.gitignore", "!keep.tmp.yaml\n/a.yaml")
    for name in ("a", "mine", "b.tmp", "out/c", "sub/a", "sub/d.tmp", "sub/keep.tmp"):
        write(f"{name}.yaml", CONFIG)
    assert entries(top) == expected


@pytest.mark.parametrize(
    ("init", "version", "top"),
    [((), 2, "."), ((), 3, "."), ((), 4, "."), (("--object-format=sha256",), 2, "."), ((), 2, "linked")],
)
def test_a_tracked_file_is_checked_though_a_pattern_ignores_it(init, version, top):
    def git(*words):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *words], check=True, capture_output=True
        )

    tracked = ["a.tmp.yaml", f"recipes/deep/{'long' * 40}.yaml", "recipes/deep/é.yaml"]
    write(".gitignore", "recipes/\n*.tmp.yaml\nout/\n!mine.yaml")
    for name in (*tracked, "b.tmp.yaml", "recipes/deep/mine.yaml", "out/c.yaml", "a.txt"):
        write(name, CONFIG)
    git("init", *init)
    git("add", "--force", ".gitignore", *tracked)
    git("commit", "--no-gpg-sign", "--no-verify", "-m", "Add")
    git("add", "--intent-to-add" if version == 3 else "--verbose", "a.txt")
    git("update-index", f"--index-version={version}")
    if top != ".":
        git("worktree", "add", top)
    assert entries(top) == [os.path.normpath(f"{top}/{name}") for name in tracked]


@pytest.mark.parametrize("index", [b"", b"DIRC\0\0\0\4\xff\xff\xff\xff" + b"\xff" * 5000, b"DIRC\0\0\0\2\0\0\0\1"])
def test_a_damaged_index_tracks_nothing(index):
    write(".gitignore", "b.yaml")
    write("a.yaml", CONFIG)
    write("b.yaml", CONFIG)
    Path(".git").mkdir()
    Path(".git/index").write_bytes(index)
    assert entries(".") == ["a.yaml"]


def test_a_folder_that_cannot_be_listed_is_named(monkeypatch):
    def scandir(path, usual=os.scandir):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return usual(path)

    write("all/a.yaml", CONFIG)
    write("all/locked/b.yaml", CONFIG)
    monkeypatch.setattr(os, "scandir", scandir)
    assert check("all", target="none").notices == ["all/locked was not checked: permission denied"]


def test_a_folder_with_no_training_says_so():
    write("install.sh", "pip install torch")
    result = cli("check", "--target", "none", ".")
    assert result.exit_code == 0
    assert "no training command was found in install.sh" in result.output


def test_a_folders_runs_are_let_go_as_they_are_judged():
    for number in range(60):
        write(f"{number}.yaml", "learning_rate: 0.001\nbatch_size: 8\nepochs: 3\n")
    alive = weakref.WeakSet()

    def count(files):
        alive.update(runs[0] for runs in files)
        return [len(alive)] * len(files)

    counts = list(collect(Workspace(Options(target="none")), ["."], [], pytest.fail, count))
    assert (len(counts), max(counts)) == (60, 16)


def test_a_judged_run_needs_no_search_for_garbage():
    def runs_alive():
        return sum(type(each) is Run for each in gc.get_objects())

    for number in range(60):
        write(f"{number}.yaml", "model_name_or_path: gpt2\nlearning_rate: 0.001\nper_device_train_batch_size: 8")
    gc.collect()
    gc.disable()
    try:
        before = runs_alive()
        assert check(".", target="1xH100").runs == 60
        assert runs_alive() == before
    finally:
        gc.enable()


def test_a_long_list_of_data_is_not_parsed():
    write("a.yaml", CONFIG)
    write("data.json", json.dumps([{"lr": 0.1, "epochs": 1}] * 2000))
    write("long.json", json.dumps({"lr": 0.1, "batch_size": 8, "names": ["name"] * 5000}))
    with mock.patch("preflight.engine.finding_runs.load", wraps=load) as loading:
        assert entries(".") == ["a.yaml", "long.json"]
    assert [call.args[0] for call in loading.call_args_list] == ["a.yaml", "long.json"]
