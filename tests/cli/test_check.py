import os

import pytest

from helpers import FIXTURES, as_json, cli, findings, shown, write

FAULTY, FIXED = FIXTURES / "prime/150m.toml", FIXTURES / "prime/150m-fixed.toml"
HALF_CAPPED = FIXTURES / "mac/half-capped.env"


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ([FIXED, "--strict"], 0),
        ([FAULTY], 0),
        ([FAULTY, "--strict"], 1),
        ([HALF_CAPPED], 1),
        (["broken.toml"], 1),
        (["absent.toml"], 2),
        (["other.yaml"], 2),
        (["train.sh"], 0),
        (["other.yaml", FIXED], 0),
        (["other.yaml", "broken.toml", "--hook"], 0),
        ([FIXED, "--select", "out-of-memory"], 2),
        ([FIXED, "--ignore", "no-such-rule"], 2),
        ([FIXED, "--set", "optim.lr"], 2),
        ([FIXED, "--set", "optim.lr=fast"], 2),
        ([FIXED, "--python", "no-such-python"], 2),
        ([FIXED, "--env-file", "absent.env"], 2),
    ],
)
@pytest.mark.parametrize("output", ["text", "json"])
def test_exit_codes(args, code, output):
    write("other.yaml", "services: {}")
    write("broken.toml", "[oops")
    write("train.sh", "python train.py")
    assert cli("check", "--target", "none", "--format", output, *args).exit_code == code


def test_the_json_contract():
    given = os.path.abspath(write("configs/a.toml", FAULTY.read_text()))
    answer = as_json("check", given, "--target", "4xH100")
    finding = answer["findings"][0]
    assert answer["version"] == 1
    assert finding.keys() >= {
        "rule",
        "severity",
        "message",
        "help",
        "entry",
        "run",
        "file",
        "line",
        "column",
        "related",
    }
    assert (finding["entry"], finding["file"], finding["line"], finding["column"]) == (given, "configs/a.toml", 11, 14)
    assert finding["related"] == [
        {"file": "configs/a.toml", "line": 20, "column": 14, "label": "the longest row in tokens"}
    ]
    assert {"rule": "checkpoint-storage-ephemeral", "entry": given, "needs": "machine.mounts"} in answer["not_checked"]


def test_a_finding_without_a_place_has_nulls():
    finding = findings(write("a.toml", 'name_model = "1B"\ntype_model = "llama2"'))["no-checkpoints"]
    assert (finding["file"], finding["line"], finding["column"]) == (None, None, None)


def test_an_env_file_is_the_environment_of_the_files_beside_it_but_not_in_a_hook():
    config = write("a.toml", 'device = "cuda"\nlr = 1e-3')
    assert not findings(config, HALF_CAPPED)
    assert findings(config, HALF_CAPPED, "--hook")["mps-watermark-pair"]["entry"] == str(HALF_CAPPED)
    assert shown(config, "--env-file", HALF_CAPPED)["facts"]["env.PYTORCH_MPS_HIGH_WATERMARK_RATIO"]["value"] == "0.7"


def test_a_folder():
    for name in ("configs/a.toml", "out/checkpoint-500/a.toml", ".cache/a.toml", "env/lib/a.toml"):
        write(name, FAULTY.read_text())
    write("env/pyvenv.cfg", "")
    write(".env", HALF_CAPPED.read_text())
    write("chart.yaml", "{{- if .Values.lr }}\nlr: {{ .Values.lr }}\nepochs: 3")
    write("configs/broken.yaml", "lr: 1.0e-3\n  batch_size: 4")
    entries = {finding["entry"] for finding in as_json("check", ".", "--target", "none")["findings"]}
    assert entries == {".env", "configs/a.toml", "configs/broken.yaml"}


def test_show_names_a_syntax_error():
    result = cli("show", write("a.toml", "lr = "))
    assert result.exit_code == 2
    assert "a.toml:1:" in result.stderr


def test_rules_and_explain():
    assert ("batch-in-tokens", "batch") in [(rule["name"], rule["family"]) for rule in as_json("rules")["rules"]]
    assert "mps-watermark-pair" in cli("rules").stdout
    assert "invalid low watermark ratio 1.4" in cli("explain", "mps-watermark-pair").stdout
    assert "did you mean `mps-no-cap`" in cli("explain", "mps-nocap").stderr


def test_a_misspelt_command_gets_a_suggestion():
    assert "'check'" in cli("chek").stderr
