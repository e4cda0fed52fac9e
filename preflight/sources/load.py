"""From a path to a document."""

import codecs
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from preflight.core.document import Document, Liberty, Node, Problem
from preflight.core.errors import PreflightError
from preflight.core.lazy import regex
from preflight.core.secrets import note_text
from preflight.core.span import Source, Span
from preflight.sources.env import parse_env
from preflight.sources.errors import MAX_BYTES, ParseError, UnreadableError, too_deep

_FORMATS = {".toml": "toml", ".yaml": "yaml", ".yml": "yaml", ".json": "json", ".jsonc": "json", ".env": "env"}
_SCRIPT_ENDINGS = (".sh", ".bash", ".zsh", ".sbatch", ".slurm", ".slrm", ".pbs")
_SHEBANG = regex(rb"#![^\n]*\b(ba|z|da|k)?sh\b")
_INVISIBLE = {"\u00a0": "a no-break space", "\u200b": "a zero-width space"}
_BOMS = ((codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be"))

_drafts: ContextVar[Mapping[str, bytes] | None] = ContextVar("drafts", default=None)


def format_of(path: str | Path) -> str | None:
    name = Path(path).name.lower()
    return _FORMATS.get(Path(name).suffix) or ("env" if name == ".env" or name.startswith(".env.") else None)


def is_script_name(path: str | Path) -> bool:
    return os.fspath(path).lower().endswith(_SCRIPT_ENDINGS)


def is_script(path: str | Path) -> bool:
    """By its name, or else by its first line."""
    if is_script_name(path):
        return True
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return bool(_SHEBANG.match(file.read(200).removeprefix(codecs.BOM_UTF8)))
    except OSError:
        return False


def load(path: str | Path, format: str | None = None, variables: Mapping[str, str] | None = None) -> Document:
    """Read a file. `variables` is what `$NAME` in a .env file can refer to."""
    format = format or format_of(path)
    if format is None:
        raise UnreadableError("it is not a TOML, YAML, JSON or .env file, nor a shell script")
    text, has_mark = _read_text(path)
    if format != "python":
        note_text(text)
    document = parse(Source(os.fspath(path), text), format, variables)
    if has_mark:
        return replace(document, liberties=(Liberty("byte order mark", document.source.point(0)), *document.liberties))
    return document


@contextmanager
def drafted(drafts: Mapping[str, bytes]) -> Iterator[None]:
    """Read these bytes in place of the files at those real paths, so that an edit is tried before it is written."""
    token = _drafts.set(drafts)
    try:
        yield
    finally:
        _drafts.reset(token)


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte order mark, if there is one, and the encoding of the rest."""
    return next(((mark, name) for mark, name in _BOMS if data.startswith(mark)), (b"", "utf-8"))


def load_required(path: str | Path, format: str | None = None, variables: Mapping[str, str] | None = None) -> Document:
    """A file that the job cannot be done without, so being unable to read it is the user's to mend."""
    try:
        return load(path, format, variables)
    except UnreadableError as error:
        raise PreflightError(f"{path}: {error}") from None


def parse(source: Source, format: str, variables: Mapping[str, str] | None = None) -> Document:
    """A syntax error gives an empty document that holds the problem."""
    if format == "env":
        return parse_env(source, variables or {})
    if format in ("shell", "python"):  # code has no values until it is followed
        return Document(source, format, Node({}, Span(source, 0, len(source.text))))
    try:
        # A parser's library is imported only when a file needs it.
        document: Document = import_module(f"preflight.sources.{format}").parse(source)
        return document
    except ParseError as error:
        place = source.point(error.offset)
        problem = Problem(error.message + _invisible_cause(place), place)
        return Document(source, format, Node({}, Span(source, 0, 0)), (problem,))
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:  # Python's own limit on the digits of an integer
        raise UnreadableError("it holds a number too long to read") from error


def _invisible_cause(place: Span) -> str:
    """Text pasted from a web page holds characters that no excerpt shows. YAML notices them a line late."""
    for number in range(place.line, max(0, place.line - 2), -1):
        for character, name in _INVISIBLE.items():
            if character in place.source.line(number):
                return f" (line {number} holds {name})"
    return ""


def _read_text(path: str | Path) -> tuple[str, bool]:
    """With whether a byte order mark came before it."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a FIFO would hang
            raise UnreadableError("it is not a regular file")
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UnreadableError((error.strerror or str(error)).lower()) from error
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"it is larger than {MAX_BYTES // 2**20} MiB")
    if drafts := _drafts.get():
        data = drafts.get(os.path.realpath(path), data)
    mark, encoding = encoding_of(data)
    text = data.removeprefix(mark).decode(encoding, errors="replace")
    if "\0" in text:
        raise UnreadableError("it is not text")
    return text, bool(mark)
