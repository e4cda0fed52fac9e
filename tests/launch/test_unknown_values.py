"""What only running could tell is unknown, and what is only likely is assumed."""

import pytest

from helpers import as_json, findings, severities, shown, write

TRAIN = "python train.py --batch_size 8 --epochs 1"
HIGH = "PYTORCH_MPS_HIGH_WATERMARK_RATIO"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("LR=$(cat lr.txt)", None),
        ("LR=$1", None),
        ("", None),
        ("LR=${LR:-0.1}", (0.1, "written")),
        ("LR=${1:-0.1}", (0.1, "assumed")),
        ("LR=${SLURM_ARRAY_TASK_ID:-1}", (1, "assumed")),
        ("LR=$((N * 2))", None),
        ("LR=0.1; read LR", None),
        ('if [ -z "$LR" ]; then LR=0.1; fi', (0.1, "assumed")),
        ('LR=0.1; if [ -n "$DEBUG" ]; then LR=0.2; fi', (0.1, "assumed")),
        ("LR=0.1; if [ -f big ]; then LR=0.2; fi", None),
        ("if grep -q a b; then LR=0.1; else LR=0.1; fi", (0.1, "written")),
        ("case $1 in a) LR=0.1;; b) LR=0.2;; esac", None),
        ("case $1 in a) LR=0.1;; *) exit 1;; esac", (0.1, "written")),
        ("LR=0.1; while [ $# -gt 0 ]; do case $1 in --lr) LR=$2; shift 2;; *) break;; esac; done", (0.1, "assumed")),
        ("LR=0.1; for a in $(ls); do [ -d $a ] && { LR=0.2; break; }; done", None),
        ("LR=0.1; f() { [ -d a ] && return; LR=0.2; }; f", None),
        ('LR=0.1; MODEL=""; [ -n "$MODEL" ] || exit 1', (0.1, "written")),
        ("LRS=(0.1 0.2); LR=${LRS[$SLURM_ARRAY_TASK_ID]}", None),
    ],
)
def test_a_value(script, expected):
    fact = shown(write("a.sh", f"{script}\n{TRAIN} --lr $LR"))["facts"].get("optim.lr")
    assert (fact and (fact["value"], fact["origin"])) == expected


@pytest.mark.parametrize(
    "script",
    [
        'A="--lr 0.1"; if [ -f a ]; then A="$A --fp16"; fi; {train} $A',
        'A=(--lr 0.1); [ -f a ] && A+=(--precision fp16); {train} "${{A[@]}}"',
    ],
)
def test_flags_that_may_be_added_leave_the_others_known(script):
    found = shown(write("a.sh", script.format(train=TRAIN)))["facts"]
    assert found["optim.lr"]["origin"] == "written"
    assert "precision.compute" not in found or found["precision.compute"]["origin"] == "assumed"


def test_passed_on_arguments_are_no_flags_value_and_may_replace_a_default():
    found = shown(write("a.sh", 'trl sft --model_name_or_path gpt2 --bf16 "$@"'))["facts"]
    assert found["precision.compute"]["value"] == "bf16"
    assert found["batch.micro"]["origin"] == "assumed"


@pytest.mark.parametrize(
    ("before", "severity"),
    [
        (f"export {HIGH}=0.7", "error"),
        (f"{HIGH}=0.7", None),
        (f"export {HIGH}=$(cat ratio)", None),
        (f"source absent.sh; export {HIGH}=0.7", "warning"),
        (f"source venv/bin/activate; export {HIGH}=0.7", "error"),
        (f"[ $(uname) = Darwin ] && export {HIGH}=0.7", "warning"),
        (f"export {HIGH}=0.7; [ -f a ] &&", "warning"),
    ],
)
def test_no_error_rests_on_what_may_not_hold(before, severity):
    assert severities(write("a.sh", f"{before}\n{TRAIN} --lr 0.1")).get("mps-watermark-pair") == severity


def test_a_script_that_only_exports_is_checked():
    assert findings(write("env.sh", f"export {HIGH}=0.7"))["mps-watermark-pair"]["line"] == 1


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("f() { f; }; f", "more than 20 deep"),
        ("source a.sh", "more than 20 deep"),
        ("for a in {1..900}; do for b in {1..900}; do :; done; done", "steps to expand"),
        ("for a in {1..900}; do python tool.py; done", "more than 500 programs"),
        ("(" * 5000, "could not be followed|nested too deeply"),
        ("if then fi (", "could not be followed"),
    ],
    ids=range(6),
)
def test_limits_are_said_and_earlier_runs_kept(script, cause):
    notices = as_json("check", "--target", "none", write("a.sh", f"{TRAIN} --lr 0.1\n{script}"))["notices"]
    assert any(part in notice for notice in notices for part in cause.split("|"))
    assert shown("a.sh")["facts"]["optim.lr"]["value"] == 0.1


def test_a_value_that_doubles_on_every_line_becomes_unknown():
    assert "optim.lr" not in shown(write("a.sh", "A=1\n" + "A=$A$A\n" * 16 + f"{TRAIN} --lr ${{A}}x"))["facts"]
