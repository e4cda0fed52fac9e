"""Home-grown trainers. Keys are recognised by name and section, and an ambiguous one leaves its fact unknown."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from preflight.core.document import Document
from preflight.core.fact import Fact
from preflight.core.sheet import SLOTS
from preflight.core.values import Parser
from preflight.dialects.dialect import Dialect
from preflight.dialects.generic import conventions, meanings
from preflight.dialects.generic.keys import INTERVAL_WITHOUT_UNIT, SPELLINGS, TRAINING, Spelling
from preflight.dialects.generic.leaves import Leaf, Search, leaves_of, own_name
from preflight.dialects.reader import Reader
from preflight.dialects.unsupported import framework_of

# Inference and serving configs have batches, lengths and models too, but none of these.
_ONLY_IN_TRAINING = frozenset({"optim.lr", "optim.name", "schedule.warmup_steps", "batch.accumulation"})
_BATCH_SIZES = frozenset({"batch.micro", "batch.size", "batch.total"})
_OTHER_RATES = r"base_(lr|learning_rate)|lr0|blr"


def recognises(document: Document) -> bool:
    if document.has("distributed_type"):  # accelerate's launcher settings
        return False
    leaves = leaves_of(document)
    facts = set(_candidates(leaves, SPELLINGS))
    if any(leaf.matches(_OTHER_RATES) for leaf in leaves):
        facts.add("optim.lr")
    groups = {name.partition(".")[0] for name in facts}
    if "optim.lr" in facts:
        return len(facts) >= 2
    if "batch.accumulation" in facts and facts & _BATCH_SIZES:
        return True
    trains = facts & _ONLY_IN_TRAINING or any(leaf.matches(".*", TRAINING.removesuffix("|run")) for leaf in leaves)
    return bool(trains or "schedule.epochs" in facts) and "batch" in groups and len(groups) >= 2


def read(reader: Reader) -> None:
    run = reader.run
    mapped = {fact.key for fact in run.sheet.known()}  # the settings have said what these keys mean
    search = Search(reader, [leaf for leaf in leaves_of(reader.document) if leaf.key not in mapped])
    _state(search, SPELLINGS)
    if search.has(r".*timesteps|(n|num)_envs|rollout.*") and not re.search("max|train", own_name(run.schedule.steps)):
        run.schedule.steps = Fact.unknown(reason="in diffusion and RL, a count of steps is often not the run's")
    if run.schedule.steps.known and run.schedule.epochs.get(0) <= 1:
        _state(search, INTERVAL_WITHOUT_UNIT)
    meanings.settle(search)
    run.unsupported_framework = framework_of(reader.document)
    if run.unsupported_framework is None:
        conventions.apply(search)


def _candidates(leaves: list[Leaf], spellings: Iterable[Spelling]) -> dict[str, list[tuple[Leaf, Parser[Any]]]]:
    found = defaultdict(list)
    for row in spellings:
        for leaf in leaves:
            if leaf.matches(row.names, row.within):
                found[row.fact].append((leaf, row.parse or SLOTS[row.fact].parse))
    return found


def _state(search: Search, spellings: Iterable[Spelling]) -> None:
    for name, candidates in _candidates(search.leaves, spellings).items():
        # For these, the table's order is an order of preference: `save_dir` is meant before `output_dir`.
        if name in ("checkpoint.dir", "model.name"):
            readable = (pair for pair in candidates if search.agreed([pair]).known)
            candidates = [next(readable, candidates[0])]
        elif name == "batch.micro":  # even `auto` outranks a batch for the whole device
            candidates = candidates[:1]
        search.reader.run.sheet.fill(name, search.agreed(candidates))


DIALECT = Dialect("generic", recognises, read, loose_flags=True)
