"""What a command inherits from the shells and launchers around it."""

from collections.abc import Mapping
from typing import Any

from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.fact import Fact
from preflight.core.records import dataclass, field, replace
from preflight.core.span import Span
from preflight.launch.files import Folder
from preflight.launch.flags import Flag
from preflight.launch.words import Word


@dataclass(frozen=True, eq=False)
class Context:
    inherited: Environment = field(default_factory=Environment)
    exports: Mapping[str, Word | None] = field(default_factory=dict)  # over the inherited ones; None is unset
    unseen_exports: str = ""  # why there may be more of them
    folder: Folder = field(default_factory=Folder)
    written: Mapping[str, Word] = field(default_factory=dict)  # the files that a script has made, by name
    edited: frozenset[str] = frozenset()  # the real paths of those on disk that it has changed
    documents: tuple[Document, ...] = ()  # the scripts and .env files on the way here
    commands: tuple[Span, ...] = ()  # the commands on the way here, the outermost first
    shell: str = ""  # what the present shell was started with
    doubt: str = ""  # why it may not run as we read it
    alongside: "tuple[Launch, ...]" = ()  # what is still running in the background

    facts: Mapping[str, Fact[Any]] = field(default_factory=dict)  # counts and limits that launchers state
    launcher: str = ""
    launcher_flags: tuple[Flag, ...] = ()
    unread_launcher: bool = False
    passes_rank: Span | None = None  # a launcher that adds a flag for the local rank
    given_config: Word | None = None  # by `preflight run --config`
    elsewhere: str = ""  # the program that takes it to another machine
    host: str | None = ""  # which machine, among those of one script; None when a scheduler decides
    allocation: tuple[Flag, ...] | None = None  # the options of the SLURM job that it is in
    container: Span | None = None  # the command that starts it
    python: str = ""  # the interpreter as the command names it, or a program whose first line does
    own_packages: bool = False  # whether an environment that we cannot look into has been entered

    @property
    def is_here(self) -> bool:
        """Whether it runs on this host, among this user's files."""
        return not self.elsewhere and self.container is None

    def variable(self, name: str, used_at: Span) -> Word | None:
        """An exported variable. None when nothing that we saw sets it."""
        if name in self.exports:
            word = self.exports[name]
            is_unwritten = word is not None and word.known and word.text and not word.span.text  # as SLURM's ranks are
            return Word.of(word.text, used_at, word.doubt) if word and is_unwritten else word
        fact = self.inherited.get(name)
        if not fact.known:
            return Word.unknown(used_at)
        doubt = fact.reason if fact.span else ""  # that of a .env file's value
        return None if fact.value is None else Word.of(fact.value, fact.span or used_at, doubt)

    def exporting(self, variables: Mapping[str, Word | None]) -> "Context":
        return replace(self, exports={**self.exports, **variables}) if variables else self

    def stating(self, facts: Mapping[str, Fact[Any] | None]) -> "Context":
        return replace(self, facts={**self.facts, **{name: fact for name, fact in facts.items() if fact is not None}})

    def among_others(self) -> "Context":
        """Beside other commands in the background, which may be the same launcher started on the other nodes."""
        is_direct = self.facts.get("job.started_once", Fact.unknown()).get(False)
        return self.stating({"job.started_once": Fact.unknown()}) if is_direct else self

    def entered(self, folder: Word) -> "Context":
        return replace(self, folder=self.folder.entered(folder.text if folder.known else None))

    def without_variables(self) -> "Context":
        return replace(self, inherited=Environment(), exports={}, unseen_exports="")

    def environment(self) -> Environment:
        facts = {name: _variable_fact(name, word) for name, word in self.exports.items()}
        return self.inherited.with_facts(facts, unseen=self.unseen_exports)


@dataclass(frozen=True, eq=False)
class Launch:
    """A program that is left once every launcher is peeled off. Whether it trains is not settled yet."""

    program: Word
    arguments: tuple[Word, ...]
    context: Context
    is_module: bool = False


def _variable_fact(name: str, word: Word | None) -> Fact[str | None]:
    if word is None:
        return Fact(None, "default", key=name, name=f"env.{name}")
    fact = Fact(word.text, "written" if word.known else None, word.place, key=name, name=f"env.{name}")
    return fact.assumed(word.doubt) if word.doubt else fact
