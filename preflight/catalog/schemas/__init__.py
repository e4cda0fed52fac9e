"""The keys that each framework takes, by release. scripts/schemas writes the tables, all but `renamed.csv`.

What a key takes is a set of words: its choices, and kinds in angle brackets.

    <int> <float> <fraction> <bool> <str> <list> <dict> <any>
    <section>   its own keys are listed too; beside <dict>, others are passed over in silence
    <checked>   another choice is refused, however the value is given
    <anycase>   its choices may be in any case
    <refused>   the release knows the key only to refuse it
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property, lru_cache

from preflight.catalog import read_cells, read_table
from preflight.core.machine import release
from preflight.core.records import dataclass

REFUSED = "<refused>"


@dataclass(frozen=True)
class Row:
    scopes: frozenset[str]  # the commands, files or plugins that take the key
    takes: frozenset[str]
    releases: range  # as places in `Table.releases`


@dataclass(frozen=True, eq=False)
class Table:
    releases: tuple[str, ...]  # those that were read, oldest first
    rows: dict[str, list[Row]]  # by dotted key

    @cached_property
    def scopes(self) -> frozenset[str]:
        return frozenset().union(*(row.scopes for rows in self.rows.values() for row in rows))


@cache
def table(package: str) -> Table:
    _, (_, _, listed, _, _), *lines = read_cells(f"schemas/{package}.csv")
    releases = tuple(listed.split())
    place = {version: index for index, version in enumerate(releases)}

    @cache  # most keys are alike in all of these
    def row(scopes: str, takes: str, first: str, last: str) -> Row:
        held = range(place.get(first, 0), place.get(last, len(releases) - 1) + 1)
        return Row(frozenset(scopes.split()), frozenset(takes.split()), held)

    rows = defaultdict(list)
    for key, scopes, takes, first, last in lines:
        rows[key].append(row(scopes, takes, first, last))
    return Table(releases, dict(rows))


@dataclass(frozen=True)
class Successor:
    key: str  # the new name, where the value can stay as it is
    advice: str


@cache
def successors() -> dict[tuple[str, str], Successor]:
    """By package and the key that is gone."""
    return {
        (row["package"], row["key"]): Successor(row["now"], row["advice"]) for row in read_table("schemas/renamed.csv")
    }


@dataclass(frozen=True)
class Schema:
    """A package's keys in every release that the user's version may be like."""

    package: str
    scopes: tuple[str, ...]
    version: str = ""  # empty when unknown
    from_clone: bool = False  # whether the code may be ahead of its version

    @cached_property
    def table(self) -> Table:
        return table(self.package)

    @cached_property
    def is_newer(self) -> bool:
        return release(self.version) > release(self.table.releases[-1])

    @cached_property
    def is_covered(self) -> bool:
        return release(self.version) >= release(self.table.releases[0]) and not self.is_newer

    @cached_property
    def is_released(self) -> bool:
        """Whether the table can be taken to list every key of this version."""
        return self.is_covered and not self.from_clone and "dev" not in self.version

    @cached_property
    def candidates(self) -> range:
        """The release itself if it was read, or else those on either side."""
        if (own := release(self.version)) < release(self.table.releases[0]):
            return range(len(self.table.releases))
        read = [release(each) for each in self.table.releases]
        below = sum(each < own if "dev" in self.version else each <= own for each in read) - 1
        is_exact = read[below] == own and not self.from_clone
        return range(max(below, 0), min(below + (1 if is_exact else 2), len(read)))

    def rows(self, key: str) -> list[Row]:
        return [row for row in self.table.rows.get(key, ()) if not row.scopes.isdisjoint(self.scopes)]

    def takes(self, key: str) -> frozenset[str]:
        """Empty for a key that it lacks."""
        return taken_by((self,)).get(key, frozenset())

    def refuses(self, key: str) -> bool:
        refusing = {place for row in self.rows(key) if REFUSED in row.takes for place in row.releases}
        return refusing.issuperset(self.candidates)

    @property
    def keys(self) -> list[str]:
        return list(taken_by((self,)))

    def change(self, key: str, choice: str | None = None) -> "Change | None":
        """When a key or a choice that this version lacks was taken away or, failing that, came."""
        rows = [row for row in self.rows(key) if (choice in row.takes if choice else REFUSED not in row.takes)]
        ends = [row.releases[-1] for row in rows if row.releases[-1] < self.candidates[0]]
        starts = [row.releases[0] for row in rows if row.releases[0] > self.candidates[-1]]
        if ends:
            return Change(True, self.table.releases[max(ends) + 1])
        return Change(False, self.table.releases[min(starts)]) if starts else None


@lru_cache(maxsize=256)
def taken_by(schemas: tuple[Schema, ...]) -> Mapping[str, frozenset[str]]:
    """Each key that any of them has, with all that it takes."""
    found: dict[str, frozenset[str]] = {}
    for schema in schemas:
        first, last, scopes = schema.candidates[0], schema.candidates[-1], frozenset(schema.scopes)
        for key, rows in schema.table.rows.items():
            for row in rows:
                if row.releases.start > last or row.releases.stop <= first or row.scopes.isdisjoint(scopes):
                    continue
                if takes := row.takes - {REFUSED} if REFUSED in row.takes else row.takes:
                    found[key] = found[key] | takes if key in found else takes
    return found


@dataclass(frozen=True)
class Change:
    is_removal: bool
    release: str  # the first that was read after the change

    def __str__(self) -> str:
        return f"it was {'removed' if self.is_removal else 'added'} by {self.release}"
