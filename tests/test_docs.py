"""The manual's examples work."""

import pickle
import re
import shlex
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import preflight
from helpers import FIXTURES, ROOT, as_json, cli, facts, findings, write
from preflight.cli import main
from preflight.core.run import run_fact_names
from preflight.dialects import DIALECTS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
DRY_RUNS = ("dry-run", "run")


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_readmes_first_command_prints_the_finding_shown(monkeypatch):
    monkeypatch.chdir(ROOT)
    result = cli(*shlex.split(block("README.md", "sh").partition("bin/preflight ")[2]))
    assert result.exit_code == 0
    assert block("README.md", "text") in result.stdout
    assert "warning[first-save-too-late]" in result.stdout


def test_the_settings_machine_file_and_plugin_work_together():
    write("preflight.toml", block("docs/settings.md", "toml"))
    write("machines/h100.toml", block("docs/targets.md", "toml"))
    write("tools/our_rules.py", block("docs/writing-a-rule.md", "python"))
    config = write("a.toml", (FIXTURES / "prime/150m-fixed.toml").read_text())
    assert [f["rule"] for f in as_json("check", config)["findings"]] == [
        "checkpoint-storage-ephemeral",
        "rare-checkpoints",
        "shm-too-small",
    ]
    assert findings(config)["rare-checkpoints"]["help"] == "set `ckpt.interval` to 500"


def test_the_example_rule_passes_its_example_test(monkeypatch):
    rule, test = re.findall(r"```python\n(.*?)```", (ROOT / "docs/writing-a-rule.md").read_text(), re.DOTALL)[:2]
    monkeypatch.syspath_prepend(Path(write("tools/our_rules.py", rule)).parent.resolve())
    names = {}
    exec(test, names)
    names["test_rare_checkpoints"]()


def test_the_python_example(capsys):
    write("config.toml", (FIXTURES / "prime/150m.toml").read_text())
    with pytest.raises(SystemExit):
        exec(block("docs/commands.md", "python"), {"preflight": preflight})
    assert "warning batch-in-tokens config.toml 11" in capsys.readouterr().out


def test_the_example_dialect(monkeypatch):
    module = {}
    exec(block("docs/frameworks.md", "python"), module)
    monkeypatch.setitem(DIALECTS, "acme", "solver")
    monkeypatch.setitem(sys.modules, "preflight.dialects.acme", SimpleNamespace(**module))
    found = facts(write("a.sh", "python -m acme.train --solver.old_rows 2"))
    assert (found["optim.lr"], found["batch.micro"], found["precision.compute"]) == (3e-4, 2, "bf16")


def commands():
    """The words after `preflight` on each line of a shell example."""
    for page in PAGES:
        for line in "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).splitlines():
            if match := re.search(r"(?:^| )preflight ([a-z].*)", line):
                yield shlex.split(match[1], comments=True)


@pytest.mark.parametrize("words", [each for each in commands() if each[0] not in DRY_RUNS], ids=" ".join)
def test_a_command_of_the_manual_does_its_job(words):
    Path("fixtures").symlink_to(FIXTURES)
    write("config.toml", (FIXTURES / "prime/150m-fixed.toml").read_text())
    write("sft.yaml", (FIXTURES / "hf/sft-lora.yaml").read_text())
    write("job.env", "OMP_NUM_THREADS=1\n")
    write("job.sbatch", "#!/bin/bash\n#SBATCH --gpus-per-node 8\nsrun python train.py --config sft.yaml\n")
    for name in ("last.pt", "runs/train/weights/last.pt", "out/checkpoint-500/pytorch_model.bin"):
        with zipfile.ZipFile(write(name, ""), "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps({"epoch": 1}, protocol=2))
    result = cli(*words)
    assert result.exit_code in (0, 1), result.output
    assert result.stdout


@pytest.mark.parametrize("words", [each for each in commands() if each[0] in DRY_RUNS], ids=" ".join)
def test_a_dry_run_of_the_manual_has_only_real_flags(words):
    """tests/dryrun/test_manual.py runs those that need neither SLURM, a second host nor a GPU."""
    read = main.get_command(None, words[0]).make_context(words[0], words[1:]).params
    expected = (None, tuple(words[words.index("--") + 1 :])) if "--" in words else (words[1], ())
    assert (read["config"], read["argv"]) == expected


def test_every_fact_is_listed():
    assert re.findall(r"(?m)^\| `([a-z]+\.[a-z_\d]+)`", (ROOT / "docs/facts.md").read_text()) == run_fact_names()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text())
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ]
