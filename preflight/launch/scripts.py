"""Opens a script that a command names."""

import os

from preflight.core.document import Document
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.script import SOURCED
from preflight.launch.context import Context
from preflight.launch.trace import LOOKUP, Trace
from preflight.launch.words import UNKNOWN, Word
from preflight.sources.errors import UnreadableError
from preflight.sources.load import format_of, load
from preflight.sources.paths import real_path

# A .env file that a script sources may hold any command.
_SHELL_CODE = regex(r"(?m)^(#!|[ \t]*(if|for|case|source|\.|unset|echo|mkdir|module|ulimit|cd)[ \t]|\w+ ?\(\))")


def text_of(document: Document) -> Word:
    """Lines that end in a carriage return alone are read as they were meant."""
    text = document.source.text
    return Word.of(text if "\n" in text else text.replace("\r", "\n"), document.root.span)


def open_script(name: Word, context: Context, trace: Trace, *, is_sourced: bool = False) -> tuple[Word, Context]:
    """Its text, and the context with it among the documents. Raises UnreadableError."""
    if (written := context.written.get(os.path.normpath(name.text))) is not None:
        if not written.text.strip(UNKNOWN + "\n"):
            raise UnreadableError("the script makes it")
        return written, context
    trace.spend(LOOKUP)
    path, doubt = context.folder.find(name)
    if path is None:
        raise UnreadableError("it was not found" if name.known else "only running could tell its path")
    real = real_path(path)
    doubt = doubt or (f"the script changes {path} first" if real in context.edited else "")
    if real not in trace.read:
        script = load(path, "shell")
        is_plain = format_of(path) == "env" and not _SHELL_CODE.search(script.source.text)
        unneeded = context.doubt or doubt or (SOURCED if is_sourced else "")
        script = replace(script, root=replace(script.root, doubt=unneeded))
        trace.read[real] = load(path, "env") if is_plain else script
    document = trace.read[real]
    documents = context.documents if document in context.documents else (*context.documents, document)
    return text_of(document), replace(context, documents=documents, doubt=context.doubt or doubt)
