import pytest

from preflight import Environment, Fact, Run
from preflight.core import values
from preflight.core.fact import (
    UnknownFactError,
    assume,
    derive,
    shared_by_rules,
    sharing_among_rules,
    watch_assumptions,
)
from preflight.core.units import parse_size, show


def test_a_fact_cannot_be_mistaken_for_its_value():
    with pytest.raises(TypeError):
        bool(Fact(False, "written"))
    with pytest.raises(TypeError):
        _ = Fact(1, "written") == 1


def test_an_unknown_fact_says_what_it_needs_and_absence_is_a_value():
    run = Run("generic", Environment())
    run.lora.rank = Fact(None, "default")
    assert run.lora.rank.value is None
    with pytest.raises(UnknownFactError, match=r"optim\.lr"):
        _ = derive(abs, run.optim.lr).value


def test_what_is_derived_from_an_assumption_is_one_too():
    assert derive(max, Fact(1, "written"), Fact(2, "default")).origin == "derived"
    assert derive(max, Fact(1, "written"), assume(2, "usual")).origin == "assumed"


def test_advice_keeps_the_decimal_point_that_pyyaml_needs():
    assert Fact(1.0, "written", key="lr").set_to(3e-5) == "set `lr` to 3.0e-5"
    assert Fact(1, "written", key="bs").set_to(4096) == "set `bs` to 4096"
    assert show(3e-5) == "3e-5"


@pytest.mark.parametrize(("raw", "value"), [("1e3", 1000), ("1_000", 1000), (8.0, 8), ("12", 12)])
def test_counts_as_people_write_them(raw, value):
    assert values.count(raw) == value


@pytest.mark.parametrize("raw", [True, 0, -1, 0.5, "nan", "inf", 10**400, [1], "many"])
def test_what_is_no_count(raw):
    with pytest.raises(ValueError, match="whole number"):
        values.count(raw)


def test_sizes():
    assert [parse_size(text) for text in ("64 GiB", "64GB", "1.5 MiB", "0 B")] == [2**36, 2**36, 3 * 2**19, 0]
    with pytest.raises(ValueError, match="unit"):
        parse_size(64)


def test_shared_work_is_done_once_and_every_rule_rests_on_its_assumptions():
    calls = []

    @shared_by_rules
    def doubled(fact):
        calls.append(fact)
        return 2 * fact.value

    guess = assume(4, "a guess")
    with sharing_among_rules():
        for _ in range(2):
            with watch_assumptions() as assumed:
                assert doubled(guess) == 8
            assert [fact.reason for fact in assumed] == ["a guess"]
    assert len(calls) == 1
    assert doubled(Fact(5, "written")) == 10
