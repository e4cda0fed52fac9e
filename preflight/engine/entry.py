"""One thing to judge, with all that was collected about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from preflight.core.document import Document
from preflight.core.machine import Machine
from preflight.core.rule import Rule
from preflight.core.run import NO_DIALECT, Run
from preflight.dialects import recognise
from preflight.engine.given_facts import PACKAGE
from preflight.engine.settings import Settings
from preflight.engine.workspace import Workspace
from preflight.launch.job import Job
from preflight.resolve import resolve


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    documents: Sequence[Document]
    run: Run  # without a config it holds only the environment
    machine: Machine
    settings: Settings
    rules: Sequence[Rule]  # those that are switched on

    @property
    def has_config(self) -> bool:
        return self.run.dialect != NO_DIALECT


def dialect_of(document: Document, settings: Settings) -> str | None:
    if document.broken or document.format == "env":
        return None
    found = recognise(document)
    return found.name if found else ("generic" if document.has(*settings.keys) else None)


def make_entry(
    workspace: Workspace,
    name: str,
    path: Path | None,
    job: Job,
    dialect: str | None,
    documents: Sequence[Document],
    machine: Machine,
    *,
    python: str | None,
    final: bool,
) -> Entry:
    settings = workspace.settings(path)
    facts = {name: fact for name, fact in settings.facts.items() if not name.startswith(PACKAGE)}
    machine = workspace.with_packages(machine, python, settings)
    run, machine = resolve(job, dialect, machine, facts=facts, keys=settings.keys, final=final)
    rules = [rule for rule in workspace.project(path).rules.values() if settings.enables(rule.name)]
    return Entry(name, documents, run, machine, settings, rules)
