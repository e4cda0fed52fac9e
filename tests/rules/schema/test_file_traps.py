"""Repeats, YAML's traps and what loaders refuse, each by the loader that meets it."""

from pathlib import Path

import pytest

from helpers import cli, findings, write
from preflight.engine.registry import load_rules
from preflight.testing import findings_of, fixed_by

RULES = load_rules()
OWN = "lr: 0.1\nbatch_size: 8\n"
HYDRA = OWN + "net:\n  _target_: a.B\n"
HF = "model_name_or_path: gpt2\nper_device_train_batch_size: 1\n"
FACTORY = "model_name_or_path: gpt2\nstage: sft\ndo_train: true\nfinetuning_type: lora\n"
AXOLOTL = "base_model: gpt2\nsequence_len: 512\nmicro_batch_size: 1\ndatasets:\n  - path: a\n"
TUNE = "model:\n  _component_: torchtune.models.llama3.llama3_8b\noptimizer: {lr: 0.1}\nbatch_size: 1\n"
ACCELERATE = "compute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_GPU\nnum_processes: 2\n"
TRAIN = "python train.py --batch_size 8"
OLD, NEW = {"packages.llamafactory": "0.9.2"}, {"packages.llamafactory": "0.9.4"}


def harm(rule, files, facts=None):
    files = {"a.yaml": files} if isinstance(files, str) else files
    return " ".join(finding.severity for finding in findings_of(RULES[rule], files, facts=facts))


@pytest.mark.parametrize(
    ("files", "facts", "expected"),
    [
        (OWN + "lr: 0.1", None, "note"),
        (OWN + "lr: 0.2", None, "warning"),
        (OWN + "log: a\nlog: b", None, "note"),
        (OWN + "a: {x: 1}\na: {y: 1}", None, "warning"),
        (OWN + "a: &a {x: 1}\nb: &b {y: 1}\nc:\n  <<: *a\n  <<: *b\n  x: 2", None, ""),
        (HYDRA + "lr: 0.1", None, "warning"),
        (TUNE + "batch_size: 1", None, "error"),
        (FACTORY + "stage: sft", NEW, "error"),
        (FACTORY + "stage: sft", OLD, "note"),
        (FACTORY + "stage: sft", None, "warning"),
        ({"a.json": '{"lr": 1, "epochs": 1, "a": {"x": [1]}, "a": 2}'}, None, "warning"),
        ({"a.json": '{"lr": 1, "epochs": 1, "a": [{"x": 1}, {"x": 1}]}'}, None, ""),
        ({"a.env": "A=1\nA=2"}, None, "warning"),
        ({"a.env": "A=1\nA=$A:2\nB=1\nC=$B\nB=2"}, None, ""),
    ],
)
def test_duplicate_keys(files, facts, expected):
    assert harm("duplicate-key", files, facts) == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (f"{TRAIN} --lr 1 --lr=2", "warning"),
        (f"{TRAIN} --lr 1 --lr 1", "note"),
        (f"{TRAIN} --lr 1 --tag a --tag b", ""),
        (f'COMMON="--lr 1"\n{TRAIN} $COMMON --lr 2', ""),
        (f'A=(\n  --lr 1\n)\nB=(\n  --lr 2\n)\n{TRAIN} "${{A[@]}}" "${{B[@]}}"', ""),
        (f'A=(\n  --lr 1\n  --lr 2\n)\n{TRAIN} "${{A[@]}}"', "warning"),
    ],
)
def test_duplicate_flags(script, expected):
    assert harm("duplicate-flag", {"a.sh": script}) == expected


@pytest.mark.parametrize(
    ("files", "facts", "expected"),
    [
        (OWN + "eps: 1e-8", None, "note"),
        (OWN + "a: !!float 1e-8\nb: '1e-8'\nc: 1.0e-8\nrun_name: 1e-4", None, ""),
        (OWN + "eps: 1e-8", {"config.loader": "omegaconf"}, ""),
        (OWN.replace("0.1", "1e-4"), {"config.loader": "pyyaml"}, "error"),
        (HYDRA + "eps: 1e-8", None, ""),
        (TUNE + "eps: 1e-8", None, ""),
        (FACTORY + "learning_rate: 1e-4", OLD, "error"),
        (FACTORY + "learning_rate: 1e-4", NEW, ""),
        (FACTORY + "learning_rate: 1e-4", None, "note"),
        ({"a.sh": "lmf train a.yaml learning_rate=0.1", "a.yaml": FACTORY + "learning_rate: 1e-4"}, OLD, "note"),
        (AXOLOTL + "learning_rate: 1e-4\nnum_epochs: 1e0", None, ""),
        (AXOLOTL + "max_steps: 1e4", None, "error"),
        (AXOLOTL + "lr_scheduler_kwargs:\n  min_lr: 1e-6", None, "warning"),
        ({"a.sh": "trl sft --config a.yaml", "a.yaml": HF + "learning_rate: 1e-4"}, None, ""),
    ],
)
def test_numbers_as_text(files, facts, expected):
    assert harm("yaml-number-as-text", files, facts) == expected


