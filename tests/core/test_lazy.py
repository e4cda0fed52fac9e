from dataclasses import KW_ONLY, asdict, field, replace

import pytest

from preflight.core.lazy import dataclass, regex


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


def test_a_pattern_is_compiled_on_first_use():
    assert regex("(").pattern == "("
    assert regex("a+").fullmatch("aa")
