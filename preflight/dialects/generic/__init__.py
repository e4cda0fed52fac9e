"""Home-grown trainers. Keys are recognised by name and section, and an ambiguous one leaves its fact unknown."""

from collections import defaultdict

from preflight.core.document import Computed
from preflight.core.records import replace
from preflight.core.sheet import SLOTS
from preflight.dialects.dialect import Dialect
from preflight.dialects.generic import batching, conventions, meanings, parallelism, timing
from preflight.dialects.generic.keys import SPELLINGS, Spelling
from preflight.dialects.generic.leaves import Leaf, Search, leaves_of, unwrapped
from preflight.dialects.generic.recognition import recognises
from preflight.dialects.reader import Reader


def read(reader: Reader) -> None:
    run, leaves = reader.run, leaves_of(reader.document)
    if (root := unwrapped(reader.document.root)) is not reader.document.root:
        reader = reader.of(replace(reader.document, root=root))
    mapped = {fact.key for fact in run.sheet.known()}  # the settings have said what these keys mean
    search = Search(reader, [leaf for leaf in leaves if leaf.key not in mapped])
    _state(search)
    for part in (meanings, batching, timing, parallelism):
        part.settle(search)
    conventions.apply(search)


def _state(search: Search) -> None:
    by_row: dict[Spelling, list[Leaf]] = defaultdict(list)
    for leaf in search.leaves:
        for row in leaf.spellings:
            by_row[row].append(leaf)
    by_fact = defaultdict(list)
    for row in filter(by_row.__contains__, SPELLINGS):
        by_fact[row.fact].append([(leaf, row.parse or SLOTS[row.fact].parse) for leaf in by_row[row]])
    for name, rows in by_fact.items():
        candidates = [pair for row in rows for pair in row]
        # For these, the table's order is an order of preference: `save_dir` is meant before `output_dir`.
        if name in ("checkpoint.dir", "model.name"):
            meant = (
                pair for pair in candidates if isinstance(pair[0].node.value, Computed) or search.agreed([pair]).known
            )
            candidates = [next(meant, candidates[0])]
        elif name == "batch.micro":  # even `auto` outranks a batch for the whole device
            candidates = rows[0]
        search.reader.run.sheet.fill(name, search.agreed(candidates))


DIALECT = Dialect("generic", recognises, read, loose_flags=True)
