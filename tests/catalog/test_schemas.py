import pytest

from preflight.catalog.schemas import Schema, successors, table


@pytest.mark.parametrize(
    ("version", "first", "last"),
    [
        ("4.51.0", "4.51.0", "4.51.0"),
        ("4.51.3", "4.51.0", "4.52.1"),
        ("4.51.0.dev0", "4.50.0", "4.51.0"),
        ("4.36.0.dev0", "4.36.0", "4.36.0"),
        ("4.20.0", "4.36.0", None),
        ("", "4.36.0", None),
        ("99.0", None, None),
    ],
)
def test_a_version_stands_for_the_releases_around_it(version, first, last):
    releases = table("transformers").releases
    candidates = Schema("transformers", ("trainer",), version).candidates
    assert (releases[candidates[0]], releases[candidates[-1]]) == (first or releases[-1], last or releases[-1])


@pytest.mark.parametrize(("package", "key"), successors())
def test_a_successor_is_for_a_key_that_went_and_names_one_that_exists(package, key):
    known, successor = table(package), successors()[package, key]
    assert any(row.releases.stop < len(known.releases) for row in known.rows[key])
    assert successor.key in known.rows if successor.key else successor.advice
