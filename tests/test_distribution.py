"""The project as others get it: a wheel, an action and a hook. scripts/install_matrix.py tries the other ways."""

import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from action_steps import run_step
from helpers import FIXTURES, ROOT, write

SHIPPED = ("preflight", "rules", "pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml")


def commit_all(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-q", "-m", "files"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)


@pytest.fixture
def checkout():
    """A copy of the working tree, so that building leaves nothing in the real one."""
    folder = Path("checkout").absolute()
    folder.mkdir()
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


def test_the_wheel_holds_every_file(checkout):
    sources = [path.relative_to(checkout).as_posix() for path in checkout.glob("*/**/*") if path.is_file()]
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", "wheels", checkout], check=True)
    (wheel,) = Path("wheels").glob("train_preflight-*.whl")
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == {f"preflight_{name}" if name.startswith("rules/") else name for name in sources}


def test_as_the_action_installs_it_without_torch(checkout, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    write("repo/.env", "PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.6")
    done = run_step("Install preflight", source=checkout)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(checkout)
    assert "::error title=preflight (mps-watermark-pair)" in run_step("Check", target="none").stdout
    matrix = runpy.run_path(str(ROOT / "scripts/install_matrix.py"))
    matrix["put_to_work"](Path("temp/preflight/bin").absolute(), has_torch=False)


def test_the_hook_under_real_pre_commit(checkout):
    commit_all(checkout)
    write("user/.github/workflows/ci.yml", "on: push\njobs: {test: {steps: [{run: make}]}}")
    write("user/compose.yaml", "services: {web: {image: nginx}}")
    write("user/chart/deployment.yaml", "{{- if .Values.enabled }}\nkind: {{ .Values.kind }}\n{{- end }}")
    write("user/configs/150m.toml", (FIXTURES / "prime/150m-fixed.toml").read_text())
    commit_all("user")

    def hook():
        subprocess.run(["git", "add", "-A"], cwd="user", check=True)
        command = [sys.executable, "-m", "pre_commit", "try-repo", checkout, "--all-files", "--color", "never"]
        env = os.environ | {"PRE_COMMIT_HOME": os.path.abspath("cache")}
        done = subprocess.run(command, cwd="user", env=env, capture_output=True, text=True)
        assert "- hook id: preflight" in done.stdout, done.stdout + done.stderr
        return done.returncode, done.stdout.partition("- duration:")[2].partition("\n")[2].partition("- exit code")

    assert hook() == (0, ("", "", ""))

    write("user/configs/150m.toml", (FIXTURES / "prime/150m.toml").read_text())
    code, (said, _, _) = hook()
    assert code == 0
    assert "warning[batch-in-tokens]" in said

    write("user/.env", "PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.6")
    code, (_, _, said) = hook()
    assert code == 1
    assert "error[mps-watermark-pair]" in said
    assert "yaml" not in said
