"""The expected trees are those that hydra-core 1.3.2 composes."""

import pytest

from helpers import write
from preflight.launch.files import Files
from preflight.launch.flags import read_flags
from preflight.launch.words import command_line
from preflight.resolve.compose import compose, pulls_in_files
from preflight.sources.load import load

TREE = {
    "model/small.yaml": "width: 1\nname: small",
    "model/big.yaml": "defaults: [small, _self_]\nwidth: 2",
    "model/nested.yaml": "defaults: [{head: linear}, {/optim@optim: sgd}]\nwidth: 3",
    "model/head/linear.yaml": "kind: linear",
    "model/head/mlp.yaml": "kind: mlp",
    "optim/adam.yaml": "lr: 1",
    "optim/sgd.yaml": "lr: 2",
    "optim/moved.yaml": "# @package train.opt\nlr: 3",
    "optim/top.yaml": "# @package _global_\nlr: 4",
    "pair/small_adam.yaml": "both: 1",
    "experiment/long.yaml": "# @package _global_\ndefaults: [{override /model: big}]\noptim: {lr: 9}",
    "shared.yaml": "seed: 1",
}
SMALL, BIG = {"width": 1, "name": "small"}, {"width": 2, "name": "small"}
USUAL = "defaults: [{model: small}, {optim: adam}, _self_]"
CASES = [
    (USUAL, "", {"model": SMALL, "optim": {"lr": 1}}),
    (USUAL, "model=big", {"model": BIG, "optim": {"lr": 1}}),
    (USUAL, "~model", {"optim": {"lr": 1}}),
    (USUAL, "+experiment=long", {"model": BIG, "optim": {"lr": 9}}),
    (USUAL, "+experiment=long model=small", {"model": SMALL, "optim": {"lr": 9}}),
    (USUAL, "+optim@second=sgd", {"model": SMALL, "optim": {"lr": 1}, "second": {"lr": 2}}),
    ("defaults: [{optim: adam}]\noptim: {lr: 5}", "", {"optim": {"lr": 5}}),
    ("defaults: [_self_, {optim: adam}]\noptim: {lr: 5}", "", {"optim": {"lr": 1}}),
    ("defaults: [{optim: adam}]\noptim: {lr: '???'}", "", {"optim": {"lr": 1}}),
    ("defaults: [{optim: moved}]", "", {"train": {"opt": {"lr": 3}}}),
    ("defaults: [{optim@here: moved}]", "", {"here": {"lr": 3}}),
    ("defaults: [{optim: top}]", "", {"lr": 4}),
    ("defaults: [{optim@_global_: adam}]", "", {"lr": 1}),
    ("defaults: [{optim@a: adam}, {optim@b: adam}]", "optim@b=sgd", {"a": {"lr": 1}, "b": {"lr": 2}}),
    ("defaults: [shared, optim/sgd]", "", {"seed": 1, "optim": {"lr": 2}}),
    ("defaults: [shared@run]", "", {"run": {"seed": 1}}),
    ("defaults: [{optim: null}, {optional local: mine}]", "", {}),
    ("defaults: [{optim: null}]", "optim=sgd", {"optim": {"lr": 2}}),
    ("defaults: [{optim: [adam, sgd]}]", "", {"optim": {"lr": 2}}),
    ("defaults: [{optim: adam}]", "optim=[sgd,top]", {"optim": {"lr": 2}, "lr": 4}),
    ("defaults: [{model: nested}]", "", {"model": {"head": {"kind": "linear"}, "optim": {"lr": 2}, "width": 3}}),
    (
        "defaults: [{model: nested}]",
        "model/head=mlp optim@model.optim=adam",
        {"model": {"head": {"kind": "mlp"}, "optim": {"lr": 1}, "width": 3}},
    ),
    (
        "defaults: [{model: small}, {optim: adam}, {pair: '${model}_${optim}'}]",
        "",
        {"model": SMALL, "optim": {"lr": 1}, "pair": {"both": 1}},
    ),
    ("defaults: [{override hydra/job_logging: disabled}]\nseed: 2", "", {"seed": 2}),
    ("seed: 2", "+optim=sgd", {"seed": 2, "optim": {"lr": 2}}),
]


