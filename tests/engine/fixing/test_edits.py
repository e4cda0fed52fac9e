"""What each kind of edit does to each format, and where it holds back."""

from pathlib import Path

import pytest

from helpers import cli, write
from preflight import Environment, Finding, Findings, Fix, Run, SetValue, Unset, rule
from preflight.testing import findings_of, fixed_by

HF = "per_device_train_batch_size: 1\n"
PRIME = 'name_model = "150M"\ntype_model = "llama2"\n'
TRAIN = "python train.py --per_device_train_batch_size 1"
GONE = object()


def wanting(key, value):
    """A rule that wants this key, or this variable, to have the value or to be gone."""

    def judged(fact):
        if value is GONE and fact.span:
            yield Finding("there", at=[fact], fix=Fix(Unset(fact), safe=True))
        elif value is not GONE and fact.get(None) not in (value, str(value)) and not same_number(fact.get(None)):
            yield Finding("other", at=[fact], fix=Fix(SetValue(fact, value), safe=True))

    def same_number(found):
        return isinstance(value, float) and isinstance(found, str) and float(found) == value

    def wanted_key(run: Run) -> Findings:
        framework, _, name = key.rpartition(":")
        yield from judged(run.keys(framework or run.dialect).get(name, default=None))

    def wanted_variable(env: Environment) -> Findings:
        yield from judged(env.get(key))

    return rule("warning")(wanted_variable if key.isupper() else wanted_key)


