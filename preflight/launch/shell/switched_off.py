"""Says why a script starts no training, where one of its own variables switches the training off."""

from collections.abc import Iterator

from preflight.core.lazy import regex
from preflight.launch.trace import Trace
from preflight.sources.shell import statements as syntax
from preflight.sources.shell.lexer import Simple
from preflight.sources.shell.statements import Statement

# A branch that is not taken is not expanded, so only the words as written can tell.
_TRAINS = regex(r"torchrun|deepspeed|accelerate|torch\.distributed\.\w+|(.*/)?[^/]*(train|fine_?tun)[^/]*\.(py|sh)")
_ONLY_MENTIONS = ("echo", "printf", "pip", "cp", "mv", "cat")


def note_switched_off(trace: Trace) -> None:
    if any(launch.context.launcher or _TRAINS.fullmatch(launch.program.text) for launch in trace.launches):
        return
    for body, text, switch in trace.passed_over.values():
        for command in _commands(body):
            words = [text.text[word.start : word.end].strip("\"'") for word in command.words]
            if any(map(_TRAINS.fullmatch, words)) and words[0] not in _ONLY_MENTIONS:
                place = text.locate(command.start, command.end)
                trace.notice(f"{place}: this command was not checked, since {switch} switches it off")
                trace.is_switched_off = True
                return


def _commands(statement: Statement) -> Iterator[Simple]:
    inner: list[Statement] = []
    match statement:
        case Simple():
            yield statement
        case syntax.Block():
            inner = [*statement.statements]
        case syntax.Chain():
            inner = [statement.first, *(link for _, link in statement.links)]
        case syntax.If():
            inner = [*(body for _, body in statement.branches), statement.otherwise]
        case syntax.Case():
            inner = [body for _, body in statement.branches]
        case syntax.Subshell() | syntax.For() | syntax.While():
            inner = [statement.body]
    for each in inner:
        yield from _commands(each)
