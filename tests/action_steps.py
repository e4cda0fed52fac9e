"""As much of a GitHub runner as action.yml needs. The checkout is the folder `repo`."""

import os
import re
import subprocess
from pathlib import Path

import yaml

from helpers import ROOT


def run_step(name, *, source=ROOT, **given):
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    inputs = {key: each["default"] for key, each in action["inputs"].items()} | given
    (step,) = [step for step in action["runs"]["steps"] if step["name"] == name]

    def filled(text):
        return re.sub(r"\$\{\{ inputs\.([\w-]+) \}\}", lambda match: inputs[match[1]], text)

    places = {
        "GITHUB_ACTION_PATH": source,
        "GITHUB_WORKSPACE": "repo",
        "RUNNER_TEMP": "temp",
        "GITHUB_STEP_SUMMARY": "summary.md",
    }
    env = os.environ | {key: os.path.abspath(path) for key, path in places.items()}
    env |= {key: filled(value) for key, value in step.get("env", {}).items()}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", filled(step["run"])]
    folder = Path("repo", filled(step.get("working-directory", ".")))
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
