import codecs
import os
from pathlib import Path

import pytest
import tomli
import yaml

from preflight.core.document import Computed
from preflight.core.span import Source
from preflight.sources.errors import UnreadableError
from preflight.sources.load import load, parse

TOML = '''\
title = "a # b, [c]"  # lr = 1
"quoted.key" = 'é'
a.b.c = 1_000
long = """
x = "1" \\""" ""
"""
when = 1979-05-27 07:32:00Z
list = [
  1,  # one ]
  [2, 3], { k = "}", deep.er = true },
]

[ optim . inner ]
lr = 3e-4

[[stage]]
steps = 10
[[stage]]
steps = 20
[stage.data]
path = \'\'\'it's\'\'\'
[[stage.mix]]
weight = 0.5
'''
YAML = """\
naïve: &base {lr: 1e-4, on: no}
run:
  <<: *base
  lr: !!float 2e-4
  steps: [1, 010, 1_000]
  data: !include data.yaml
  date: 2026-13-45
"""
JSON = '{\n  "a\\"b": "//",  // note\n  /* x */ "optim": {"lr": 1e-4, "betas": [0.9, {"x": null}]}\n}'


def read(text, format):
    return parse(Source("file", text), format)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "format", "route", "key", "value", "written"),
    [
        (TOML, "toml", ("title",), (1, 1), (1, 9), '"a # b, [c]"'),
        (TOML, "toml", ("quoted.key",), (2, 1), (2, 16), "'é'"),
        (TOML, "toml", ("a", "b", "c"), (3, 5), (3, 9), "1_000"),
        (TOML, "toml", ("when",), (7, 1), (7, 8), "1979-05-27 07:32:00Z"),
        (TOML, "toml", ("list", 2, "deep", "er"), (10, 27), (10, 32), "true"),
        (TOML, "toml", ("optim", "inner", "lr"), (14, 1), (14, 6), "3e-4"),
        (TOML, "toml", ("stage", 0, "steps"), (17, 1), (17, 9), "10"),
        (TOML, "toml", ("stage", 1, "data", "path"), (21, 1), (21, 8), "'''it's'''"),
        (TOML, "toml", ("stage", 1, "mix", 0, "weight"), (23, 1), (23, 10), "0.5"),
        (YAML, "yaml", ("naïve", "lr"), (1, 15), (1, 19), "1e-4"),
        (YAML, "yaml", ("run", "on"), (1, 25), (1, 29), "no"),
        (YAML, "yaml", ("run", "date"), (7, 3), (7, 9), "2026-13-45"),
        (JSON, "json", ('a"b',), (2, 3), (2, 11), '"//"'),
        (JSON, "json", ("optim", "betas", 1, "x"), (3, 49), (3, 54), "null"),
        ("\n# c\nexport A = 'x y' # z\n", "env", ("A",), (3, 8), (3, 12), "'x y'"),
    ],
)
def test_every_key_and_value_has_its_place(text, format, route, key, value, written, newline):
    node = read(text.replace("\n", newline), format).root.at(*route)
    assert (node.key_span.line, node.key_span.column) == key
    assert (node.span.line, node.span.column, node.span.text) == (*value, written)


def test_values_are_the_real_loaders():
    assert read(TOML, "toml").root.plain() == tomli.loads(TOML)
    run = read(YAML, "yaml").root.plain()["run"]
    assert (run["lr"], run["on"], run["steps"]) == (2e-4, False, yaml.safe_load("[1, 010, 1_000]"))
    assert isinstance(run["data"], Computed)


@pytest.mark.parametrize(
    ("text", "format", "place", "cause"),
    [
        ("a = 1\r\nb = 2\r\nlr = = 3\r\n", "toml", (3, 6), "invalid value"),
        ("a = 1\na = 2\n", "toml", (2, 5), "overwrite"),
        ("a = [1,\n", "toml", (1, 7), "invalid value"),
        ("lr\u00a0= 1\n", "toml", (1, 3), "line 1 holds a no-break space"),
        ("a: 1\n b: 2\n", "yaml", (2, 3), "mapping values"),
        ("a: 1\nb: 'open\nc: 2\n", "yaml", (2, 4), "quoted scalar"),
        ("a: *nowhere\n", "yaml", (1, 4), "no anchor"),
        ("é: 1\nb: \x07\n", "yaml", (2, 4), "not allowed"),
        ('{"a": 1,,\n}', "json", (1, 9), "property name"),
        ('{"a": 1\n "b": 2}', "json", (2, 2), "delimiter"),
        ("", "json", (1, 1), "expecting value"),
        ("A=1\nB 2\n", "env", (2, 1), "NAME=value"),
        ('A="open\n', "env", (1, 3), "not closed"),
    ],
)
def test_a_syntax_error_has_its_place(text, format, place, cause):
    (problem,) = read(text, format).problems
    assert (problem.span.line, problem.span.column) == place
    assert cause in problem.message


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("A=0.7 # why", "0.7"),
        ("A=a#b", "a#b"),
        ("A= # nothing", ""),
        ("A=  0.7  ", "0.7"),
        ('A="two\nlines"', "two\nlines"),
        ("A='$B'", "$B"),
        ("B=1\nA=${B}.5", "1.5"),
        ("A=${UNSET:-0.5}", "0.5"),
        ("A=$UNSET", Computed("$UNSET")),
        ("A=$(nproc)", Computed("$(nproc)")),
        ("export B=1 A=0.5 # both", "0.5"),
        ("export A=0.6 B=0.5", "0.6"),
        ("B='x y'; export A=1;", "1"),
        ("export A=$(cat a b)", Computed("$(cat a b)")),
        ("A=Server=a;Database=b c", "Server=a;Database=b c"),
        ("set -a\nA=1\nA=2", "2"),
    ],
)
def test_env_values(line, value):
    document = read(line, "env")
    assert document.find("A").value == value
    assert not document.problems


@pytest.mark.parametrize("data", [codecs.BOM_UTF8 + b"lr = 1\n", "lr = 1\r\n".encode("utf-16"), b"lr = 1 # \xe9\n"])
def test_encodings(data):
    Path("a.toml").write_bytes(data)
    assert load("a.toml").root.plain() == {"lr": 1}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 10))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", BOMB, "aliases"),
        ("a.yaml", "[" * 100_000, "nested"),
        ("a.json", "[" * 10_000 + "]" * 10_000, "nested"),
        ("a.toml", "a" + ".a" * 10_000 + " = 1", "nested"),
        ("a.json", "1" * 5000, "too long"),
        ("a.toml", "#" * 2**21, "larger"),
        ("a.toml", "a\0", "not text"),
    ],
    ids=lambda value: value[:10],
)
def test_limits(name, text, cause):
    Path(name).write_text(text)
    with pytest.raises(UnreadableError, match=cause):
        load(name)


def test_a_fifo_is_not_opened():
    os.mkfifo("a.yaml")
    with pytest.raises(UnreadableError, match="regular file"):
        load("a.yaml")


def test_an_alias_of_itself_is_no_cycle():
    assert read("a: &a {b: *a}", "yaml").root.plain() == {"a": {"b": Computed("*a")}}
