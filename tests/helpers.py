"""What the tests share. Each test runs in an empty folder of its own (conftest.py)."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from click.testing import CliRunner

from preflight.cli import main

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
PREFLIGHT = [sys.executable, "-m", "preflight"]

# A billion-parameter model for a home-grown trainer, with nothing wrong.
BILLION = """
[model]
n_layers = 34
d_model = 1536
n_heads = 24
d_ff = 6144
vocab_size = 32000
attention = "eager"

[data]
max_tokens = 8192
max_len = 512

[train]
precision = "bf16"
optimizer = "adamw"
lr = 3e-5
warmup_steps = 2000
max_steps = 50000
save_every = 1000
"""


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return str(name)


def cli(*args):
    """The command line, in this process."""
    result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
    assert "preflight itself failed" not in result.output
    assert "a bug in preflight" not in result.output
    return result


def spawn(*args, **env):
    """The command line, in a process of its own."""
    command = [*PREFLIGHT, *map(str, args)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=200)


def as_json(verb, *args):
    result = cli(verb, "--format", "json", *args)
    assert result.exit_code in (0, 1), result.output
    answer = json.loads(result.stdout)
    assert not [f for f in answer.get("findings", ()) if " itself failed" in f["message"]]
    return answer


def findings(*args, target="none"):
    return {finding["rule"]: finding for finding in as_json("check", "--target", target, *args)["findings"]}


def severities(*args, target="none"):
    return {rule: finding["severity"] for rule, finding in findings(*args, target=target).items()}


def shown(*args, target="none"):
    return as_json("show", "--target", target, *args)["runs"][0]


def facts(*args, target="none"):
    return {name: fact["value"] for name, fact in shown(*args, target=target)["facts"].items()}


def estimate(*args, target):
    return as_json("estimate", "--target", target, *args)["runs"][0]


def edited(fixture, *changes):
    """A copy of a fixture, in which each pair's first text is replaced with its second."""
    text = (FIXTURES / fixture).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return write(Path(fixture).name, text)
