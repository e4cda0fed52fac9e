import pickle
from dataclasses import asdict, replace

import pytest

from preflight.core import records
from preflight.core.lazy import regex
from preflight.core.records import KW_ONLY, dataclass, field
from preflight.core.span import Source, Span


def test_a_subclass_that_is_used_first_behaves_as_a_standard_one():
    @dataclass(frozen=True)
    class Base:
        a: int
        note: str = field(default="", compare=False, repr=False)

    @dataclass(frozen=True)
    class Child(Base):
        _: KW_ONLY
        b: tuple = field(default_factory=tuple)

    child = Child(1, "x")
    assert asdict(replace(child, b=(2,))) == {"a": 1, "note": "x", "b": (2,)}
    assert {child} == {Child(1, "y")}
    assert child != Child(2)
    assert child != Base(1)
    assert repr(child) == "Child(a=1, b=())"
    with pytest.raises(TypeError):
        Child(1, "x", ())


def test_only_frozen_or_uncompared_instances_hash():
    @dataclass
    class Changing:
        a: int

    @dataclass(eq=False)
    class Unique:
        a: int

    assert len({Unique(1), Unique(1)}) == 2
    with pytest.raises(TypeError):
        hash(Changing(1))


def test_replacing_keeps_what_was_given_and_forgets_what_was_worked_out():
    @dataclass(eq=False)
    class Sum:
        a: int
        b: int = 2
        asked: list = field(default_factory=list, init=False)

        def __post_init__(self):
            self.asked.append(self.a + self.b)

    assert records.replace(Sum(1, 5), a=3).asked == replace(Sum(1, 5), a=3).asked == [8]
    with pytest.raises(TypeError, match=r"Sum.*'c'"):
        records.replace(Sum(1), c=3)


def test_slots_keep_defaults_and_survive_pickling():
    span = Span(Source("a.yaml", "lr: 1"), 0, 2)
    assert not hasattr(span, "__dict__")
    assert (pickle.loads(pickle.dumps(span)).text, span.via) == ("lr", None)


def test_a_pattern_is_compiled_on_first_use():
    assert regex("(").pattern == "("
    assert regex("a+").fullmatch("aa")


def test_early_instances_are_made_and_refused_as_later_ones_are():
    for made_before in (0, 50):
        for arguments, keywords in [((), {}), ((1, [], 3), {}), ((1,), {"a": 1}), ((1,), {"d": 1}), ((1,), {"e": 1})]:

            @dataclass
            class Record:
                a: int
                b: list = field(default_factory=list)
                d: int = field(default=4, init=False)

            made = [Record(1) for _ in range(made_before + 2)]
            assert [vars(each) for each in made[-2:]] == [{"a": 1, "b": [], "d": 4}] * 2
            assert made[-1].b is not made[-2].b
            with pytest.raises(TypeError, match="argument"):
                Record(*arguments, **keywords)