@pytest.mark.parametrize(
    ("rule", "files", "expected"),
    [
        ("yaml-number-misread", OWN + "time: 12:00:00", "warning"),
        ("yaml-number-misread", OWN + "a: 007\nb: 00:30:00\nseed: 0123\nc: '1:30'\nd: 0x10", ""),
        ("yaml-word-as-boolean", HF + "bf16: no\nsave_strategy: 'no'", ""),
        ("yaml-word-as-boolean", OWN + "eval_strategy: no", "note"),
        ("yaml-word-as-boolean", AXOLOTL + "save_strategy: no", "error"),
        ("yaml-word-as-boolean", ACCELERATE + "mixed_precision: no", "warning"),
        ("yaml-none-as-text", OWN + "resume: None", "note"),
        ("yaml-none-as-text", FACTORY + "report_to: none\ndeepspeed: null", ""),
        ("quoted-boolean", AXOLOTL + "bf16: 'false'", ""),
        ("quoted-boolean", TUNE + "compile: 'False'", "warning"),
        ("quoted-boolean", FACTORY + "env:\n  TOKENIZERS_PARALLELISM: 'false'", ""),
        ("yaml-key-not-read", OWN + "a: {x:1, y: 2}", "warning"),
        ("yaml-key-not-read", OWN + "a:\n  x=1\n  y = 2", "warning"),
        ("yaml-key-not-read", OWN + "a: cuda:0\nb:\n  - x=1\nc:\n  s3://d\nx=1:\ndevice:\n  cuda:0", ""),
        ("loader-refuses-file", "---\n" + AXOLOTL + "seed: !!int 1", ""),
        ("loader-refuses-file", AXOLOTL + "---\n", "error"),
        ("loader-refuses-file", TUNE + "data: !include b.yaml", "error"),
        ("loader-refuses-file", OWN + "data: !ref <lr>", ""),
        ("loader-refuses-file", "\ufeff" + AXOLOTL, ""),
        ("loader-refuses-file", {"a.toml": "\ufefflr = 1\nbatch_size = 1"}, "warning"),
        ("loader-refuses-file", {"a.json": '{"lr": 1, "epochs": [1,], // c\n}'}, "note note"),
        ("loader-refuses-file", {"a.jsonc": '{"lr": 1, "epochs": 1} // c'}, ""),
        ("loader-refuses-file", {"a.yaml": AXOLOTL + "deepspeed: b.json", "b.json": '{"fp16": {}} // c'}, "error"),
    ],
)
def test_other_traps(rule, files, expected):
    assert harm(rule, files) == expected


def test_accelerates_precision_is_an_error_only_where_no_flag_overrides_it():
    files = {"a.sh": "accelerate launch --config_file a.yaml train.py", "a.yaml": ACCELERATE + "mixed_precision: no"}
    assert harm("yaml-word-as-boolean", files) == "error"
    files["a.sh"] = files["a.sh"].replace("train.py", "--mixed_precision bf16 train.py")
    assert harm("yaml-word-as-boolean", files) == "note"


@pytest.mark.parametrize(
    ("rule", "name", "old", "new"),
    [
        ("yaml-number-as-text", "a.yaml", OWN + "a: &a [1e-4, 1.5e3]\nb: *a", OWN + "a: &a [1.0e-4, 1500]\nb: *a"),
        ("duplicate-key", "a.yaml", "a:\n  x: 1\n# c\n" + OWN + "a:\n  x: 1\n", "# c\n" + OWN + "a:\n  x: 1\n"),
        ("duplicate-key", "a.yaml", "lr: 0.1\nlr: 0.1\n" + OWN, OWN),
        ("duplicate-key", "a.json", '{"lr": 1, "epochs": 1, "lr": 1}', '{"epochs": 1, "lr": 1}'),
        ("duplicate-key", "a.env", "A=1\nB=1\nA=1\n", "B=1\nA=1\n"),
        ("duplicate-flag", "a.sh", f"{TRAIN} --lr 1 --lr 2", f"{TRAIN} --lr 2"),
        ("loader-refuses-file", "a.json", '{"lr": 1, "epochs": [1,],\n}', '{"lr": 1, "epochs": [1]\n}'),
        ("loader-refuses-file", "a.yaml", AXOLOTL + "seed:\t1\t\t# a\tb\n", AXOLOTL + "seed: 1 # a\tb\n"),
    ],
)
def test_fixes(rule, name, old, new):
    assert fixed_by(RULES[rule], {name: old}) == {name: new}


@pytest.mark.parametrize("value", ["${zero_stage}", "$STAGE", "<stage>", "ZERO_STAGE", "%(stage)s"])
def test_a_template_in_a_folder_is_no_broken_config(value):
    write("a.yaml", OWN)
    write("ds.json", f'{{"train_batch_size": 8, "lr": 1, "zero_optimization": {{"stage": {value}}}}}')
    assert "syntax-error" not in findings(".")
    Path("ds.json").write_text('{"train_batch_size": 8, "lr": 1, "out": "${HOME}", "fp16": True}')
    assert "syntax-error" in findings(".")


def test_a_syntax_error_names_the_missing_space():
    assert "a colon and a space" in cli("check", write("a.yaml", "epochs: 1\nlr:0.1\nbatch_size: 8")).stdout
