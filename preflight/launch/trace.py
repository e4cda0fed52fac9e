"""What following one script or command has found, and the limits that keep it quick."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from preflight.core.document import Document
from preflight.core.records import dataclass, field
from preflight.core.script import Command, Script
from preflight.core.span import Source, Span
from preflight.launch.context import Context, Launch
from preflight.launch.words import Word

if TYPE_CHECKING:
    from preflight.sources.shell.statements import Statement

MOST_STEPS = 300_000  # of commands and of the pieces in their words
MOST_LAUNCHES = 500
MOST_ARGUMENTS = 2000  # of one program
LOOKUP = 100  # the steps that it costs to look for a file
DEEPEST = 20  # scripts, functions and `bash -c` inside one another


class TooLongError(Exception):
    """The script takes too long to follow. What it had started until then still counts."""


@dataclass(eq=False)
class Trace:
    launches: list[Launch] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    read: dict[str, Document] = field(default_factory=dict)  # the scripts that were pulled in, by real path
    innermost: Context | None = None  # of the last command that was reached
    commands: dict[Span, Command] = field(default_factory=dict)
    unset: dict[Span, str] = field(default_factory=dict)
    abandoned: list[Span] = field(default_factory=list)
    submitted: list[Source] = field(default_factory=list)  # the files that sbatch is given
    # The branches that a settled test rules out, each with the text that it is in and the place that settled it.
    passed_over: "dict[int, tuple[Statement, Word, Span]]" = field(default_factory=dict)
    is_switched_off: bool = False  # one of them holds all its training
    steps: int = 0
    depth: int = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise TooLongError(f"it takes more than {MOST_STEPS:,} steps to expand")

    def add(self, launch: Launch) -> None:
        if len(self.launches) >= MOST_LAUNCHES:
            raise TooLongError(f"it starts more than {MOST_LAUNCHES} programs")
        if len(launch.arguments) > MOST_ARGUMENTS:
            self.notice(f"{launch.program.span}: a command with more than {MOST_ARGUMENTS:,} arguments was not checked")
        else:
            self.launches.append(launch)

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)

    def script(self, runs: Iterable[Context]) -> Script | None:
        """What rules are shown, given the contexts of the launches that train. None when no shell took part."""
        scripts = [document for document in self.read.values() if document.format == "shell"]
        if not (self.commands or scripts):
            return None
        from preflight.launch import refusals

        commands = tuple(self.commands.values())
        training = tuple({command: None for context in runs for command in context.commands})
        return Script(
            tuple(document.source for document in scripts),
            commands,
            training,
            tuple((name, place) for place, name in self.unset.items()),
            tuple(dict.fromkeys(self.abandoned)),
            tuple(document.source for document in self.read.values() if document.format == "env"),
            tuple(refusals.syntax_faults(scripts, commands, training)) if scripts else (),
            tuple(refusals.fatal_endings(scripts, commands, training, self.submitted)),
            tuple(islice(refusals.glued_launches(commands), MOST_LAUNCHES)),
        )
