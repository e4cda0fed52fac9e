from preflight.core.span import Source
from preflight.core.tree import merged, put, removed
from preflight.sources.load import parse


def tree(text, name="a.yaml"):
    return parse(Source(name, text), "yaml").root


def test_sections_merge_and_other_values_are_replaced():
    base = tree("optim: {lr: 1, betas: [1, 2]}\nlora: {r: 8}\nseed: 3")
    root = merged(base, tree("optim: {betas: [3]}\nlora: null\nseed: ???", "b.yaml"))
    assert root.plain() == {"optim": {"lr": 1, "betas": [3]}, "lora": None, "seed": 3}
    assert [root.at("optim", key).span.source.name for key in ("lr", "betas")] == ["a.yaml", "b.yaml"]
    assert base.at("optim", "betas").plain() == [1, 2]


def test_put_makes_sections_and_steps_into_lists():
    root, nine = tree("a: 1\nsets: [{n: 1}, {n: 2}]"), tree("9")
    root = put(put(root, ("a", "b"), nine), ("sets", "1", "n"), nine)
    assert root.plain() == {"a": {"b": 9}, "sets": [{"n": 1}, {"n": 9}]}


def test_removed_passes_over_an_absent_key():
    root = tree("a: {b: 1, c: 2}")
    assert removed(root, ("a", "b")).plain() == {"a": {"c": 2}}
    assert removed(root, ("a", "b", "x")).plain() == root.plain()
