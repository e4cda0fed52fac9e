"""One simple command: its assignments, then a function, a builtin or a program."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.script import Command
from preflight.core.secrets import note_text
from preflight.launch.shell.assignment import DECLARING, assign, declare, is_assignment
from preflight.launch.shell.builtins import BUILTINS
from preflight.launch.shell.conditions import test
from preflight.launch.shell.edits import with_edits
from preflight.launch.shell.state import MAYBE, PRESUMABLY, YES, Variable
from preflight.launch.words import Word, joined
from preflight.sources.shell.lexer import RawWord, Simple

if TYPE_CHECKING:
    from preflight.launch.shell.interpreter import Shell

# These are run for their answer, so what follows `&&` may well not run.
_QUESTIONS = regex(r"e?grep|command|which|type|hash|nvidia-smi|rocm-smi|ping|pgrep|ls|stat|cmp|diff|id")
_ENTERS_ENVIRONMENT = regex(r"(conda|mamba|micromamba|pyenv|spack) (activate|shell|load)|(module|ml|workon) .*")


def run_command(shell: "Shell", command: Simple) -> float:
    count = next((index for index, raw in enumerate(command.words) if not is_assignment(shell, raw)), None)
    if count is None:
        _record(shell, command, command.words, ())
        for raw in command.words:
            assign(shell, raw)
        return YES
    prefixes, (first, *rest) = command.words[:count], command.words[count:]
    name = shell.text.text[first.start : first.end]
    if name in DECLARING:
        _record(shell, command, prefixes, [shell.whole(first)])
        return declare(shell, name, rest)
    if name == "[[":
        shell.tested = [shell.whole(raw) for raw in rest[:-1]]
        return test(shell.tested, patterns=True)
    words = [word for raw in (first, *rest) for word in shell.fields(raw)]
    _record(shell, command, prefixes, words)
    stdin = shell.whole(command.input) if command.input else None
    hidden = _set_for_now(shell, prefixes)
    chance = _run(shell, command, words, stdin) if words else YES
    restore(shell, hidden)
    if words:
        output = shell.whole(command.output) if command.output else None
        shell.state.context = with_edits(shell.state.context, words, output, shell.trace)
        if output:
            _note_written(shell, output, words, stdin, appends=command.appends)
    return chance


def restore(shell: "Shell", hidden: dict[str, Variable | None]) -> None:
    for name, variable in hidden.items():
        shell.state.variables.pop(name, None)
        if variable is not None:
            shell.state.variables[name] = variable


def _record(shell: "Shell", command: Simple, assignments: Sequence[RawWord], words: Sequence[Word]) -> None:
    place, context = shell.place(command), shell.state.context
    if (earlier := shell.trace.commands.get(place)) is None or (earlier.doubt and not context.doubt):
        text = shell.text.text
        assigned = tuple(
            (re.split(r"\W", text[raw.start : raw.end], maxsplit=1)[0], shell.place(raw)) for raw in assignments
        )
        texts, places = tuple(word.shown for word in words), tuple(word.span for word in words)
        note_text(" ".join(texts))
        shell.trace.commands[place] = Command(place, texts, places, assigned, context.shell, context.doubt)


def _set_for_now(shell: "Shell", prefixes: Sequence[RawWord]) -> dict[str, Variable | None]:
    """`A=1 command`. Gives what the names held before."""
    before = dict(shell.state.variables) if prefixes else {}
    names = [assign(shell, raw) for raw in prefixes]
    for name in names:
        shell.state.variables[name] = replace(shell.state.variables[name], exported=True)
    return {name: before.get(name) for name in names}


def _run(shell: "Shell", command: Simple, words: list[Word], stdin: Word | None) -> float:
    state, name = shell.state, words[0].text
    if name in state.functions:
        return _call(shell, name, words[1:])
    if builtin := BUILTINS.get(name):
        return builtin(shell, words, stdin)
    if _ENTERS_ENVIRONMENT.fullmatch(" ".join(word.text for word in words[:2])):
        state.context = replace(state.context, own_packages=True)
        return PRESUMABLY
    shell.trace.spend(len(state.variables) // 16)
    context = state.for_child()
    context = replace(context, commands=(*context.commands, shell.place(command)))
    state.jobs += tuple(
        shell.start(words[1:] if name == "exec" else words, context, stdin) if words[name == "exec" :] else ()
    )
    if name == "exec" and len(words) > 1:
        state.stop = "exit"
    return MAYBE if _QUESTIONS.fullmatch(os.path.basename(name)) else PRESUMABLY


def _call(shell: "Shell", name: str, arguments: Sequence[Word]) -> float:
    outer_arguments, outer_hidden = shell.state.arguments, shell.state.hidden
    shell.state.arguments, shell.state.hidden = tuple(arguments), {}
    with shell.until("return"):
        shell.run_body(*shell.state.functions[name])
    restore(shell, shell.state.hidden)
    shell.state.arguments, shell.state.hidden = outer_arguments, outer_hidden
    return PRESUMABLY


def _note_written(shell: "Shell", path: Word, words: Sequence[Word], stdin: Word | None, *, appends: bool) -> None:
    """A config or a job that the script writes is read from the script. Whatever is on disk would be stale."""
    context = shell.state.context
    content = Word.unknown(path.span)
    if [word.text for word in words] == ["cat"] and stdin:
        content = stdin
    elif words[0].text == "echo" and words[1:] and not words[1].text.startswith("-"):
        content = joined(words[1:])
    name = os.path.normpath(path.text)
    if appends:
        content = joined([context.written.get(name, Word.unknown(path.span)), content], "\n")
    shell.trace.spend(content.size + len(context.written) // 8)
    shell.state.context = replace(context, written={**context.written, name: content})
