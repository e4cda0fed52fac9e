"""What each type of model is made of. scripts/architectures.py writes the table of those in transformers."""

from functools import cache, lru_cache

from preflight.catalog import find_row, read_table
from preflight.core.records import dataclass

Release = tuple[int, ...]

_TABLES = ("architectures.csv", "remote_architectures.csv")

# Each position has a row in a table, so a longer sequence is an index out of range. GPT-J's table is of sines.
POSITION_TABLES = frozenset(
    {"albert", "bart", "bert", "biogpt", "camembert", "codegen", "distilbert", "electra", "gpt2", "gpt_bigcode"}
    | {"gpt_neo", "gptj", "marian", "mbart", "mpnet", "opt", "roberta", "xlm-roberta"}
)


@dataclass(frozen=True)
class Architecture:
    """Where the modules or the classes are not known, they are empty."""

    type: str
    since: Release | None  # the first minor release of transformers that has it; None for code on the Hub
    backends: dict[str, Release]  # the same, for each attention backend that it has
    layers: tuple[str, ...]  # the classes that are kept whole on a device
    projections: tuple[str, ...]  # the linear modules of a layer
    modules: frozenset[str]
    classes: frozenset[str]


@cache
def architectures() -> dict[str, Architecture]:
    return {row["type"]: _architecture(row) for table in _TABLES for row in read_table(table)}


@lru_cache(maxsize=256)
def find_architecture(type: str) -> Architecture | None:
    return next((_architecture(row) for table in reversed(_TABLES) if (row := find_row(table, type))), None)


def _architecture(row: dict[str, str]) -> Architecture:
    return Architecture(
        row["type"],
        _release(row["since"]) if "since" in row else None,
        {backend: _release(row[backend]) for backend in ("flash", "sdpa", "flex") if row.get(backend)},
        tuple(row["layers"].split()),
        tuple(row["projections"].split()),
        frozenset([*row["projections"].split(), *row["modules"].split()]),
        frozenset(row["classes"].replace("~", row["prefix"]).split()),
    )


def _release(text: str) -> Release:
    return tuple(map(int, text.split(".")))