@pytest.fixture(autouse=True)
def tree():
    for name, text in TREE.items():
        write(f"conf/{name}", text)


def composed(path, arguments=""):
    files = Files()
    document, left = compose(load(path), files, list(read_flags(command_line(arguments.split()))))
    return document, [flag.key for flag in left], files


@pytest.mark.parametrize(("primary", "arguments", "expected"), CASES)
def test_trees(primary, arguments, expected):
    document, left, files = composed(write("conf/train.yaml", primary), arguments)
    assert (document.root.plain(), left, files.unread) == (expected, [], [])


def test_flags_that_choose_no_file_are_left():
    _, left, _ = composed(write("conf/train.yaml", USUAL), "model=big optim.lr=3 seed=1 +extra=2 ~model.name")
    assert left == ["optim.lr", "seed", "extra", "model.name"]


def test_values_keep_their_place():
    document, _, files = composed(write("conf/train.yaml", USUAL), "model=big")
    assert str(document.find("model.width").span) == "conf/model/big.yaml:2:8"
    assert str(document.find("model.name").span) == "conf/model/small.yaml:2:7"
    assert {each.source.name for each in files.read.values()} >= {"conf/model/big.yaml", "conf/optim/adam.yaml"}


@pytest.mark.parametrize("primary", [USUAL, "defaults: [_self_, {model: small}, {optim: adam}, {experiment: null}]"])
def test_an_experiment_is_composed_under_its_primary_config(primary):
    write("conf/train.yaml", primary)
    write("conf/eval.yaml", primary)
    assert composed("conf/experiment/long.yaml")[0].root.plain() == {"model": BIG, "optim": {"lr": 9}}


@pytest.mark.parametrize(
    ("primary", "cause"),
    [
        ("defaults: [{model: absent}]", "not found"),
        ("defaults: [{model: '???'}]", "left for the command"),
        ("defaults: [train]", "itself"),
        ("defaults: [broken]", "does not parse"),
    ],
)
def test_a_part_that_cannot_be_read_is_noted(primary, cause):
    write("conf/broken.yaml", "a: [")
    document, _, files = composed(write("conf/train.yaml", f"{primary}\nseed: 3"))
    assert document.root.plain() == {"seed": 3}
    assert [cause in unread.cause for unread in files.unread] == [True]


def test_a_tree_that_doubles_at_each_level_is_bounded():
    for level in range(18):
        write(f"conf/l{level}.yaml", f"defaults: [l{level + 1}@a, l{level + 1}@b]")
    assert any("more than" in unread.cause for unread in composed("conf/l0.yaml")[2].unread)


@pytest.mark.parametrize(
    ("text", "expected"),
    [(USUAL, True), ("_base_: a.yaml", True), ("defaults: {run: {shell: bash}}", False), ("include: [src]", False)],
)
def test_which_files_pull_in_others(text, expected):
    assert pulls_in_files(load(write("a.yaml", text))) is expected


def test_an_option_that_is_no_experiment_stays_alone():
    write("conf/train.yaml", USUAL)
    assert composed("conf/optim/sgd.yaml")[0].root.plain() == {"lr": 2}


@pytest.mark.parametrize("defaults", ["../shared.yaml", "[../shared.yaml]"])
def test_defaults_from_a_folder_above_land_at_the_top(defaults):
    assert composed(write("conf/mine/a.yaml", f"defaults: {defaults}\nlr: 1"))[0].root.plain() == {"seed": 1, "lr": 1}


def test_an_option_that_its_primary_lifts_to_the_top_is_composed_under_it():
    write("c/train.yaml", "defaults:\n  - net@_global_: small\n  - job_cfg@_global_: plain\nlr: 0.1\n")
    write("c/net/small.yaml", "width: 1\n")
    write("c/net/large.yaml", "width: 8\n")
    option = write("c/job_cfg/long.yaml", "defaults:\n  - override /net@_global_: large\nepochs: 9\n")
    assert compose(load(option), Files())[0].root.plain() == {"width": 8, "epochs": 9, "lr": 0.1}
