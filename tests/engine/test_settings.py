import pytest

from helpers import BILLION, FIXTURES, as_json, cli, facts, findings, severities, write

TOKENS, LATE = "batch-in-tokens", "first-save-too-late"
FAULTY = (FIXTURES / "prime/150m.toml").read_text()

PLUGIN = '''
from preflight import Finding, Findings, Run, rule

@rule("error")
def our_lr(run: Run) -> Findings:
    """We never go above 1e-5."""
    if run.optim.lr.value > 1e-5:
        yield Finding("too high", at=[run.optim.lr], help=run.optim.lr.set_to(1e-5))

@rule("error")
def our_size(run: Run) -> Findings:
    """Rests on a count that is only assumed."""
    if run.model.params.value > 1e9:
        yield Finding("too large")

@rule("error")
def our_vandal(run: Run) -> Findings:
    """Tries to change what the other rules see."""
    run.optim.lr = run.optim.eps
    yield Finding("changed")
'''


def test_the_nearest_file_wins_and_none_is_merged():
    write("pyproject.toml", f'[tool.preflight]\nignore = ["{TOKENS}"]')
    write("near/preflight.toml", 'ignore = ["checkpoint"]')
    write("far/pyproject.toml", "[project]\nname = 'other'")
    assert list(findings(write("far/a.toml", FAULTY))) == [LATE]
    assert list(findings(write("near/a.toml", FAULTY))) == [TOKENS]
    assert list(findings("near/a.toml", "--isolated")) == [TOKENS, LATE]
    assert list(findings("near/a.toml", "--settings", "pyproject.toml")) == [LATE]


def test_flags_win():
    write("preflight.toml", f'ignore = ["{TOKENS}"]\nfacts = {{ optim.lr = 1.0 }}')
    config = write("a.toml", FAULTY)
    assert list(findings(config, "--select", "batch")) == [TOKENS]
    assert (facts(config)["optim.lr"], facts(config, "--set", "optim.lr=2")["optim.lr"]) == (1, 2)


def test_every_key_of_a_version_1_settings_file():
    write("project/machines/h100.toml", '[[gpus]]\nname = "H100 80GB"')
    write("project/tools/our_rules.py", PLUGIN)
    write(
        "project/preflight.toml",
        """
        target = "machines/h100.toml"
        select = ["optim", "attention", "mps", "our-rules"]
        ignore = ["our-size", "our-vandal"]
        severity = { large-model-lr = "error", optim = "note", our-lr = "note" }
        facts = { "attention.cudnn" = false, "packages.torch" = "2.11.0" }
        keys = { "train.rate" = "optim.lr" }
        plugins = ["tools/our_rules.py"]

        [[overrides]]
        paths = ["configs/mac/**"]
        target = "M4 Max 32GB"
        ignore = ["optim", "our-lr"]
        """,
    )
    text = BILLION.replace("lr = 3e-5", "rate = 2e-4").replace("eager", "sdpa")
    files = write("project/configs/a.toml", text), write("project/configs/mac/deep/b.toml", text)
    found = [(f["entry"], f["rule"], f["severity"]) for f in as_json("check", *files)["findings"]]
    assert found == [
        (files[0], "large-model-lr", "error"),
        (files[0], "our-lr", "note"),
        (files[1], "mps-no-cap", "warning"),
    ]


def test_mapped_keys_make_a_file_a_training_config():
    write("preflight.toml", 'keys = { "trainer.bs" = "batch.micro" }')
    assert facts(write("a.yaml", "trainer: {bs: 4}"))["batch.micro"] == 4


def test_an_assumption_caps_an_error_and_a_crash_is_a_warning():
    write("ours.py", PLUGIN)
    write("preflight.toml", 'plugins = ["ours.py"]')
    config = write("a.toml", BILLION)
    text = cli("check", config, "--target", "none").stdout
    assert "error[our-lr]" in text
    assert "warning[our-size]" in text
    assert "assumed: model.params" in text
    assert "warning[our-vandal]: the rule itself failed: TypeError: optim.lr is read-only" in text
    assert "We never go above" in cli("explain", "our-lr").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ignor = ["mps"]', "preflight.toml:1:1: unknown key `ignor` (did you mean `ignore`?)"),
        ('ignore = "mps"', "preflight.toml:1:10: `ignore`: input should be a valid list"),
        ('ignore = ["mps", "batch-in-token"]', "preflight.toml:1:18: there is no rule or family `batch-in-token` (did"),
        ('severity = { mps = "fatal" }', "preflight.toml:1:20: `severity.mps`"),
        ('facts = { "optim.rl" = 1 }', "preflight.toml:1:24: there is no fact `optim.rl` (did you mean `optim.lr`?)"),
        ('facts = { "batch.micro" = 0 }', "`batch.micro`: expected a whole number"),
        ('facts = { "packages.torch" = 2.10 }', "expected a version as text"),
        ("[[overrides]]\ntarget = 'none'", "preflight.toml:1:3: `overrides.paths`: field required"),
        ('plugins = ["absent.py"]', "absent.py: the settings name this plugin"),
        ("target = ", "preflight.toml:1:"),
    ],
)
def test_bad_settings_name_the_place_and_the_cause(text, message):
    write("preflight.toml", text)
    result = cli("check", write("a.toml", FAULTY))
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ("interval = 20000", f"interval = 20000 # preflight: ignore[{LATE}] a short test", [TOKENS]),
        ("total_steps", "# preflight: ignore[mps, checkpoint] on a related line\n# more\ntotal_steps", [TOKENS]),
        ('checkpoints"', f"checkpoints\" # preflight: ignore[{LATE}] another key's comment", [TOKENS, LATE]),
    ],
)
def test_ignore_comments(old, new, left):
    assert list(severities(write("a.toml", FAULTY.replace(old, new)))) == left


def test_the_settings_are_not_taken_for_a_config():
    write("preflight.toml", 'facts = { "optim.lr" = 1.0, "schedule.steps" = 9, "schedule.warmup_steps" = 90 }')
    assert cli("check", "preflight.toml").exit_code == 2
    assert cli("check", "--hook", "preflight.toml").output == ""
