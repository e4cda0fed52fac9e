"""Knowing less never crashes a rule, and never adds an error."""

import random
from dataclasses import replace

import pytest

from helpers import FIXTURES, write
from pages import CHECKED, RULES, example_check, example_files
from preflight import Fact
from preflight.core.sheet import Group, Sheet
from preflight.engine.api import entries
from preflight.engine.describing import CRASHED
from preflight.engine.judge import judge
from preflight.engine.result import Report
from preflight.engine.workspace import Options, Workspace
from preflight.estimate.budget import budget
from preflight.estimate.device_memory import estimate_memory
from seeds import CASES, SEED

CONFIGS = ["prime/150m.toml", "hf/sft-lora.yaml", "mac/train.toml", "tiny/tiny.toml"]


def errors(entry):
    report = Report()
    judge([entry], report)
    assert not [(finding.rule, finding.message) for finding in report.findings if CRASHED in finding.message]
    return {finding.rule for finding in report.findings if finding.severity == "error"}


def without(entry, name, *, estimate):
    run, machine = entry.run.with_facts({}), entry.machine.copy()
    for part in ("estimate", "budget", "paths", "checkpoints", "invalid"):
        setattr(run, part, getattr(entry.run, part))
    (machine if name.startswith("machine.") else run).sheet[name] = Fact.unknown()
    if estimate:
        run.estimate = estimate_memory(run, machine)
        run.budget = budget(run, machine)
    return replace(entry, run=run, machine=machine)


def known(entry):
    return [fact.name for fact in (*entry.run.sheet.known(), *entry.machine.sheet.known())]


def holds_for_all_rules(entry, count):
    """For a sample of the facts, which a long run widens to all of them."""
    names, before = known(entry), errors(entry)
    for name in random.Random(f"{SEED}{names}").sample(names, min(len(names), count)):
        assert errors(without(entry, name, estimate=True)) <= before, name


@pytest.mark.parametrize("target", [str(FIXTURES / "machines/h100-pod.toml"), "M4 Max 64GB", "T4", "none"])
@pytest.mark.parametrize("config", CONFIGS)
def test_the_fixtures(config, target):
    ((entry,),) = entries([str(FIXTURES / config)], Workspace(Options(target=target)), [])
    holds_for_all_rules(entry, CASES // 20)


@pytest.mark.parametrize("name", CHECKED)
def test_each_rules_examples(name, monkeypatch):
    """The page's own rule is tried without each fact that it reads, since no other can change what it finds."""
    page, read, by_name = RULES[name].page, set(), Sheet.__getitem__

    def by_attribute(group, attribute):
        read.add(f"{type(group).prefix}.{attribute}")
        return object.__getattribute__(group, attribute)

    paths, options = example_check(page)
    for side in ("bad", "good"):
        for file, text in example_files(page, side).items():
            write(file, text)
        for runs in entries(paths, Workspace(options), []):
            own = replace(runs[0], settings=replace(runs[0].settings, select=frozenset([name])))
            with monkeypatch.context() as patch:
                patch.setattr(Sheet, "__getitem__", lambda sheet, fact: read.add(fact) or by_name(sheet, fact))
                patch.setattr(Group, "__getattribute__", by_attribute)
                before = errors(own)
            for fact in read.intersection(known(own)):
                assert errors(without(own, fact, estimate=False)) <= before, (side, fact)
            if CASES > 100:
                holds_for_all_rules(runs[0], CASES // 100)
