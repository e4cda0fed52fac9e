"""Each rule's page is true: its bad example fires, and its good one is checked and stays quiet."""

import re
import shlex

import pytest
import tomli
from pydantic import TypeAdapter

from helpers import as_json, write
from pages import CHECKED, RULES, example_command, example_files
from preflight import Environment, Fact, Machine, Run, Trial
from preflight.core.machine import Gpu
from preflight.engine.gate import Gate
from preflight.engine.workspace import Options
from preflight.report.json_output import report_fields


def gated(rule, command):
    """What `preflight run` finds, without the launch. Other rules would judge this host's own packages."""
    gate = Gate(Options(select=[rule.name]), shlex.split(command.partition(" -- ")[2]))
    gate.check()
    return report_fields(gate.report)


def fires(rule, side):
    files = example_files(rule.page, side)
    if "trial.toml" in files:  # measurements that no CPU can be made to give
        trial = TypeAdapter(Trial).validate_python(tomli.loads(files["trial.toml"]))
        run, machine = Run("generic", Environment()).with_facts({"schedule.steps": 1000}), Machine("one GPU")
        machine.gpus = Fact((Gpu("H100"),), "set")
        subjects = {Trial: trial, Run: run, Machine: machine}
        return bool(list(rule.function(*(subjects[kind] for kind in rule.parameters))))
    for name, text in files.items():
        write(name, text)
    (command,) = re.findall(r"(?m)^    preflight (.*)$", rule.page)
    answer = gated(rule, command) if command.startswith("run ") else as_json(*shlex.split(command))
    assert rule.name not in [item["rule"] for item in answer["not_checked"]]
    if side == "good":
        assert "error" not in [finding["severity"] for finding in answer["findings"]]
    own = [finding for finding in answer["findings"] if finding["rule"] == rule.name]
    assert all(finding["severity"] == rule.severity and finding["help"] for finding in own)
    return bool(own)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("side", ["bad", "good"])
def test_example(name, side):
    assert fires(RULES[name], side) is (side == "bad")


@pytest.mark.parametrize("name", CHECKED)
def test_a_fix_removes_its_finding_adds_no_error_and_settles(name):
    page = RULES[name].page
    for file, text in example_files(page, "bad").items():
        write(file, text)
    command = example_command(page)
    before = as_json(*command)["findings"]
    fixable = [finding for finding in before if finding["rule"] == name and finding["fix"]]
    fixing = [*command, "--select", name, "--fix", "--unsafe-fixes"]
    assert bool(as_json(*fixing)["fixed"]) == bool(fixable)
    after = as_json(*command)["findings"]
    assert not [finding for finding in after if finding["rule"] == name and finding["fix"]]
    assert errors(after) <= errors(before)
    assert not as_json(*fixing)["diff"]


def errors(findings):
    return {finding["rule"] for finding in findings if finding["severity"] == "error"}


@pytest.mark.parametrize("name", RULES)
def test_the_page_names_its_sources(name):
    assert re.search(r"\nSources:\n- \S", RULES[name].page)
