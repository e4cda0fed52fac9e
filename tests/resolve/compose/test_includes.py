import pytest

from helpers import write
from preflight.launch.files import Files
from preflight.resolve.compose import compose
from preflight.sources.load import load


def composed(text, name="configs/run/a.yaml"):
    write("configs/base.yaml", "optim: {lr: 1, eps: 2}")
    write("configs/other.yaml", "optim: {eps: 3}")
    files = Files()
    return compose(load(write(name, text)), files)[0].root.plain(), [unread.cause for unread in files.unread]


@pytest.mark.parametrize("key", ["_base_", "_BASE_", "BASE", "base_config", "include", "extends", "inherit_from"])
@pytest.mark.parametrize("path", ["../base.yaml", "configs/base.yaml", "[../base.yaml]"])
def test_a_file_is_laid_over_its_base(key, path):
    assert composed(f"{key}: {path}\noptim: {{lr: 5}}") == ({"optim": {"lr": 5, "eps": 2}}, [])


def test_a_later_base_wins():
    assert composed("_base_: [../base.yaml, ../other.yaml]") == ({"optim": {"lr": 1, "eps": 3}}, [])


def test_a_tag_stands_for_a_file():
    assert composed("a: !include ../other.yaml") == ({"a": {"optim": {"eps": 3}}}, [])
    assert composed("<<: !include ../other.yaml\nb: 1") == ({"optim": {"eps": 3}, "b": 1}, [])


@pytest.mark.parametrize(("base", "cause"), [("a.yaml", "it pulls in itself"), ("absent.yaml", "it was not found")])
def test_a_base_that_cannot_be_read_is_noted(base, cause):
    assert composed(f"extends: {base}\nlr: 1") == ({"lr": 1}, [cause])
