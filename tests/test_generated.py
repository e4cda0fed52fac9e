"""What scripts/generate.py writes is current, and true."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest
import tomli

from helpers import ROOT, cli, write


def is_valid(kind, text):
    schema = json.loads((ROOT / f"schemas/{kind}.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema).is_valid(tomli.loads(text))


def test_the_files_are_current():
    done = subprocess.run([sys.executable, ROOT / "scripts/generate.py", "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("kind", "page"), [("settings", "settings.md"), ("machine", "targets.md")])
def test_the_manuals_example_is_valid(kind, page):
    assert is_valid(kind, re.search(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1])


def test_this_machine_is_valid():
    assert is_valid("machine", cli("machine").stdout)


@pytest.mark.parametrize(
    ("kind", "text", "valid"),
    [
        ("machine", 'memory = "1.5tb"', True),
        ("machine", "gpus = []", True),
        ("machine", "memory = 64", False),
        ("machine", 'memory = "64"', False),
        ("machine", "[[gpus]]\ncount = 2", False),
        ("machine", 'os = "plan9"', False),
        ("settings", "facts.model.params = 7e9", True),
        ("settings", 'selct = ["mps"]', False),
        ("settings", 'severity = { mps = "fatal" }', False),
        ("settings", "[[overrides]]\nstrict = true", False),
    ],
)
def test_the_schema_agrees_with_preflight(kind, text, valid):
    command = ["machine", "--target"] if kind == "machine" else ["rules", "--settings"]
    assert (cli(*command, write("file.toml", text)).exit_code == 0) is valid
    assert is_valid(kind, text) is valid


@pytest.mark.parametrize(("rule", "fix"), [("mps-watermark-pair", "yes"), ("mps-other-trainer", "")])
def test_the_index_says_which_rules_have_a_fix(rule, fix):
    assert re.search(rf"(?m)^\| `{rule}` \| \w+ \| (\w*) \|", (ROOT / "docs/rules.md").read_text())[1] == fix
