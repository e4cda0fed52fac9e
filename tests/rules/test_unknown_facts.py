"""Knowing less never crashes a rule, and never adds an error."""

from dataclasses import replace

import pytest

from helpers import FIXTURES
from preflight import Fact, Run
from preflight.engine.api import entries
from preflight.engine.judge import judge
from preflight.engine.result import Report
from preflight.engine.workspace import Options, Workspace
from preflight.estimate.device_memory import estimate_memory

CONFIGS = ["prime/150m.toml", "hf/sft-lora.yaml", "mac/train.toml", "tiny/tiny.toml"]


def errors(entry):
    report = Report()
    judge([entry], report)
    assert not [finding.message for finding in report.findings if "the rule itself failed" in finding.message]
    return {finding.rule for finding in report.findings if finding.severity == "error"}


@pytest.mark.parametrize("target", [str(FIXTURES / "machines/h100-pod.toml"), "M4 Max 64GB", "T4", "none"])
@pytest.mark.parametrize("config", CONFIGS)
def test_any_one_fact_unknown(config, target):
    ((entry,),) = entries([str(FIXTURES / config)], Workspace(Options(target=target)), [])
    before = errors(entry)
    for fact in [*entry.run.sheet.known(), *entry.machine.sheet.known()]:
        run, machine = Run(entry.run.dialect, entry.run.env, entry.run.sheet.copy()), entry.machine.copy()
        (machine if fact.name.startswith("machine.") else run).sheet[fact.name] = Fact.unknown()
        run.estimate = estimate_memory(run, machine)
        assert errors(replace(entry, run=run, machine=machine)) <= before, fact.name
