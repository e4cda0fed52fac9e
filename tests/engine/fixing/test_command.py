"""`check --fix`, `--diff` and `--unsafe-fixes`."""

import codecs
import os
import subprocess
from pathlib import Path

import pytest

from helpers import as_json, cli, write
from preflight.catalog.mps import HIGH, LOW

BAD, GOOD = f"# cap\n{HIGH}=0.7\n", f"# cap\n{HIGH}=0.7\n{LOW}=0.5\n"
PLUGIN = """
from preflight import *

@rule("{severity}")
def {name}(run: Run) -> Findings:
    workers = run.data.workers
    if {test}:
        yield Finding("workers", at=[workers], fix={fix})
"""


def check(*args):
    return cli("check", "--target", "none", *args)


def with_rules(*rules):
    """Each is a severity, a test of the workers and the number that its fix sets."""
    fixes = ["None" if value is None else f"Fix(SetValue(workers, {value}), safe=True)" for *_, value in rules]
    texts = [
        PLUGIN.format(severity=severity, name=f"ours_{number}", test=f"workers.value {test}", fix=fixes[number])
        for number, (severity, test, _) in enumerate(rules)
    ]
    write("ours.py", "".join(texts))
    write("preflight.toml", 'plugins = ["ours.py"]')
    return write("a.toml", "lr = 1e-4\nbatch_size = 8\nnum_workers = 1\n")


def test_a_finding_says_that_it_is_fixable_and_fix_mends_it():
    result = check(write("a.env", BAD))
    assert "= fix: with --fix\n" in result.stdout
    assert "Fixable: 1 with --fix." in result.stdout
    assert as_json("check", "a.env", "--target", "none")["findings"][0]["fix"] == "safe"
    result = check("a.env", "--fix")
    assert (result.exit_code, Path("a.env").read_text()) == (0, GOOD)
    assert result.stdout.startswith("fixed[mps-watermark-pair]: a.env: ")
    assert os.listdir() == ["a.env"]


def test_diff_writes_nothing_and_gives_a_patch():
    result = check(write("a.env", BAD.strip()), "--diff", "--fix")
    assert (result.exit_code, Path("a.env").read_text()) == (1, BAD.strip())
    subprocess.run(["git", "apply", "-p0"], input=result.stdout, text=True, check=True)
    assert Path("a.env").read_text() == GOOD.strip()
    assert (check("a.env", "--diff").exit_code, check("a.env", "--diff").stdout) == (0, "")


def test_an_unsafe_fix_needs_its_flag():
    result = check(write("a.env", f"{HIGH}=7\n"), "--fix")
    assert (result.exit_code, Path("a.env").read_text()) == (1, f"{HIGH}=7\n")
    assert "1 with --fix --unsafe-fixes" in result.stdout
    assert check("a.env", "--unsafe-fixes").exit_code == 2
    assert check("a.env", "--fix", "--unsafe-fixes").exit_code == 0
    assert Path("a.env").read_text() == f"{HIGH}=0.7\n{LOW}=0.5\n"


@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_encoding_line_endings_mode_and_symlink_are_kept(mark, encoding):
    def encoded(text):
        return mark + f"# \N{ROCKET}\n{text}".replace("\n", "\r\n").encode(encoding)

    real = Path("real.env")
    real.write_bytes(encoded(BAD))
    real.chmod(0o750)
    Path("a.env").symlink_to(real)
    assert check(".", "--fix").exit_code == 0
    assert (real.read_bytes(), real.stat().st_mode & 0o777, Path("a.env").is_symlink()) == (encoded(GOOD), 0o750, True)


def test_a_file_that_does_not_decode_or_is_read_only_is_left():
    Path("a.env").write_bytes(b"# caf\xe9\n" + BAD.encode())
    Path(write("b.env", BAD)).chmod(0o444)
    result = check(".", "--fix")
    assert "read-only" in result.stdout
    assert f"+{LOW}" in check("b.env", "--diff").stdout
    assert (Path("a.env").read_bytes(), Path("b.env").read_text()) == (b"# caf\xe9\n" + BAD.encode(), BAD)


def test_a_write_that_fails_leaves_the_file_whole(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert check(write("a.env", BAD), "--fix").exit_code == 2
    assert (os.listdir(), Path("a.env").read_text()) == (["a.env"], BAD)


def test_an_ignored_finding_is_not_fixed():
    text = f"{HIGH}=0.7  # preflight: ignore[mps] meant\n"
    check(write("a.env", text), "--fix")
    assert Path("a.env").read_text() == text


@pytest.mark.parametrize(
    ("rules", "flags", "notice"),
    [
        ([("warning", "< 8", 2)], [], "would not remove the finding"),
        ([("warning", "< 8", "'many'")], [], "could then not be checked"),
        ([("warning", "< 8", 8), ("error", "== 8", None)], [], "would bring the error ours-1"),
        ([("warning", "< 8", 8), ("error", "== 8", None)], ["--select", "ours-0"], "would bring the error ours-1"),
        ([("warning", "== 1", 2), ("warning", "== 2", 1)], [], "do not settle"),
    ],
)
def test_a_fix_that_does_not_hold_is_dropped(rules, flags, notice):
    assert notice in check(with_rules(*rules), "--fix", *flags).stdout
    assert "num_workers = 1\n" in Path("a.toml").read_text()


def test_the_fixes_that_hold_are_made_beside_one_that_does_not():
    with_rules(("warning", "< 8", 2))
    write("b.env", BAD)
    assert [each["rule"] for each in as_json("check", "--target", "none", "--fix")["fixed"]] == ["mps-watermark-pair"]
    assert Path("b.env").read_text() == GOOD


def test_one_fix_may_lead_to_another():
    check(with_rules(("warning", "== 1", 2), ("warning", "== 2", 3)), "--fix")
    assert "num_workers = 3\n" in Path("a.toml").read_text()


def test_a_removed_switch_is_replaced_by_the_one_that_works():
    write("a.sh", "export TORCH_CUDNN_SDPA_ENABLED=0\nsrun python train.py --lr 1e-4\n")
    write("a.env", "A=1\nTORCH_CUDNN_SDPA_ENABLED=0\n")
    cli("check", "--target", "4xH100", "--fix", "--select", "attention")
    assert Path("a.sh").read_text() == "export TORCH_CUDNN_SDPA_DEPRIORITIZED=1\nsrun python train.py --lr 1e-4\n"
    assert Path("a.env").read_text() == "A=1\nTORCH_CUDNN_SDPA_DEPRIORITIZED=1\n"
