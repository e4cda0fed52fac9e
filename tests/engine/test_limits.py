"""Input beyond a limit is refused with its cause, and small input never takes long. Nothing is timed: it would hang."""

import os
import re

import pytest

from helpers import as_json, cli, facts, write
from preflight import check

TRAIN = "python train.py --lr 3e-4 --batch_size 8 --epochs 2"


def doubling(line):
    return "".join(line.format(new=f"a{level + 1}", old=f"a{level}") + "\n" for level in range(60))


REFUSED = {
    "nesting": ("a.json", "[" * 101 + "1" + "]" * 101, "100 levels deep"),
    "aliases": ("a.yaml", "a0: &a0 1\n" + doubling("{new}: &{new} [*{old}, *{old}]"), "100,000 values"),
    "values": ("a.json", "[" + "1," * 100_001 + "1]", "100,000 values"),
    "variables": ("a.env", "A=1;" * 2001, "2,000 entries"),
    "expanded variables": ("a.env", "A=a\n" + "A=$A$A\n" * 16 + "B=$A\n" * 99, "2 MiB once they are expanded"),
    "arguments": ("a.sh", TRAIN + " {1..999}" * 3, "2,000 arguments"),
    "recursion": ("a.sh", "source a.sh", "more than 20 deep"),
    "patterns": ("a.sh", f"A={'a' * 400}; for i in {{1..999}}; do B=${{A//b*/x}}; done", "300,000 steps"),
    "pipes": ("a.sh", "a|" * 15_000, "2,000 pipes"),
    "braces": ("a.sh", f"echo {'a' * 30_000}{{1..1000}}", "300,000 steps"),
    "include cycle": ("a.yaml", "lr: 1e-3\nepochs: 3\nbatch_size: 8\ndata: !include a.yaml", "which was not read"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_names_the_limit(kind):
    name, text, cause = REFUSED[kind]
    answer = as_json("check", write(name, text), write("b.sh", TRAIN), "--target", "none")
    assert [notice for notice in answer["notices"] if name in notice and cause in notice]


@pytest.mark.parametrize(
    "text",
    [
        f"{TRAIN}\n{'# ' * 80}\n[[ a ]]\necho",
        f"{TRAIN}\n{'#' * 80}\nif true; then echo; fi",
        f"echo {{{',' * 200_000}\n{TRAIN}",
        f"[[ {'a && ' * 5000} a ]]\n{TRAIN}",
        f"for name in {'*/' * 14}*.yaml; do echo; done\n{TRAIN}",
        f"N=$[(1 + 2) * 3]\n{TRAIN}",
    ],
    ids=["comments", "banner", "commas", "condition", "glob", "old arithmetic"],
)
def test_a_script_that_invites_backtracking(text):
    for name in "abcdef":
        os.symlink(".", name)
    assert facts(write("a.sh", text))["optim.lr"] == 3e-4


def test_a_model_that_is_given_its_own_value():
    code = "from ultralytics import YOLO\nfrom zoo import m\nm = m.to(0)\nm.train(data='coco8.yaml', batch=4)"
    assert facts(write("a.py", code))["batch.micro"] == 4


@pytest.mark.parametrize("line", ["{new} = [{old}, {old}]", "{new} = dict(**{old}, **{old})"])
def test_names_in_code_that_double(line):
    write("train.py", "import ultralytics\na0 = dict(x=1)\n" + doubling(line) + "YOLO('a').train(data=a60, **a60)")
    assert facts(write("a.sh", TRAIN))["optim.lr"] == 3e-4


def test_a_long_script_is_read_whole_unless_parsing_it_takes_too_long(monkeypatch):
    assert facts(write("a.sh", "A='a b'\n" * 2000 + TRAIN))["optim.lr"] == 3e-4
    monkeypatch.setattr("preflight.sources.shell.syntax.MOST_SECONDS", 0)
    notices = as_json("check", write("b.sh", "a=(" * 100_000), "--target", "none")["notices"]
    assert "the rest of b.sh was not followed: it takes more than 0 seconds to parse" in notices


@pytest.mark.parametrize(
    "rest",
    [
        "{many}",
        "if [ {words} ]; then\n{other}\nfi\n",
        "if false; then\n{other}\n{many}fi\n",
        "f() {{\n{other}\n{many}}}\n",
        "cat <<EOF\n{other}\n{many}EOF\n",
        "A='\n{other}\n{many}'\n",
        "while false; do\n{other}\n{many}done\n",
    ],
)
def test_of_a_script_with_too_many_words_only_the_first_whole_statements_are_followed(monkeypatch, rest):
    monkeypatch.setattr("preflight.sources.shell.syntax.MOST_WORDS", 100)
    other = TRAIN.replace("train.py", "other.py")
    rest = rest.format(other=other, words="a " * 200, many="echo a b c d\n" * 50)
    write("a.sh", f"{TRAIN}\necho\n{rest}{other}\n")
    assert len(as_json("show", "a.sh")["runs"]) == 1
    answer = as_json("check", "a.sh", "--target", "none")
    assert re.search(r"the rest of a.sh was not followed: it has more than [\d,]+ words", str(answer["notices"]))
    assert [each for each in answer["findings"] if each["severity"] == "error"] == []


def test_a_config_over_a_limit_is_named_in_a_folder_and_data_is_not():
    config = "lr: 0.1\nbatch_size: 8\nepochs: 1\n"
    write("ok.yaml", config)
    write("big.yaml", config + "# x\n" * 300_000)
    write("big.sh", "# x\n" * 300_000)
    write("vocab.json", "{" + '"word": 1,' * 120_000 + '"end": 0}')
    write("log.json", '{"lr": 0.1, "batch_size": 8}\n' * 40_000)
    notices = check(".", target="none").notices
    assert notices == [f"{name} was not checked: it is larger than 1 MiB" for name in ("big.sh", "big.yaml")]


def test_an_env_file_does_not_stand_in_for_the_config_that_was_refused():
    write("big.yaml", "lr: 0.1\nbatch_size: 8\n" + "# x\n" * 300_000)
    write("compose.yaml", "services: {}\n")
    write("job.env", "A=1\n")
    assert cli("check", "--target", "none", "big.yaml", "job.env").exit_code == 2
    assert cli("check", "--target", "none", "compose.yaml", "job.env").exit_code == 0
