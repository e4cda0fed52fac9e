import itertools
import random
import re

import pytest

from preflight.core.matching import NamePattern, Names, name_pattern
from preflight.dialects.generic.keys import SPELLINGS

PIECES = (
    *("a", "b", "ab", "1", "_", "-", r"\.", "a?", "ab?", "a??", "_?", "(a|b_)", "(ba)?", "(|b)", "(?:a(b|1)?)", "|"),
    *(".", r"\d", "a+", "a+?", "b*", "(ab)*", "a{2}", ".*", "[a1]", "[a1]?", "[^a]", "[a-b]", "^", "$"),
    *("(?!a)", "(?<![ab])", "(?=b|1)"),
)
NAMES = ["".join(letters) for length in range(5) for letters in itertools.product("ab_.1", repeat=length)]


@pytest.mark.parametrize("seed", range(4))
def test_it_finds_what_the_compiled_pattern_would(seed):
    chance = random.Random(seed)
    for _ in range(300):
        pattern = "".join(chance.choices(PIECES, k=chance.randint(1, 4)))
        some = chance.sample(NAMES, chance.choice((3, 300)))
        whole = set(filter(re.compile(pattern).fullmatch, some))
        assert {name for name in some[:30] if NamePattern(pattern).matches(name)} == whole & set(some[:30]), pattern
        assert Names(some).matching(pattern) == whole, pattern
        assert Names(some).holding(pattern) == set(filter(re.compile(pattern).search, some)), pattern
        assert Names(some).ending(pattern) == set(filter(re.compile(rf"(.*\.)?({pattern})").fullmatch, some)), pattern


def test_a_pattern_of_words_is_spelt_out():
    pattern = NamePattern(r"(max_)?steps?|lr\.[ab]")
    assert (pattern.names, pattern.clues) == ({"step", "steps", "max_step", "max_steps", "lr.a", "lr.b"}, ())


def test_a_pattern_with_too_many_spellings_still_matches():
    pattern = NamePattern("(a|b|c)" * 20)
    assert pattern.matches("abc" * 6 + "ab")
    assert not pattern.matches("abc" * 6 + "ad")


def test_each_name_of_the_table_matches_its_own_row():
    for row in SPELLINGS:
        assert all(re.fullmatch(row.names, name) for name in name_pattern(row.names).names)


@pytest.mark.parametrize("pattern", ["(?i)LR", "(?P<name>lr)", r"\x6cr", "[]l]r", "[^]a]r", "(?#note)lr"])
def test_what_cannot_be_spelt_out_is_compiled(pattern):
    assert Names(["lr", "ls"]).matching(pattern) == {"lr"}
