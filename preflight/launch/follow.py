"""From a script or a command to the programs that it would start. Nothing is executed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from preflight.core.document import Document
from preflight.core.records import replace
from preflight.launch.context import Context, Launch
from preflight.launch.launchers import behind_unread, peel, submitted
from preflight.launch.launchers.slurm import batch_context
from preflight.launch.launchers.step import Command, Script, Step
from preflight.launch.scripts import open_script, text_of
from preflight.launch.shell.state import ARGUMENT, State
from preflight.launch.trace import TooLongError, Trace
from preflight.launch.words import Word
from preflight.sources.errors import UnreadableError
from preflight.sources.paths import real_path


def follow_script(document: Document, context: Context) -> tuple[Trace, Context]:
    """Also gives what the script has exported by its end. Its own arguments are unknown."""
    trace, text = Trace(), text_of(document)
    trace.read[real_path(document.source.name)] = document
    context = batch_context(
        text,
        replace(context, documents=(document, *context.documents), shell=os.path.basename(document.source.name)),
        None,
    )
    trace.submitted += [document.source] if context.allocation is not None else []
    state = State(context, (Word.unknown(document.source.point(0), ARGUMENT, is_open=True),))
    with _within_limits(trace, document.source.name):
        state = _run(text, state, document.source.name, trace)
        _note_abandoned(state, trace)
        if trace.passed_over:
            from preflight.launch.shell.switched_off import note_switched_off

            note_switched_off(trace)
    return trace, state.for_child()


def follow_env_file(document: Document, context: Context) -> Context | None:
    """What `set -a; source FILE` leaves. None where it could not all be followed."""
    trace = Trace()
    with _within_limits(trace, document.source.name):
        state = _run(text_of(document), State(context, (), exports_all=True), document.source.name, trace)
    return None if trace.notices else state.for_child()


def follow_command(words: Sequence[Word], context: Context) -> tuple[Trace, Context]:
    """Also gives the context of the innermost command that was reached, for when no program is."""
    trace, source = Trace(), words[0].span.source
    context = replace(context, commands=(replace(words[0].span, end=len(source.text)),))
    with _within_limits(trace, "the command"):
        _start(Command(tuple(words), context), trace)
    return trace, trace.innermost or context


@contextmanager
def _within_limits(trace: Trace, name: str) -> Iterator[None]:
    try:
        yield
    except (TooLongError, UnreadableError) as error:
        trace.notice(f"the rest of {name} was not followed: {error}")
    except RecursionError:
        trace.notice(f"the rest of {name} was not followed: it is nested too deeply")


def _start(command: Command, trace: Trace) -> Sequence[Launch]:
    """Gives what is still running when the command returns."""
    step: Step = command
    started, detached = len(trace.launches), False
    while isinstance(step, Command | Launch):
        trace.innermost = step.context
        if isinstance(step, Command):
            trace.spend(len(step.words))
            detached |= step.detached
            step = peel(step)
        elif (inner := submitted(step)) is not None:
            step = inner
        else:
            trace.add(step)
            step = None
    left = _start_script(step, trace) if step else ()
    return trace.launches[started:] if detached or (step and step.detached) else left


def _start_script(script: Script, trace: Trace) -> Sequence[Launch]:
    text, context, name = script.text, script.context, ""
    if script.batch_options:
        trace.innermost = replace(context, elsewhere="sbatch")
    if script.is_file:
        try:
            text, context = open_script(script.text, context, trace)
        except UnreadableError as error:
            trace.notice(f"{script.text.span}: {script.text.shown} was not followed: {error}")
            inner = behind_unread(script)
            return _start(inner, trace) if isinstance(inner, Command) else ()
        name = text.span.source.name
        is_whole = text.text == text.span.source.text  # rather than a job that a script writes
        trace.submitted += [text.span.source] if script.batch_options and is_whole else []
    context = replace(context, shell=script.text.shown)
    if script.batch_options:
        context = batch_context(text, context, script.batch_options)
    trace.innermost = context
    state = _run(text, State(context, script.arguments), name, trace)
    if script.batch_options:
        _note_abandoned(state, trace)
        return ()
    return state.jobs


def _note_abandoned(state: State, trace: Trace) -> None:
    """A command that follows may be what the script waits for, unless it is over at once."""
    lingers = any(command.words[:1] in (("sleep",), ("tail",)) for command in list(trace.commands.values())[-3:])
    if state.context.allocation is not None and state.jobs and trace.launches[-1] in state.jobs and not lingers:
        trace.abandoned += [launch.context.commands[-1] for launch in state.jobs]


def _run(text: Word, state: State, name: str, trace: Trace) -> State:
    from preflight.launch.shell.interpreter import Shell  # tree-sitter is loaded only for a script

    shell = Shell(
        text, state, trace, name, lambda words, context, stdin: _start(Command(tuple(words), context, stdin), trace)
    )
    shell.run_text(text)
    return shell.state
