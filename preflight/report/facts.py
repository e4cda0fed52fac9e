"""`preflight show`: the facts as read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from preflight.core.fact import Fact
from preflight.engine.entry import Entry
from preflight.engine.overlaps import overlapping
from preflight.report.safe_text import printable, without_secrets
from preflight.report.style import style
from preflight.report.table import table

# Other variables are never shown, since any of them may be a secret.
_TRAINING_VARIABLES = ("PYTORCH_", "TORCH_", "CUDA_", "NCCL_", "OMP_")


def facts_of(entry: Entry) -> list[Fact[Any]]:
    env = entry.run.env
    variables = (env.get(name) for name in env.written_names() if name.startswith(_TRAINING_VARIABLES))
    saved = (fact for checkpoint in entry.run.checkpoints for fact in checkpoint.facts())
    if entry.job.checkpoints:  # by itself, it is no run
        return list(saved)
    return [*entry.run.sheet.known(), *saved, *(fact for fact in variables if fact.known and fact.span)]


def fact_table(facts: Iterable[Fact[Any]]) -> list[str]:
    return table([(fact.name, without_secrets(str(fact)), str(fact.origin), _evidence(fact)) for fact in facts])


def facts_text(entry: Entry, entries: Sequence[Entry]) -> str:
    kind = f"{entry.run.dialect} dialect" if entry.has_config else "no training config"
    kind = "a checkpoint" if entry.job.checkpoints else kind
    beside = [str(other.number) for other in overlapping(entry, entries)]
    kind += f", at the same time as run {', '.join(beside)}" if beside else ""
    heading = style(printable(f"{entry.title}: {kind}, target {entry.machine.label}"), bold=True)
    by_reason: dict[str, list[str]] = defaultdict(list)
    for fact in entry.run.sheet.unknown():
        by_reason[fact.reason].append(fact.name)
    unread = [(f"unknown: {', '.join(names)} ({reason})",) for reason, names in by_reason.items() if reason]
    return "\n".join([heading, *fact_table(facts_of(entry)), *table(unread)])


def _evidence(fact: Fact[Any]) -> str:
    if fact.origin == "assumed" or fact.span is None:
        return fact.reason
    return f"{fact.span.source.name}:{fact.span.line}" + (f" {fact.key}" if fact.key else "")