@pytest.mark.parametrize(
    ("name", "key", "value", "old", "new"),
    [
        ("a.yaml", "lr", 1e-5, HF + "lr: 0.1  # high\n", HF + "lr: 1.0e-5  # high\n"),
        ("a.yaml", "x", "no", HF + "x: steps\n", HF + 'x: "no"\n'),
        ("a.yaml", "x", "b", HF + "x: 'a'\n", HF + "x: 'b'\n"),
        ("a.yaml", "x", False, HF + "x: True\n", HF + "x: False\n"),
        ("a.yaml", "x", 2, HF + "x:  # unset\ny: 1\n", HF + "x: 2  # unset\ny: 1\n"),
        ("a.yaml", "x", ["c"], HF + "x:\n  - a\n  - b\n# y\ny: 1\n", HF + "x:\n  - c\n# y\ny: 1\n"),
        ("a.yaml", "x", 2, HF.strip(), HF + "x: 2"),
        ("a.yaml", "a.y", 2, "a:\n    x: 1 # x\n\n# rows\n" + HF, "a:\n    x: 1 # x\n    y: 2\n\n# rows\n" + HF),
        ("a.yaml", "b.y", 2, HF + "a:\n    x: |\n      t\n", HF + "a:\n    x: |\n      t\nb:\n    y: 2\n"),
        ("a.yaml", "a.y", 2, HF + "a: {x: 1}\n", HF + "a: {x: 1, y: 2}\n"),
        ("a.yaml", "x", GONE, "x:\n- 1\n- 2\n# rows\n" + HF, "# rows\n" + HF),
        ("a.yaml", "x", GONE, "x: 1  # why\n" + HF, "# why\n" + HF),
        ("a.yaml", "a.x", GONE, HF + "a: {x: 1, y: 2}\n", HF + "a: {y: 2}\n"),
        ("a.yaml", "x", 2, HF.replace("\n", "\r\n"), (HF + "x: 2\n").replace("\n", "\r\n")),
        (
            "a.toml",
            "optim.x",
            2,
            PRIME + "[optim]\nlr = 1 # c\n\n[data]\n",
            PRIME + "[optim]\nlr = 1 # c\nx = 2\n\n[data]\n",
        ),
        ("a.toml", "data.x", True, PRIME + "[data]\n[optim]\nlr = 1\n", PRIME + "[data]\nx = true\n[optim]\nlr = 1\n"),
        ("a.toml", "ckpt.x", "a", PRIME + "[optim]\nlr = 1\n", PRIME + '[optim]\nlr = 1\n\n[ckpt]\nx = "a"\n'),
        ("a.toml", "x", 2, PRIME + "\n[optim]\nlr = 1\n", PRIME + "x = 2\n\n[optim]\nlr = 1\n"),
        ("a.toml", "optim.x", 2, PRIME + "optim.lr = 1\n", PRIME + "optim.lr = 1\noptim.x = 2\n"),
        ("a.toml", "optim.x", GONE, PRIME + "optim.x = 2\noptim.lr = 1\n", PRIME + "optim.lr = 1\n"),
        ("a.toml", "optim.x", GONE, PRIME + "optim = { lr = 1, x = 2 }\n", PRIME + "optim = { lr = 1 }\n"),
        (
            "a.json",
            "a.x",
            2,
            '{\n  "lr": 1,\n  "epochs": 1\n}\n',
            '{\n  "lr": 1,\n  "epochs": 1,\n  "a": {"x": 2}\n}\n',
        ),
        ("a.json", "x", GONE, '{\n  "lr": 1,\n  "epochs": 1,\n  "x": 1\n}\n', '{\n  "lr": 1,\n  "epochs": 1\n}\n'),
        ("a.json", "x", GONE, '{\n  "x": [1],\n  "lr": 1,\n  "epochs": 1\n}\n', '{\n  "lr": 1,\n  "epochs": 1\n}\n'),
        ("a.env", "A", 2, 'A="1" # one\n', 'A="2" # one\n'),
        ("a.env", "A", 2, "A=\n", "A=2\n"),
        ("a.env", "A", 2, "export B=1\n", "export B=1\nexport A=2\n"),
        ("a.env", "A", GONE, "export A='1'\nB=1\n", "B=1\n"),
        ("a.sh", "lr", 2, f"{TRAIN} --lr=1\n", f"{TRAIN} --lr=2\n"),
        ("a.sh", "lr", 2, f'{TRAIN} --lr "1"\n', f'{TRAIN} --lr "2"\n'),
        ("a.sh", "lr", 2, f'{TRAIN} "--lr=1"\n', f'{TRAIN} "--lr=2"\n'),
        ("a.sh", "lr", 2, f'LR="1"\necho $LR\n{TRAIN} --lr "$LR"\n', f'LR="2"\necho $LR\n{TRAIN} --lr "$LR"\n'),
        ("a.sh", "lr", 2, f'N=1\nA="--lr $N"\n{TRAIN} $A\n', f'N=2\nA="--lr $N"\n{TRAIN} $A\n'),
        ("a.sh", "a.b_c", 2, f"{TRAIN} +a.b-c=1\n", f"{TRAIN} +a.b-c=2\n"),
        ("a.sh", "bf16", False, f"{TRAIN} --bf16\n", f"{TRAIN} --bf16 False\n"),
        ("a.sh", "amp", GONE, "python train.py --amp --lr 1\n", "python train.py --lr 1\n"),
        ("a.sh", "x", 2, f"{TRAIN} | tee log\n", f"{TRAIN} --x 2 | tee log\n"),
        ("a.sh", "x", 2, f'{TRAIN} \\\n  --lr=1 \\\n  "$@"\n', f'{TRAIN} \\\n  --lr=1 \\\n  --x=2 \\\n  "$@"\n'),
        ("a.sh", "x", True, f"{TRAIN} \\\n  --lr 1 # last\n", f"{TRAIN} \\\n  --lr 1 \\\n  --x True # last\n"),
        ("a.sh", "x", GONE, f"{TRAIN} \\\n  --lr 1 \\\n  --x 1\nls\n", f"{TRAIN} \\\n  --lr 1\nls\n"),
        ("a.sh", "x", GONE, f"{TRAIN} \\\n  --x=1 \\\n  --lr 1\n", f"{TRAIN} \\\n  --lr 1\n"),
        (
            "a.sh",
            "x",
            GONE,
            f'A=(\n  --x 1\n  --lr 1\n)\n{TRAIN} "${{A[@]}}"\n',
            f'A=(\n  --lr 1\n)\n{TRAIN} "${{A[@]}}"\n',
        ),
        ("a.sh", "A", 2, f'export A="1"\n{TRAIN}\n', f'export A="2"\n{TRAIN}\n'),
        ("a.sh", "A", 2, f"A=1 {TRAIN}\n", f"A=2 {TRAIN}\n"),
        ("a.sh", "A", 2, f"#SBATCH -N 1\n# go\n{TRAIN}\n", f"#SBATCH -N 1\nexport A=2\n# go\n{TRAIN}\n"),
        ("a.sh", "A", GONE, f"export A=1\n{TRAIN}\n", f"{TRAIN}\n"),
        ("a.sh", "A", GONE, f"export A=1 B=1\n{TRAIN}\n", f"export B=1\n{TRAIN}\n"),
        ("a.sh", "A", GONE, f"A=1 \\\n{TRAIN}\n", f"{TRAIN}\n"),
    ],
)
def test_edit(name, key, value, old, new):
    assert fixed_by(wanting(key, value), {name: old}) == {name: new}


