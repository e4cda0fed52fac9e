"""A trainer that checks itself, as a real process."""

import json
import os
import re
import subprocess
import sys

import pytest

import preflight
from helpers import FIXTURES, ROOT, write

TRAINER = """
import json, preflight
report = preflight.check({}this_process=True)
print(json.dumps({{finding.rule: [finding.severity, finding.file] for finding in report.findings}}))
"""
FSDP = ["--model_name_or_path", "gpt2", "--per_device_train_batch_size", "2", "--fsdp", "full_shard"]
TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "4", "RANK": "0", "LOCAL_RANK": "0"}


def found(*argv, config="", **env):
    write("train.py", TRAINER.format(config and f"{config!r}, "))
    done = subprocess.run([sys.executable, *argv], env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def _prime():
    write("a.toml", (FIXTURES / "prime/150m.toml").read_text())


@pytest.mark.usefixtures("_prime")
@pytest.mark.parametrize("start", [["train.py"], ["-u", "-m", "train"]])
def test_its_command_line_counts(start):
    assert found(*start, "@a.toml")["batch-in-tokens"][1] == "a.toml"
    assert "batch-in-tokens" not in found(*start, "@a.toml", "--optim.batch_size", "512")


@pytest.mark.usefixtures("_prime")
def test_a_config_that_the_command_does_not_name():
    assert "batch-in-tokens" in found("train.py", config="a.toml")


def test_its_environment_counts(nvml):
    env = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:true", **nvml("healthy")}
    assert "allocator-setting-refused" in found("train.py", *FSDP, **env)


@pytest.mark.parametrize("env", [TORCHRUN, {"ACCELERATE_USE_FSDP": "true"}, {"SLURM_STEP_NUM_TASKS": "8"}])
def test_a_launcher_is_known_by_its_variables(env):
    assert "sharding-without-launcher" in found("train.py", *FSDP)
    assert "sharding-without-launcher" not in found("train.py", *FSDP, **env)


def test_the_processes_are_those_of_the_launcher(nvml):
    many = TORCHRUN | {"WORLD_SIZE": "64", "LOCAL_WORLD_SIZE": "32"}
    one = TORCHRUN | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1"}
    assert "more-ranks-than-gpus" in found("train.py", *FSDP, **many, **nvml("healthy"))
    assert "more-ranks-than-gpus" not in found("train.py", *FSDP, **one, **nvml("healthy"))


def test_there_is_one_config():
    with pytest.raises(preflight.PreflightError, match="at most one"):
        preflight.check("a.toml", "b.toml", this_process=True)


def test_the_manuals_example_stops_a_trainer():
    section = (ROOT / "docs/commands.md").read_text().partition("### In a trainer")[2]
    write("train.py", re.search(r"```python\n(.*?)```", section, re.DOTALL)[1] + "print('training')")
    config = write("a.toml", (FIXTURES / "tiny/tiny.toml").read_text())
    command = [sys.executable, "train.py", "--config", config]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "training\n"
    write(config, "[oops")
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "syntax-error" in done.stderr
