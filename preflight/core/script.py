"""A launch script as it was followed, with the scripts that it sources or starts."""

from preflight.core.records import dataclass
from preflight.core.span import Source, Span

# A script's `root.doubt` says why a run may not depend on it. This is the reason for one that is surely sourced.
SOURCED = "the script that sources it goes on without it"


@dataclass(frozen=True, eq=False)
class Command:
    """A simple command that the shell would reach. One in a loop is here once, as on its first turn."""

    span: Span
    words: tuple[str, ...]  # expanded, with what is unknown as it was written; none if it only assigns
    places: tuple[Span, ...]  # one for each word
    assigned: tuple[tuple[str, Span], ...]  # the variables that stand before the words
    shell: str  # what its shell was started with: a file's name, or the text after `-c`
    doubt: str = ""  # why it may never run, or not as we read it; a finding on it is then no error


@dataclass(frozen=True, eq=False)
class Script:
    sources: tuple[Source, ...]
    commands: tuple[Command, ...]  # in the order in which they are reached
    runs: tuple[Span, ...]  # the commands that lead to a training run
    unset: tuple[tuple[str, Span], ...]  # the uses, without a default, of variables that nothing sets
    abandoned: tuple[Span, ...]  # the runs that are still in the background when their batch job ends
    env_files: tuple[Source, ...] = ()  # those that it sources
    faults: "tuple[Refusal, ...]" = ()  # where bash stops parsing each source; certain if that costs the run
    fatal_endings: "tuple[Refusal, ...]" = ()  # Windows line endings that cost the run
    glued: tuple[Span, ...] = ()  # the words in which an odd space hides the program of a training command

    def trains_at(self, command: Command) -> bool:
        return any(run.holds(command.span) for run in self.runs)


@dataclass(frozen=True, eq=False)
class OwnParser:
    """The argparse parser of a trainer's own file, and the flags that a command hands it."""

    file: str
    accepted: frozenset[str] | None  # None where other code may add to them
    booleans: frozenset[str]  # those of `type=bool`
    given: tuple[tuple[str, str, Span], ...]  # each with the word that may be its value
    passes_rank: Span | None  # the launcher, where it adds a flag for the rank
    certain: bool = True  # whether the command surely starts this file

    def takes(self, flag: str) -> bool:
        """argparse takes the start of a name too."""
        return self.accepted is None or any(name.startswith(flag) for name in self.accepted)


@dataclass(frozen=True, eq=False)
class Refusal:
    """A place at which a reader stops: Hydra at an override or a defaults entry, or a shell at its syntax."""

    message: str
    help: str
    span: Span
    certain: bool = True
