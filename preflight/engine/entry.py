"""One thing to judge, with all that was collected about it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.machine import Machine
from preflight.core.records import dataclass
from preflight.core.rule import Rule
from preflight.core.run import NO_DIALECT, Run
from preflight.core.span import Span
from preflight.core.units import parse_rate
from preflight.dialects import dialect_named
from preflight.engine.given_facts import PACKAGE
from preflight.engine.ignores import names_in
from preflight.engine.registry import Rules, expand
from preflight.engine.settings import Settings
from preflight.engine.workspace import Workspace
from preflight.launch.job import Job
from preflight.resolve import resolve
from preflight.resolve.jobs import Reading

_MOST_IGNORES = 200  # looked up for one file; a near name is slow to find


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    number: int  # among the runs of one file, from 1
    job: Job
    documents: Sequence[Document]
    run: Run  # without a config it holds only the environment
    machine: Machine
    settings: Settings
    rules: Rules  # the project's, whether switched on or not
    ignored_in: Callable[[str], frozenset[str]]  # the rules that the settings switch off for one of its files

    @property
    def has_config(self) -> bool:
        return self.run.dialect != NO_DIALECT

    @property
    def commands(self) -> tuple[Span, ...]:
        """Those that lead to the run, the outermost first."""
        return self.job.context.commands if self.job.context else ()

    def rules_about(self, subjects: Iterable[type]) -> list[Rule]:
        """Those that are switched on, and can apply to this run."""
        return self.settings.enabled(self.rules.about(frozenset((*subjects, *self.run.configs))))

    def notices(self) -> list[str]:
        """What was not there to be checked."""
        found = [f"{self.name} names {file.name}, which was not read: {file.cause}" for file in self.job.files.unread]
        if self.has_config and dialect_named(self.run.dialect).companion:
            found.append(f"{self.name} is only part of a run; check the script that launches it to check the whole")
        elif not (params := self.run.model.params).known and params.reason.startswith("the model `"):
            found.append(f"{self.name}: {params.reason}")
        if (network := self.machine.network).known and parse_rate(network.value) is None:
            place = network.span or self.machine.label
            found.append(f'{place}: `network` states no speed, such as "10 Gbit/s", so the speed is unknown')
        for document in self.documents:
            if "preflight:" in document.source.text:
                found += self._idle_ignores(document)
        return found

    def _idle_ignores(self, document: Document) -> Iterator[str]:
        """The whole pack is loaded only for a name that the rules at hand lack."""
        at_hand = self.rules.about(frozenset((Document, Environment, Run, *self.run.configs)))
        names = {name for rule in at_hand for name in (rule.name, rule.family)}
        for name, span in islice(names_in(document.source), _MOST_IGNORES):
            try:
                if name not in names:
                    expand(name, self.rules)
            except ValueError as error:
                yield f"{span}: {error}, so the comment does not ignore it"

    @property
    def title(self) -> str:
        in_file = [command for command in self.commands if command.source.is_file]
        return f"{self.name}, run {self.number} (line {in_file[0].line})" if in_file and self.has_config else self.name


def make_entry(
    workspace: Workspace,
    name: str,
    path: Path | None,
    reading: Reading,
    env_documents: Sequence[Document],
    machine: Machine,
    *,
    python: str | None,
    final: bool,
    number: int = 1,
) -> Entry:
    settings, job = workspace.settings(path), reading.job
    facts = {name: fact for name, fact in settings.facts.items() if not name.startswith(PACKAGE)}
    machine = workspace.with_packages(machine, python, settings, final=final)
    run, machine = resolve(job, reading.dialect, machine, facts=facts, keys=settings.keys, final=final)
    rules = workspace.project(path).rules
    documents = [*(job.context.documents if job.context else ()), *job.files.read.values(), *env_documents]
    distinct = {os.path.abspath(document.source.name): document for document in documents}
    return Entry(name, number, job, list(distinct.values()), run, machine, settings, rules, workspace.ignores(path))
