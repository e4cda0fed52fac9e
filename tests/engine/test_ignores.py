"""Choosing rules, going past findings and failing on warnings, in scripts and by path."""

import pytest

from helpers import as_json, cli, write
from preflight import Finding, Findings, Run, rule
from preflight.testing import findings_of

RULE = "invalid-value"  # a warning
BAD = "per_device_train_batch_size: 0.5\n"
COMMENT = f"# preflight: ignore[mps, {RULE}] on purpose"
COMMAND = "python train.py \\\n  --per_device_train_batch_size 0.5 \\\n  --seed 1"


def fires(*args):
    return RULE in [finding["rule"] for finding in as_json("check", "--target", "none", *args)["findings"]]


@pytest.mark.parametrize(
    ("script", "is_shown"),
    [
        (COMMAND, True),
        (f"{COMMENT}\n{COMMAND}", False),
        (f"{COMMAND}  {COMMENT}", False),
        (f"{COMMAND}\nls  {COMMENT}", True),
        (f"B=0.5  {COMMENT}\n{COMMAND.replace('0.5', '$B')}", False),
        (f"{COMMENT}\npython train.py a.yaml", False),
    ],
)
def test_a_comment_in_a_script(script, is_shown):
    write("a.yaml", BAD)
    assert fires(write("a.sh", script)) is is_shown


def test_an_override_reaches_a_file_that_a_script_names_unless_a_flag_selects_the_rule():
    write("old/a.yaml", BAD)
    write("new/a.yaml", BAD)
    write("preflight.toml", f'[[overrides]]\npaths = ["old/**"]\nignore = ["{RULE}"]')
    assert not fires(write("a.sh", "python train.py old/a.yaml"))
    assert fires("a.sh", "--select", RULE)
    assert fires(write("b.sh", "python train.py new/a.yaml"))


def test_strict_in_the_settings_goes_by_path_and_flags_win():
    old, new = write("old/a.yaml", BAD), write("new/a.yaml", BAD)
    write("preflight.toml", 'target = "none"\nstrict = true\n[[overrides]]\npaths = ["old"]\nstrict = false')
    given = ([new], [old], [new, "--no-strict"], [old, "--strict"], ["."])
    assert [cli("check", *args).exit_code for args in given] == [1, 0, 0, 1, 1]


def test_the_helper_does_not_take_a_crash_or_an_unknown_fact_for_silence():
    @rule("warning")
    def ours(run: Run) -> Findings:
        if 1 / run.data.workers.value:
            yield Finding("workers")

    with pytest.raises(AssertionError, match=r"data\.workers"):
        findings_of(ours, {"a.toml": "lr = 1\nbatch_size = 1"})
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        findings_of(ours, {"a.toml": "lr = 1\nbatch_size = 1"}, facts={"data.workers": 0})