@pytest.mark.parametrize(
    ("name", "key", "value", "text"),
    [
        ("a.yaml", "x", 2, HF + "x: &x 1\ny: *x\n"),
        ("a.yaml", "y", 2, HF + "x: &x 1\ny: *x\n"),
        ("a.yaml", "b.x", 2, HF + "a: &a\n  x: 1\nb:\n  <<: *a\n"),
        ("a.yaml", "x", 2, "lr: 1\nepochs: 1\nx: 1\ny: ${x}\n"),
        ("a.yaml", "y", 2, "lr: 1\nepochs: 1\nx: 1\ny: ${x}\n"),
        ("a.yaml", "a.x", GONE, HF + "a:\n  x: 1\n"),
        ("a.yaml", "x", 2, HF + "x: 1 # \ufffd\n"),
        ("a.env", "A", 2, "A=1\nB=$A\n"),
        ("a.env", "B", 2, "A=1\nB=$A\n"),
        ("a.sh", "lr", 2, f"LR=1\n{TRAIN} --lr $LR --output_dir out/$LR\n"),
        ("a.sh", "lr", 2, f"LR=1\nN=$((LR * 2))\n{TRAIN} --lr $LR\n"),
        ("a.sh", "lr", 2, f"for lr in 1 3; do {TRAIN} --lr $lr; done\n"),
        ("a.sh", "lr", 2, f"{TRAIN} --lr $((3 * 1))\n"),
        ("a.sh", "lr", 2, f"{TRAIN} --lr ${{LR:-1}}\n"),
        ("a.sh", "lr", 2, f'N=1\nARGS="--lr $N --x $N"\n{TRAIN} $ARGS\n'),
        ("a.sh", "lr", 2, f'N=1\nM=$N\nARGS="--lr $M --x $M"\n{TRAIN} $ARGS\n'),
        ("a.sh", "lr", 2, f'for n in 1 3; do ARGS="--lr $n"; {TRAIN} $ARGS; done\n'),
        ("a.yaml", "x", 2, "lr: 1\nepochs: 1\nx:\ny: ${x}\n"),
        ("a.sh", "x", "two words", f"{TRAIN} --x a\n"),
        ("a.sh", "x", GONE, f"{TRAIN} --x a b\n"),
        ("a.sh", "x", GONE, f"{TRAIN} --x 'a' 'b'\n"),
        ("a.sh", "A", 2, f"cd x &&\n  {TRAIN}\n"),
        ("a.sh", "A", GONE, f"if true; then\n  export A=1\nfi\n{TRAIN}\n"),
        ("a.sh", "A", GONE, f"export A=1; {TRAIN}\n"),
    ],
)
def test_no_edit(name, key, value, text):
    assert {finding.fix for finding in findings_of(wanting(key, value), {name: text})} == {None}


def test_a_key_is_added_to_the_file_that_it_belongs_in():
    files = {"a.sh": f"{TRAIN} --deepspeed ds.json\n", "ds.json": '{"zero_optimization": {"stage": 2}}'}
    fixed = fixed_by(wanting("deepspeed:zero_optimization.overlap_comm", True), files)
    assert fixed == files | {"ds.json": '{"zero_optimization": {"stage": 2, "overlap_comm": true}}'}


def test_a_key_is_added_to_a_table_that_stands_for_a_file():
    text = HF + "deepspeed:\n  zero_optimization:\n    stage: 2\nseed: 1\n"
    fixed = fixed_by(wanting("deepspeed:steps_per_print", 5), {"a.yaml": text})
    assert fixed["a.yaml"] == text.replace("seed", "  steps_per_print: 5\nseed")


def test_a_flag_is_edited_rather_than_the_key_that_it_overrides():
    files = {"a.sh": "python train.py --config a.yaml --lr 1\n", "a.yaml": HF + "lr: 3\n"}
    assert fixed_by(wanting("lr", 2), files) == files | {"a.sh": "python train.py --config a.yaml --lr 2\n"}


def test_a_fact_in_other_terms_than_its_key_is_left():
    @rule("warning")
    def half(run: Run) -> Findings:
        yield Finding("bf16", fix=Fix(SetValue(run.precision.compute, "fp16"), safe=False))

    for files in ({"a.yaml": HF + "bf16: true\n"}, {"a.sh": f"{TRAIN} --bf16\n"}, {"a.yaml": HF}):
        assert [finding.fix for finding in findings_of(half, files)] == [None]


def test_a_value_that_holds_an_equals_sign_is_no_switch():
    write("a.env", "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments=true\n")
    cli("check", "--target", "none", "--fix", "--unsafe-fixes", "a.env")
    assert Path("a.env").read_text() == "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n"
