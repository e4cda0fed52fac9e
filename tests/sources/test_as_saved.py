"""A file reads the same however it was saved, and what would choke on it is named."""

from pathlib import Path

import pytest

from helpers import as_json, cli, facts, findings, write

SAMPLES = {
    "a.toml": '# caf\xe9\n[train]\nlr = 3e-4\nmax_steps = 1_024\nbatch_size = "8"\n',
    "a.yaml": "# caf\xe9\nlr: 3e-4\nmax_steps: 1_024\nbatch_size: '8'\n",
    "a.json": '{\n\t"note": "caf\xe9",\n\t"lr": 3e-4,\n\t"max_steps": "1024",\n\t"batch_size": 8\n}\n',
    "a.env": "export NCCL_DEBUG=INFO # caf\xe9\nOMP_NUM_THREADS='4'\n",
    "a.sh": "#!/bin/bash\n# caf\xe9\nif true; then\n\tLR=3e-4\nfi\npython train.py \\\n\t--lr $LR --max_steps 1024\n",
    "job": "#!/bin/bash\n#SBATCH --nodes=2\n# caf\xe9\nsrun python train.py --lr 3e-4 \\\n --max_steps 1024\n",
    "a.py": "# caf\xe9\nfrom ultralytics import YOLO\nYOLO('yolo11n.pt').train(\n\tdata='coco8.yaml', batch=32)\n",
}
WAYS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cp1252": lambda text: text.encode("cp1252"),
    "no last newline": lambda text: text.rstrip().encode(),
}


def saved(name, way, text=None):
    Path(name).write_bytes(WAYS[way](text or SAMPLES[name]))
    return name


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", SAMPLES)
def test_it_reads_like_the_clean_file(name, way):
    clean = facts(write(f"caf\xe9 runs/{name}", SAMPLES[name]))
    assert clean.get("schedule.steps") == 1024 or clean.get("batch.micro") == 32 or "env.NCCL_DEBUG" in clean
    assert facts(saved(name, way)) == clean


@pytest.mark.parametrize(
    ("name", "way", "rule", "severity", "cause"),
    [
        ("a.sh", "bom", "script-encoding", "warning", "byte order mark"),
        ("job", "bom", "script-encoding", "error", "sbatch refuses"),
        ("a.sh", "utf-16", "script-encoding", "error", "UTF-16"),
        ("a.env", "bom", "script-encoding", "warning", "byte order mark"),
        ("a.env", "utf-16", "script-encoding", "warning", "UTF-16"),
        ("a.yaml", "utf-16", "loader-refuses-file", "warning", "UTF-16"),
        ("a.json", "utf-16 without a mark", "loader-refuses-file", "warning", "UTF-16"),
        ("a.toml", "cp1252", "loader-refuses-file", "warning", "not UTF-8"),
        ("a.py", "utf-16", "loader-refuses-file", "error", "UTF-16"),
        ("a.py", "cp1252", "loader-refuses-file", "warning", "not UTF-8"),
    ],
)
def test_what_would_choke_is_named(name, way, rule, severity, cause):
    finding = findings(saved(name, way))[rule]
    assert (finding["severity"], finding["file"]) == (severity, name)
    assert cause in finding["message"]


@pytest.mark.parametrize(
    ("name", "way", "text"),
    [
        ("a.sh", "cp1252", None),
        ("a.yaml", "bom", None),
        ("a.py", "bom", None),
        ("a.py", "cp1252", "# coding: cp1252\n" + SAMPLES["a.py"]),
        ("a.env", "crlf", None),
        ("a.env", "bom", "# a comment\nA=1"),
    ],
)
def test_what_would_not_choke_is_left_alone(name, way, text):
    assert not {"script-encoding", "loader-refuses-file", "crlf-line-endings"} & findings(saved(name, way, text)).keys()


def test_a_sourced_env_file_with_windows_line_endings():
    saved("a.env", "crlf")
    script = write("a.sh", "source a.env\npython train.py --lr 3e-4 --batch_size 8")
    finding = findings(script)["crlf-line-endings"]
    assert (finding["severity"], finding["file"], finding["line"]) == ("warning", "a.env", 2)
    as_json("check", script, "--target", "none", "--fix")
    assert Path("a.env").read_bytes() == SAMPLES["a.env"].encode()


def test_a_script_whose_lines_end_in_carriage_returns_alone():
    Path("a.sh").write_bytes(SAMPLES["a.sh"].replace("\n", "\r").encode())
    assert facts("a.sh")["optim.lr"] == 3e-4
    assert findings("a.sh")["crlf-line-endings"]["severity"] == "error"
    as_json("check", "a.sh", "--target", "none", "--fix")
    assert Path("a.sh").read_bytes() == SAMPLES["a.sh"].encode()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", "```yaml\nlr: 1\n```", "line 1 is a Markdown fence"),
        ("a.yaml", "train:\n\tlr: 1", "line 2 is indented with a tab"),
        ("a.toml", "lr = 1\n<<<<<<< HEAD\n", "line 2 is left from a merge conflict"),
        ("a.toml", "lr = 1\repochs = 3\r", "carriage returns alone"),
        ("a.json", "{\u201clr\u201d: 1}", "line 1 holds a curly quote"),
        ("a.yaml", "epochs: 3\nlr\uff1a1\nseed: 1", "line 2 holds a full-width colon"),
    ],
)
def test_a_syntax_error_names_its_cause(name, text, cause):
    assert cause in findings(write(name, text))["syntax-error"]["message"]


@pytest.mark.parametrize("way", WAYS)
def test_machine_and_settings_files(way):
    saved("m.toml", way, 'os = "Linux"\nnodes = "2"\n[[gpus]]\nname = "h100"\ncount = "4"\n')
    saved("pyproject.toml", way, '[tool.preflight]\ntarget = "m.toml"\nstrict = "True"\nseverity.syntax = "Warning"\n')
    run = as_json("show", write("a.toml", SAMPLES["a.toml"]))["runs"][0]
    assert run["facts"]["parallel.gpus"]["value"] == 8
    result = cli("check", write("b.toml", "lr = = 1"))
    assert (result.exit_code, result.stdout[:21]) == (1, "warning[syntax-error]")
