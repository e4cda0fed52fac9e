"""The expected values are those of OmegaConf 2.3, with text where a flag's reader would type it."""

import pytest

from helpers import write
from preflight.core.document import Computed
from preflight.core.environment import Environment
from preflight.resolve.compose import interpolate
from preflight.sources.load import load

KNOWN = "n: 4\nwhich: big\nsizes: {big: 9}\nrows: [5, 6]\nopen: ???\nalias: ${sizes}\n"
CASES = [
    ("${n}", 4),
    ("run-${n}/${which}", "run-4/big"),
    ("${.near}", 7),
    ("${..n}", 4),
    ("${sizes.${which}}", 9),
    ("${sizes[big]}", 9),
    ("${rows.1}", 6),
    ("${rows[0]}", 5),
    ("${alias.big}", 9),
    ("${sizes}", {"big": 9}),
    (r"\${n}", "${n}"),
    ("${oc.env:SET}", "here"),
    ("${oc.env:UNSET,there}", "there"),
    ('${oc.env:UNSET,"a,b"}', "a,b"),
    ("${oc.env:UNSET,null}", None),
    ("${oc.select:n,1}", 4),
    ("${oc.select:absent,${n}}", 4),
    ("${oc.select:open,${n}}", 4),
    ("${oc.select:absent}", None),
]


def value_of(text):
    document = load(write("a.yaml", f"{KNOWN}section:\n  near: 7\n  key: '{text}'"))
    return interpolate(document, Environment({"SET": "here"})).find("section.key")


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_references(text, expected):
    assert value_of(text).plain() == expected


@pytest.mark.parametrize(
    "text", ["${absent}", "${open}", "${.key}", "${section}", "${eval:1+1}", "a/${now:%H}", "${oc.env:UNSET}", "${n"]
)
def test_what_only_the_trainer_can_tell(text):
    assert value_of(text).value == Computed(text)


def test_a_value_is_placed_where_it_was_written():
    span = value_of("${n}").span
    assert (span.line, span.via.line) == (1, 9)


def test_the_default_of_a_variable_is_only_likely():
    assert "UNSET" in value_of("${oc.env:UNSET,1}").doubt


@pytest.mark.parametrize("form", ["'${{k{0}}}${{k{0}}}'", "['${{k{0}}}', '${{k{0}}}']"])
def test_references_that_double_are_bounded(form):
    text = "k0: x\n" + "".join(f"k{n + 1}: {form.format(n)}\n" for n in range(40))
    assert "Computed" in str(interpolate(load(write("a.yaml", text)), Environment()).find("k40").plain())
