"""All that a command would do, on each turn of each loop. The Trace keeps only what leads to a training run."""

import os
import re
from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple, Protocol

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from preflight.core.records import replace
from preflight.dryrun.planning import CannotDryRunError
from preflight.launch.context import Context, Launch
from preflight.launch.launchers.step import Command, Script, Step
from preflight.launch.scripts import open_script
from preflight.launch.shell.assignment import is_assignment
from preflight.launch.shell.interpreter import Shell
from preflight.launch.shell.state import State
from preflight.launch.trace import TooLongError, Trace
from preflight.launch.words import Word
from preflight.sources.errors import UnreadableError
from preflight.sources.shell import lexer
from preflight.sources.shell.statements import Statement

_WRITES = re.compile(r"\d*(?:&?>>?\|?|<>|>&)\s*")
_DESCRIPTOR = re.compile(r"\d*>&\s*[\d-]")
_BACKTICKS = re.compile(r"(?<!\\)`[^`]*`")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")


class _Spot(NamedTuple):
    """A redirection, or else a substitution."""

    start: int
    end: int
    is_redirection: bool


class Inspector(Protocol):
    """Each method raises CannotDryRunError for what must not be started."""

    def command(self, command: Command) -> Step:
        """A program or a launcher. Gives what to follow next."""

    def builtin(self, words: Sequence[Word], context: Context) -> None: ...

    def launch(self, launch: Launch) -> Step: ...

    def write(self, path: Word, context: Context) -> None: ...


def walk(words: Sequence[Word], context: Context, inspector: Inspector) -> None:
    trace = Trace()
    try:
        _start(Command(tuple(words), replace(context, commands=(words[0].span,))), trace, inspector)
    except (TooLongError, RecursionError, UnreadableError) as error:
        raise CannotDryRunError(f"a script in it could not be followed: {error}") from None
    if trace.notices:
        raise CannotDryRunError(f"a script in it could not be followed ({trace.notices[0].partition(': ')[0]})")


def _start(command: Command, trace: Trace, inspector: Inspector) -> Sequence[Launch]:
    step: Step = command
    while isinstance(step, Command | Launch):
        trace.spend(1)
        step = inspector.launch(step) if isinstance(step, Launch) else inspector.command(step) if step.words else None
    if isinstance(step, Script):
        text, context = open_script(step.text, step.context, trace) if step.is_file else (step.text, step.context)
        name = text.span.source.name if step.is_file else ""
        _Walker(text, State(context, step.arguments), trace, name, inspector).run_text(text)
    return ()


class _Walker(Shell):
    """Also looks at what the shell reader passes over: redirections, `$(...)`, `<(...)` and traps."""

    def __init__(self, text: Word, state: State, trace: Trace, name: str, inspector: Inspector) -> None:
        def start(words: Sequence[Word], context: Context, stdin: Word | None) -> Sequence[Launch]:
            return _start(Command(tuple(words), context, stdin), trace, inspector)

        super().__init__(text, state, trace, name, start)
        self.inspector = inspector
        self._spots: dict[str, list[_Spot]] = {}  # by script
        self._visited: set[tuple[str, _Spot]] = set()

    def run_text(self, text: Word) -> float:
        if not text.known:
            raise CannotDryRunError(f"only running could tell what `{text.shown[:60]}` does")
        if text.text not in self._spots:
            self._spots[text.text] = list(_side_effects(text))
        chance = super().run_text(text)
        # These belong to no simple command, as in `for f in $(ls)` or `{ ...; } > log`, so the variables are unknown.
        for spot in self._spots[text.text]:
            if (text.text, spot) not in self._visited:
                self._look_at(spot, text, is_in_place=False)
        return chance

    def run(self, statement: Statement) -> float:
        if isinstance(statement, lexer.Simple) and not self.state.stop:
            for spot in self._spots.get(self.text.text, ()):
                if statement.start <= spot.start < statement.end:
                    self._look_at(spot, self.text, is_in_place=True)
            aside = self._aside(self.text)
            words = [word for raw in statement.words if not is_assignment(self, raw) for word in aside.fields(raw)]
            if words and words[0].text == "trap":
                for handler in [word for word in words[1:] if not word.text.startswith("-")][:1]:
                    aside.run_text(handler)
            elif words:
                self.inspector.builtin(words, self.state.context)
        return super().run(statement)

    def _aside(self, text: Word) -> "_Walker":
        """A subshell, since expanding a word can change a variable."""
        twin = copy(self)
        twin.text, twin.state, twin._left = text, self.state.copy(), []
        twin.state.stop = ""
        return twin

    def _look_at(self, spot: _Spot, text: Word, *, is_in_place: bool) -> None:
        self._visited.add((text.text, spot))
        start, end, aside = spot.start, spot.end, self._aside(text)
        start += len(text.text[start:end]) - len(text.text[start:end].lstrip())
        if not spot.is_redirection:
            aside.run_text(text.cut(start + (1 if text.text[start] == "`" else 2), end - 1))
        elif (sign := _WRITES.match(text.text, start)) and not _DESCRIPTOR.match(text.text, start):
            raw = lexer.word(text.text, sign.end())
            if not text.text.startswith(">(", raw.start):
                path = aside.whole(raw)
                is_sure = is_in_place or (os.path.isabs(path.text) and "$" not in text.text[raw.start : raw.end])
                self.inspector.write(path if is_sure else Word.unknown(path.span), aside.state.context)


def _side_effects(text: Word) -> Iterator[_Spot]:
    """The outermost only: what is inside a substitution is found when its text is followed."""
    source = re.sub(r"\\\s*\Z", "", text.text).encode("ascii", "replace")
    waiting = [Parser(Language(tree_sitter_bash.language())).parse(source + b"\n").root_node]
    if waiting[0].has_error:
        raise CannotDryRunError(f"the shell syntax in {text.span.source.name} could not be followed throughout")
    while waiting:
        node = waiting.pop()
        if node.type in (*_SUBSTITUTIONS, "file_redirect"):
            yield _Spot(node.start_byte, node.end_byte, node.type == "file_redirect")
        elif _may_hide_backticks(node):
            found = _BACKTICKS.finditer(text.text, node.start_byte, node.end_byte)
            yield from (_Spot(*match.span(), is_redirection=False) for match in found)
        if node.type not in _SUBSTITUTIONS:
            waiting += reversed(node.children)


def _may_hide_backticks(node: Node) -> bool:
    """tree-sitter takes them for plain text in `${...}` and in a here-document."""
    if node.type == "heredoc_body" and node.parent:
        markers = (child.text or b"" for child in node.parent.children if child.type == "heredoc_start")
        return not any(set(marker) & set(b"'\"\\") for marker in markers)
    return node.type == "expansion"
