import pytest

from helpers import cli, severities, write

TRAIN = "python train.py --lr 0.1 --batch_size 8 --epochs 1"


@pytest.mark.parametrize("script", [f"{TRAIN}; exit\nnotes (old): do not run\n", f"true &\\\n& {TRAIN}\n"])
def test_bash_runs_these_to_their_end(script):
    assert "shell-syntax-error" not in severities(write("a.sh", script))


@pytest.mark.parametrize("escape", ["FFFFFFFF", "00110000"])
def test_an_escape_past_unicode_after_a_block_with_a_tab(escape):
    config = write("a.yaml", f'lr: 0.1\nbatch_size: 8\nnote: |\n \tx\nb: "\\U{escape}"\n')
    assert severities(config) == {"syntax-error": "error"}


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("a.json", '{"learning_rate":1,"batch_size":2}' + " " * 900_000 + "x", 1),
        ("a.env", ('A="x"' + " " * 30_000 + "x\n") * 30, 0),
        ("a.env", ("export A=" + "$(" * 16_000 + "\n") * 30, 2),
    ],
    ids=["spaces in JSON", "spaces in a .env", "expansions"],
)
def test_long_runs_of_one_thing_come_to_an_end(name, text, code):
    assert cli("check", "--target", "none", write(name, text)).exit_code == code
