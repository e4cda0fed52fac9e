"""`$(...)` is unknown, save where a script finds its own folder or its Python, or holds a here-document."""

import os
import re
from typing import TYPE_CHECKING

from preflight.core.lazy import regex
from preflight.launch.words import Word, joined
from preflight.sources.shell import lexer

if TYPE_CHECKING:
    from preflight.launch.shell.expansion import Expander

_BETWEEN = regex(r"(?:\s|&&|;)*")
_PATH_COMMAND = regex(r"(?:cd|pwd|dirname|realpath|readlink)\b")
_FINDS_PYTHON = regex(r"(?:which|command -v) +(python[\d.]*) *")
_HERE_DOCUMENT = regex(r"""cat[ \t]*<<-?[ \t]*(['"]?)(\w+)\1[ \t\r]*\n(.*?)\n[ \t]*\2\s*\Z""", re.DOTALL)


def substitute(shell: "Expander", part: lexer.Part) -> Word:
    text, place = shell.text.text, shell.place(part)
    at, end = part.start + (1 if text[part.start] == "`" else 2), part.end - 1
    if text.startswith("#", at):  # a comment inside a continued command
        return Word((), place)
    if python := _FINDS_PYTHON.fullmatch(text, at, end):
        return joined([Word.unknown(place), Word.of(f"/{python[1]}", place)], "")
    folder, result = shell.state.context.folder, Word.unknown(place)
    while (gap := _BETWEEN.match(text, at, end)) and (at := gap.end()) < end:
        if held := _HERE_DOCUMENT.match(text, at, end):
            return shell.whole(lexer.here_document(text, *held.span(3), expands=not held[1]))
        if not _PATH_COMMAND.match(text, at):
            return Word.unknown(place)
        command = lexer.simple_command(text[:end], at)
        name, *words = (shell.whole(raw) for raw in command.words)
        paths = [word.text for word in words if not word.text.startswith("-")]
        if not all(word.known and not word.doubt for word in words) or len(paths) != (name.text != "pwd"):
            return Word.unknown(place)
        if name.text == "cd":
            folder = folder.entered(paths[0])
        elif name.text == "dirname":
            result = Word.of(os.path.dirname(paths[0].rstrip("/")) or ".", place)
        else:
            result = shell.working_folder(folder.entered(paths[0] if paths else "."), place)
        at = command.end
    return result
