"""The steps of action.yml, run as a runner would. test_distribution.py runs the one that installs."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
import yaml

from action_steps import run_step
from helpers import FIXTURES, PREFLIGHT, ROOT, write


@pytest.fixture(autouse=True)
def _installed():
    os.chmod(write("temp/preflight/bin/preflight", f'#!/bin/sh\nexec {shlex.join(PREFLIGHT)} "$@"\n'), 0o755)
    write("repo/my configs/a.toml", (FIXTURES / "prime/150m.toml").read_text())


def test_it_annotates_and_sums_up():
    done = run_step("Check", target="4xH100")
    assert done.returncode == 0, done.stderr
    assert "::warning title=preflight (batch-in-tokens),file=my configs/a.toml,line=11," in done.stdout
    assert "\n    2 warnings in my configs/a.toml." in Path("summary.md").read_text()


def test_a_failing_check_still_writes_sarif():
    inputs = {"working-directory": "my configs", "sarif-file": "out/a.sarif", "args": "--select\nbatch\n"}
    assert run_step("Check", target="M4 Max 64GB", strict="true", **inputs).returncode == 1
    (result,) = json.loads(Path("repo/my configs/out/a.sarif").read_text())["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "my%20configs/a.toml"


def test_a_path_is_a_line_and_never_code_or_a_flag():
    odd = ["-v.env", "$(touch ran).env"]
    for name in odd:
        write(f"repo/{name}", "PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.6")
    done = run_step("Check", target="none", paths="\n".join(odd))
    assert (done.returncode, done.stdout.count("::error ")) == (1, 2)
    assert not Path("repo/ran").exists()


@pytest.mark.parametrize(("inputs", "said"), [({"paths": "absent"}, "no such file"), ({"strict": "yes"}, "true or")])
def test_what_cannot_be_done_fails_the_step(inputs, said):
    done = run_step("Check", **inputs)
    assert done.returncode == 2
    assert said in done.stdout + done.stderr


def test_the_manuals_example():
    steps = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1])["steps"]
    Path("repo/my configs").rename("repo/configs")
    assert "file=configs/a.toml" in run_step("Check", **steps[1]["with"]).stdout
    assert "batch-in-tokens" in Path("repo/preflight.sarif").read_text()
