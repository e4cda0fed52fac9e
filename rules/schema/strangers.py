"""Keys that a framework lacks, each with the likeliest reason."""

from collections.abc import Iterator

from preflight import Machine, Run
from preflight.catalog.schemas import Change, Schema, successors
from preflight.core.fix import Fix
from preflight.core.records import dataclass
from preflight_rules.schema.frameworks import parsers
from preflight_rules.schema.parser import Entry, Parser
from preflight_rules.schema.spelling import as_written, nearest, respelt


@dataclass(frozen=True, eq=False)
class Guess:
    advice: str
    is_sure: bool = False  # whether nobody would have written this key on purpose
    fix: Fix | None = None


def strangers(run: Run, machine: Machine) -> Iterator[tuple[Parser, Entry]]:
    for parser in parsers(run, machine):
        yield from ((parser, entry) for entry in parser.strangers)


def never_known(run: Run, machine: Machine) -> Iterator[tuple[Parser, Entry]]:
    """Those that no release has."""
    for parser, entry in strangers(run, machine):
        if not parser.change(entry.key) and not parser.refuser(entry.key):
            yield parser, entry


def is_dropped(parser: Parser, entry: Entry) -> bool:
    """Whether the run goes on without the key. DeepSpeed drops `auto` before it looks at a section's keys."""
    return entry.fate in ("ignored", "shared") or (parser.name == "DeepSpeed" and entry.node.value == "auto")


def guess(parser: Parser, entry: Entry) -> Guess | None:
    """What was meant by a key that no release has."""
    written = entry.parent.children
    slips = [name for name in parser.slips_for(entry) if name not in written]
    if entry.fate == "own" and not entry.section:  # a script's `splits` is no slip for `split`
        slips = [name for name in slips if "_" in name]
    if slips:
        return _spelt(entry, slips[0], is_sure=True)
    if entry.fate == "own":
        return None
    if plugin := _plugin_of(parser, entry):
        return Guess(f"it is a key of the `{plugin}` plugin: list that under `plugins`", is_sure=True)
    homes = [key for key in parser.keys if key.endswith(entry.name) and key.rpartition(".")[2] == entry.name]
    if len(homes) == 1 and parser.root.at(*homes[0].split(".")) is None:
        section = homes[0].rpartition(".")[0]
        return Guess(f"move it {f'under `{section}`' if section else 'to the top level'}")
    unset = (name for name in parser.names_in(entry.section) if name not in written)
    if entry.fate != "shared" and (meant := nearest(entry.name, unset)):
        return _spelt(entry, meant, is_sure=False)
    return None


def remedy(parser: Parser, entry: Entry, schema: Schema, change: Change | None) -> Guess:
    """For a key of other releases."""
    if change is None:
        return Guess("remove it")
    if not change.is_removal:
        return Guess(f"upgrade {schema.package} to {change.release} or later, or remove the key")
    successor = successors().get((schema.package, entry.key))
    if successor is None or (successor.key and not parser.takes(successor.key)):
        return Guess(f"remove it, or install {schema.package}<{change.release}")
    if not successor.key:
        return Guess(successor.advice)
    name = successor.key.removeprefix(entry.section)
    if name in entry.parent.children:
        return Guess(f"remove it, since `{name}`, which replaces it, is set")
    # Where the old key was being ignored, or is the script's own, the new one changes the run.
    fix = respelt(entry.node.key_span, entry.name, as_written(name, entry.node), safe=entry.fate == "refused")
    return Guess(f"rename it to `{as_written(name, entry.node)}`", fix=fix)


def _spelt(entry: Entry, meant: str, *, is_sure: bool) -> Guess:
    name = as_written(meant, entry.node)
    fix = respelt(entry.node.key_span, entry.name, name, safe=False) if is_sure else None
    return Guess(f"did you mean `{'--' if entry.is_flag and not entry.section else ''}{name}`?", is_sure, fix)


def _plugin_of(parser: Parser, entry: Entry) -> str | None:
    scopes = (
        scope for schema in parser.schemas for row in schema.table.rows.get(entry.key, ()) for scope in row.scopes
    )
    return min((scope.removeprefix("plugin.") for scope in scopes if scope.startswith("plugin.")), default=None)
