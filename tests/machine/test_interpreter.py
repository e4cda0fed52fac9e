import os

import pytest

from helpers import write
from preflight.machine.interpreter import import_path


def answering(path, answer):
    os.chmod(write(path, f"#!/bin/sh\necho preflight-path:{answer}\n"), 0o755)


@pytest.mark.parametrize(
    ("local", "variables", "expected"),
    [
        (None, {}, "3.11.7"),
        ("llm\r\n3.11.7\n", {}, "llm"),
        ("llm", {"PYENV_VERSION": "3.11.7"}, "3.11.7"),
        ("3.11", {}, "shim"),  # pyenv works out the newest
        ("system", {}, "shim"),
        ("", {}, "shim"),
        ("# llm", {}, "shim"),
        ("llm/../../../project/own", {}, "shim"),
        (None, {"PYENV_VERSION": "llm:3.11.7"}, "shim"),
        (None, {"PYENV_DIR": "/"}, "shim"),
        (None, {"PYENV_ROOT": "/elsewhere"}, "shim"),
    ],
)
def test_pyenvs_shim_is_spared_where_its_choice_is_plain(monkeypatch, local, variables, expected):
    root = os.path.abspath("pyenv")
    answering("pyenv/shims/python", "shim")
    answering("project/own/bin/python", "own")
    for version in ("3.11.7", "llm"):
        answering(f"pyenv/versions/{version}/bin/python", version)
    write("pyenv/version", "3.11.7\n")
    if local is not None:
        write("project/.python-version", local)
    monkeypatch.chdir("project/own")
    assert import_path(f"{root}/shims/python", {"PYENV_ROOT": root} | variables, tuple) == [expected]


def test_pyenv_goes_up_through_the_link_by_which_the_folder_was_entered(monkeypatch):
    root, linked = os.path.abspath("pyenv"), os.path.abspath("project/runs")
    for version in ("3.11.7", "llm"):
        answering(f"pyenv/versions/{version}/bin/python", version)
    write("pyenv/version", "3.11.7")
    write("project/.python-version", "llm")
    os.mkdir("scratch")
    os.symlink("../scratch", linked)
    monkeypatch.chdir(linked)
    assert import_path(f"{root}/shims/python", {"PYENV_ROOT": root, "PWD": linked}, tuple) == ["llm"]
    assert import_path(f"{root}/shims/python", {"PYENV_ROOT": root, "PWD": root}, tuple) == ["3.11.7"]
