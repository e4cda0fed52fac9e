import os
import subprocess
import sys

import pytest

import preflight
from helpers import FIXTURES, spawn, write


def test_check_from_python():
    report = preflight.check(FIXTURES / "prime/150m.toml", target="4xH100", ignore=["checkpoint"])
    assert [(finding.rule, finding.severity, finding.line) for finding in report.findings] == [
        ("batch-in-tokens", "warning", 11)
    ]
    assert (report.failed(), report.failed(strict=True)) == (False, True)


def test_nothing_to_check_is_never_a_pass():
    with pytest.raises(preflight.PreflightError, match="no training config"):
        preflight.check(write("compose.yaml", "services: {}"))


def test_a_check_imports_nothing_heavy():
    code = f"""
import sys, preflight.cli
preflight.check({str(FIXTURES / "prime/150m.toml")!r}, target="4xH100")
print([name for name in ("torch", "pydantic", "psutil", "pynvml", "yaml") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_python_at_hand_gives_no_error_unless_it_is_named(monkeypatch):
    write("site/transformers-5.20.0.dist-info/METADATA", "")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable))
    write("a.sh", "trl sft --model_name_or_path gpt2 --evaluation_strategy steps")
    write("site/trl-1.20.0.dist-info/METADATA", "")
    assert "warning[removed-key]" in spawn("check", "a.sh").stdout
    assert "error[removed-key]" in spawn("check", "a.sh", "--python", sys.executable).stdout
