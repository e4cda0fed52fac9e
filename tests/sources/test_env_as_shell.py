"""Shell syntax and placeholders in a .env file."""

import os
import subprocess
from pathlib import Path

import pytest

from helpers import as_json, severities, spawn, write
from preflight.core.environment import Environment
from preflight.sources.load import load

HIGH, LOW = "PYTORCH_MPS_HIGH_WATERMARK_RATIO", "PYTORCH_MPS_LOW_WATERMARK_RATIO"
ALLOC = "PYTORCH_CUDA_ALLOC_CONF"
WORKING = [
    f'N=512\nexport {ALLOC}=max_split_size_mb:"$N"',
    f'export {ALLOC}="max_split_size_mb:512,\\\nexpandable_segments:True"',
    f"{ALLOC}=max_split_size_mb:512,\\\nexpandable_segments:True",
    f'export {HIGH}=0.7\ndeclare -x {LOW}="0.5"',
    f"export {HIGH}=0.7 \\\n  {LOW}=0.5",
    f"export {HIGH}=0.7 && export {LOW}=0.5",
    f"export {HIGH}=0.7\nunset {HIGH}",
    f"export {HIGH}=0.7\nsource ./low.inc",
    f"export {HIGH}=0.7\n: ${{{LOW}:=0.5}}",
    f"if true; then\n  export {HIGH}=0.0\nelse\n  export {HIGH}=0.7\nfi",
    f"case a in\n  b) {HIGH}=0.7 ;;\nesac",
    f"f() {{\n  {HIGH}=0.7\n}}",
    f"true=1\n[ -n a ] && return\n{HIGH}=0.7",
]


def variable(text, name="a.env"):
    return Environment().extended(load(write(name, text))).get("A")


@pytest.mark.parametrize("text", WORKING)
def test_what_a_shell_reads_well_is_no_fault(text):
    write("low.inc", f"export {LOW}=0.5")
    assert severities("--hook", write("a.env", text)) == {}
    config = write("a.yaml", "lr: 1.0e-4\nbatch_size: 8")
    script = write("a.sh", "python train.py --lr 1e-4\nuv run --env-file a.env train.py --lr 1e-4")
    for files in ([config, "a.env"], [script, "a.env"], [script]):
        found = severities(*files)
        assert "error" not in found.values()
        assert not found.keys() & {"syntax-error", "duplicate-key"}


@pytest.mark.parametrize(
    "text",
    [
        f"declare -x {HIGH}=0.7",
        f"echo 'a; b'\nexport {HIGH}=0.7\nmkdir -p c",
        f"if true; then\n  {HIGH}=0.7\nfi",
        f"source ./high.inc\n{LOW}=0.9",
    ],
)
def test_a_fault_beside_shell_code_is_still_an_error(text):
    write("high.inc", f"export {HIGH}=0.7")
    assert severities(write("a.env", text))["mps-watermark-pair"] == "error"


@pytest.mark.parametrize(
    "text",
    [
        "B=1\nexport A=a:\"$B\"'$c'\\ d",
        'export A="a\\\nb"c',
        'export A="a\\\\\nb"',
        "A=a\nA+=:b",
        "typeset -rx A='a b'",
        "export B=1; export A=${B}${C:-2}",
    ],
)
def test_a_line_of_the_shells_has_the_shells_value(text):
    fact = variable(text)
    said = subprocess.run(
        ["bash", "-c", '. ./a.env; printf %s "$A"'], capture_output=True, text=True, env={"PATH": os.defpath}
    )
    assert fact.value == said.stdout


@pytest.mark.parametrize(
    ("text", "value", "origin"),
    [
        ('A={"b": 1}', '{"b": 1}', "assumed"),
        ("A=C:\\data\\\nB=1", "C:\\data\\", "assumed"),
        ("export A=it's\nexport B=it's", "it's", "assumed"),
        ('B=a"b"\nA=$B', 'a"b"', "assumed"),
        ("A=<MB>", "<MB>", "assumed"),
        ("A=1\nB 2", "1", "assumed"),
        ("A=1\nsource b", "1", "assumed"),
        ("source b\nA=1", "1", "written"),
        ("source b", None, "assumed"),
        ("A=1\nunset A", None, "default"),
        ("A=1\n[ -f b ] && A=2", None, None),
        ("A+=b", None, None),
        ("export A=$'b\\n'", None, None),
    ],
)
def test_how_sure_a_value_is(text, value, origin):
    fact = variable(text)
    assert (fact.get(None), fact.origin) == (value, origin)


def test_the_job_gets_the_shells_value():
    write("a.env", WORKING[0])
    done = spawn("run", "--no-dry-run", "--force", "--env-file", "a.env", "--", "printenv", ALLOC)
    assert done.stdout == "max_split_size_mb:512\n"


@pytest.mark.parametrize("name", [".env.template", ".env.example", "gpu.sample.env", ".env.j2"])
def test_a_template_is_filled_in_first(name):
    assert severities(write(name, f"{{% if a %}}\nexport {ALLOC}=max_split_size_mb:<MB>\n{{% endif %}}")) == {}
    assert severities(write(name, f"{ALLOC}=change_me")) == {"allocator-setting-refused": "warning"}


def test_a_fix_does_not_write_the_whole_value_into_an_appended_part():
    text = f"{ALLOC}=max_split_size_mb:512\n{ALLOC}+=,expandable_segments=true\n"
    as_json("check", "--target", "none", "--fix", write("a.env", text))
    assert Path("a.env").read_text().count("max_split_size_mb") == 1
