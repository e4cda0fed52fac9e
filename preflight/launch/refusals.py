"""Where a shell or sbatch stops reading a script, and whether that costs the run."""

import re
from collections.abc import Iterator, Sequence

from preflight.core.document import Document
from preflight.core.lazy import regex
from preflight.core.script import SOURCED, Command, Refusal
from preflight.core.span import Source, Span
from preflight.sources.causes import ODD_SPACE, shell_cause
from preflight.sources.errors import UnreadableError
from preflight.sources.shell.grammar import Fault, first_fault
from preflight.sources.shell.lexer import PLACEHOLDER

_OTHER_SHELL = regex(r"(?m)\A#!(?!.*\b(ba|da|a)?sh\b)|^#(PBS|\$) +-S +(?!.*\b(ba)?sh\b)")
_STARTS_OTHER_SHELL = regex(r"(?<![\w.-])(z|k|t?c|fi)sh\s")
_MAY_REWRITE = regex(r"\{\{|\{%|%\(\w+\)|expand_aliases")  # a template's engine, or bash itself
# A fault may hide a command from the follower, so only the words as written can tell.
_STARTS = regex(r"\b(python[\d.]*|torchrun|deepspeed|accelerate)\s")
_TRAINS = regex(r"(train(?!ed)|fine_?tun)[\w-]{0,40}\.py|\s--(lr|learning[-_]rate|do_train)\b")
_ASSIGNED = regex(r"(?:export[ \t]+)?(\w+)\+?=")
_CONTINUED = regex(r"(?m)^(?![ \t]*#).*(?<!\\)\\\r$")
_GLUED_PROGRAM = regex(rf"\.py{ODD_SPACE}|(^|/|{ODD_SPACE})(python[\d.]*|torchrun|deepspeed|accelerate)(?![^\s\u200b])")


def syntax_faults(
    documents: Sequence[Document], commands: Sequence[Command], runs: Sequence[Span]
) -> Iterator[Refusal]:
    """Those that are left once the line endings are mended."""
    for document in documents if _is_for_bash(documents[0].source) else ():
        source = document.source
        text = source.text.replace("\r\n", "\n") if "\n" in source.text else source.text.replace("\r", "\n")
        if not _is_for_bash(source) or not (fault := _fault(text)):
            continue
        fault = fault._replace(unrun=_as_saved(source, fault.unrun))
        place = Span(source, _as_saved(source, fault.start), _as_saved(source, fault.end))
        line = source.line(place.line)
        if (blank := PLACEHOLDER.search(line)) and blank.start() < place.column <= blank.end() + 1:
            yield Refusal(f"`{blank[0]}` is not filled in", "put the value in its place", place, certain=False)
            continue
        cause, advice = shell_cause(place) or (fault.cause, fault.help)
        is_bash = not any(_STARTS_OTHER_SHELL.search(span.text) for span in (*runs, *(each.span for each in commands)))
        is_final = is_bash and not _MAY_REWRITE.search(source.text)
        yield Refusal(cause, advice, place, certain=is_final and _costs_the_run(fault, document, runs))


def fatal_endings(
    documents: Sequence[Document], commands: Sequence[Command], runs: Sequence[Span], submitted: Sequence[Source]
) -> Iterator[Refusal]:
    """For each script, a Windows line ending that surely costs the run."""
    for document in documents:
        source = document.source
        if "\r\n" not in source.text or document.root.doubt not in ("", SOURCED):
            continue
        at, effect = -1, ""
        if source in submitted:
            at, effect = source.text.index("\r\n"), "sbatch refuses it"
        elif (at := _cut_command(source, commands, runs)) >= 0:
            effect = "a backslash does not continue the command"
        elif (fault := _fault(source.text)) and _costs_the_run(fault, document, runs) and _is_for_bash(source):
            is_the_cause = not _fault(source.text.replace("\r\n", "\n"))
            at = source.text.find("\r\n", fault.start) if is_the_cause else -1
            effect = "the shell cannot parse it"
        if at >= 0:
            yield Refusal(effect, "", Span(source, at, at + 1))


def glued_launches(commands: Sequence[Command]) -> Iterator[Span]:
    """The words of training commands in which a space that the shell does not split at hides the program."""
    for command in commands:
        if command.span.text.isascii() or command.words[:1] in (("echo",), ("printf",)):
            continue
        places = (each for each in command.places if re.match(f"[^'\"]*{ODD_SPACE}", each.text))
        place = next((each for each in places if _GLUED_PROGRAM.search(each.text)), None)
        if place and mentions_training(re.sub(ODD_SPACE, " ", command.span.text)):
            yield place


def mentions_training(text: str) -> bool:
    lines = re.sub(r"\\\r?\n", " ", re.sub(r"(?m)^[ \t]*#.*", "", text)).split("\n")
    return any(_STARTS.search(line) and _TRAINS.search(line) for line in lines)


def _is_for_bash(source: Source) -> bool:
    return not (source.name.lower().endswith(".zsh") or _OTHER_SHELL.search(source.text))


def _fault(text: str) -> Fault | None:
    try:
        return first_fault(text)
    except (RecursionError, UnreadableError):
        return None


def _as_saved(source: Source, offset: int) -> int:
    """From the text without carriage returns to the file's own."""
    for ending in re.finditer("\r\n", source.text):
        offset += ending.start() < offset
    return offset


def _costs_the_run(fault: Fault, document: Document, runs: Sequence[Span]) -> bool:
    """A run that stands above the fault is started all the same, and so is one after the `source` of a broken file."""
    if not fault.certain or document.root.doubt not in ("", SOURCED):
        return False
    if not runs:
        return not document.root.doubt and mentions_training(document.source.text[fault.unrun :])
    starts = [run.start for run in runs if run.source is document.source]
    return bool(starts) and min(starts) >= fault.unrun


def _cut_command(source: Source, commands: Sequence[Command], runs: Sequence[Span]) -> int:
    """The carriage return after a backslash in a training command, or in a variable that it uses. -1 if none."""
    used = {name for run in runs for name in re.findall(r"\$\{?(\w+)", run.text)}
    for command in commands:
        span = command.span
        if span.source is source and not command.doubt:
            is_used = (assigned := _ASSIGNED.match(span.text)) and assigned[1] in used
            if (is_used or span in runs) and (line := _CONTINUED.search(span.text)):
                return span.start + line.end() - 1
    return -1
