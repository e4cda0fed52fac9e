"""A check loads only the rules and dialects that can apply, and misses nothing by it."""

import subprocess
import sys
from contextlib import suppress

import pytest

import preflight
import preflight_rules
from helpers import FIXTURES, write
from pages import CHECKED, RULES, example_check, example_files
from preflight.core.keys import NotApplicableError
from preflight.dialects import DIALECTS, dialect_named, recognise
from preflight.engine.api import entries
from preflight.engine.registry import load_rules
from preflight.engine.workspace import Workspace
from preflight.sources.errors import UnreadableError
from preflight.sources.load import format_of, load


def test_a_plain_config_loads_nothing_that_is_slow_or_idle():
    write("sft.yaml", "model_name_or_path: gpt2\nlearning_rate: 2.0e-5\nper_device_train_batch_size: 2")
    code = "import sys, preflight; preflight.check('sft.yaml', target='none'); print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())
    idle = {f"preflight_rules.{name}" for name, needs in preflight_rules.ON_NEED.items() if "hf" not in needs}
    idle.add("preflight.dialects.generic")
    assert "preflight_rules.memory" in loaded
    slow = {"torch", "pydantic", "psutil", "tree_sitter", "difflib", "decimal", "dataclasses"}
    assert not loaded & (idle | slow)


@pytest.mark.parametrize(("module", "needs"), preflight_rules.ON_NEED.items())
def test_a_module_that_waits_for_a_subject_has_no_other(module, needs):
    rules = load_rules().values()
    subjects = {rule.parameters[0] for rule in rules if f".{module}." in f"{rule.function.__module__}."}
    assert subjects <= ({preflight.Run} if isinstance(needs[0], str) else set(needs))


def test_a_rule_that_waits_for_a_framework_does_not_apply_without_it():
    tried = 0
    for name in CHECKED[::3]:
        paths, options = example_check(RULES[name].page)
        for file, text in example_files(RULES[name].page, "bad").items():
            write(file, text)
        for entry, *_ in entries(paths, Workspace(options), []):
            loaded = {rule.name for rule in entry.rules.about(frozenset([preflight.Run, *entry.run.configs]))}
            for rule in RULES.values() if entry.has_config else ():
                if rule.parameters[0] is preflight.Run and rule.name not in loaded:
                    tried += 1
                    with suppress(NotApplicableError):
                        assert not list(rule.function(*(entry.run, entry.machine)[: len(rule.parameters)]))
    assert tried > 100


def test_no_dialect_is_passed_over_for_a_file_that_it_would_claim():
    claimed = set()
    pages = (example_files(RULES[name].page, "good") for name in CHECKED)
    examples = [write(f"{at}/{file}", text) for at, files in enumerate(pages) for file, text in files.items()]
    for path in filter(format_of, [*FIXTURES.rglob("*.*"), *examples]):
        with suppress(UnreadableError):
            document = load(path)
            first = next((each for each in map(dialect_named, DIALECTS) if each.recognises(document)), None)
            assert recognise(document) is first, path
            claimed.add(first and first.name)
    assert len(claimed) > 10
