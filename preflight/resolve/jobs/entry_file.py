"""Finds the Python file that a command starts, and applies what it sets."""

import os
from contextlib import suppress
from typing import Any

from preflight.core.fact import Fact, assume
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.values import attention_backend
from preflight.launch.context import Context, Launch
from preflight.launch.entry_code import EntryCode, read_entry_code
from preflight.launch.files import Files, Unread
from preflight.launch.words import Word
from preflight.sources.errors import UnreadableError

_MODULE_FILES = ("{}.py", "src/{}.py", "{}/__main__.py", "src/{}/__main__.py")
# The usual ways to keep Lightning from taking its processes from SLURM.
_HIDES_SLURM = regex(
    r"(?m)^[^#\n]*(SLURMEnvironment\.detect\s*=|LightningEnvironment\(|del os\.environ\[|environ\.pop\()"
)


def entry_code(launch: Launch, files: Files) -> EntryCode | None:
    program = launch.program
    if launch.is_module:
        names = [Word.of(form.format(program.text.replace(".", "/")), program.span) for form in _MODULE_FILES]
    else:
        names = [program] if program.text.endswith(".py") else []
    for name in names:
        with suppress(UnreadableError):
            code = read_entry_code(files.add(files.peek_named(name, "python")[0]))
            return replace(code, doubt="" if files.folder.is_surely(name) else _guess(name, code.source.name))
    return None


def _guess(name: Word, found: str) -> str:
    """Many projects have a `train.py`, and some have several."""
    if os.path.normpath(name.shown) != os.path.normpath(found):
        return f"{name.shown} is taken to be {found}"
    return name.doubt or f"the job may start in another folder, with another {found}"


def unread_program(launch: Launch, files: Files) -> Unread | None:
    """A module may be installed, and a container or another host has files of its own."""
    program = launch.program
    is_seen = launch.context.container is None and files.folder.path is not None and program.known
    is_made = os.path.normpath(program.text) in files.written
    if launch.is_module or not program.text.endswith(".py") or program.doubt or not is_seen or is_made:
        return None
    try:
        files.peek_named(program, "python")
    except UnreadableError as error:
        return Unread(program.shown, str(error))
    return None


def stated_by(code: EntryCode) -> dict[str, Fact[Any]]:
    """The backend has no place, so that a flag outranks it."""
    facts: dict[str, Fact[Any]] = {"attention.cudnn": code.cudnn_attention} if code.cudnn_attention.span else {}
    if code.attention and all(isinstance(name, str) and name == code.attention[0] for name in code.attention):
        with suppress(ValueError):
            facts["attention.backend"] = assume(attention_backend(code.attention[0]), f"{code.source.name} asks for it")
    return facts


def with_code(context: Context, code: EntryCode) -> Context:
    for setting in code.variables:
        node = setting.value
        if not setting.if_unset or context.variable(setting.name, node.span) is None:
            word = (
                Word.of(node.value, node.span, node.doubt) if isinstance(node.value, str) else Word.unknown(node.span)
            )
            context = context.exporting({setting.name: word})
    text = code.source.text
    if context.allocation is not None and ("SLURM" in text or "LightningEnv" in text) and _HIDES_SLURM.search(text):
        context = context.exporting({"SLURM_NTASKS": None})
    return context
