"""From a path to a document."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path

from preflight.core.document import Document, Liberty, Node, Problem
from preflight.core.errors import PreflightError
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.secrets import note_text
from preflight.core.span import Source, Span
from preflight.sources.causes import hidden_cause
from preflight.sources.encoding import decoded, encoding_of
from preflight.sources.errors import MAX_BYTES, ParseError, UnreadableError, too_deep

_FORMATS = {".toml": "toml", ".yaml": "yaml", ".yml": "yaml", ".json": "json", ".jsonc": "json", ".env": "env"}
_SCRIPT_ENDINGS = (".sh", ".bash", ".zsh", ".sbatch", ".slurm", ".slrm", ".pbs")
_SHEBANG = regex(r"#![^\n]*\b(ba|z|da|k)?sh\b")

_drafts: ContextVar[Mapping[str, bytes] | None] = ContextVar("drafts", default=None)


def format_of(path: str | Path) -> str | None:
    name = os.path.basename(path).lower()
    return _FORMATS.get(name[name.rfind(".", 1) :]) or ("env" if name == ".env" or name.startswith(".env.") else None)


def is_script_name(path: str | Path) -> bool:
    return os.fspath(path).lower().endswith(_SCRIPT_ENDINGS)


def is_script(path: str | Path) -> bool:
    """By its name, or else by its first line."""
    if is_script_name(path):
        return True
    try:
        if (draft := draft_of(path)) is not None:
            return bool(_SHEBANG.match(decoded(draft[:200])))
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return bool(_SHEBANG.match(decoded(file.read(200))))
    except OSError:
        return False


def load(path: str | Path, format: str | None = None, variables: Mapping[str, str] | None = None) -> Document:
    """Read a file. `variables` is what `$NAME` in a .env file can refer to."""
    format = format or format_of(path)
    if format is None:
        raise UnreadableError("it is not a TOML, YAML, JSON or .env file, nor a shell script")
    data = _read(path)
    if "\0" in (text := decoded(data)):
        raise UnreadableError("it is not text")
    if format != "python":
        note_text(text)
    document = parse(Source(os.fspath(path), text), format, variables)
    if liberties := tuple(_liberties_of(data, document.source)):
        return replace(document, liberties=(*liberties, *document.liberties))
    return document


@contextmanager
def drafted(drafts: Mapping[str, bytes]) -> Iterator[None]:
    """Read these bytes for the files at those real paths, which need not exist: an edit, or standard input."""
    token = _drafts.set(drafts)
    try:
        yield
    finally:
        _drafts.reset(token)


def load_required(path: str | Path, format: str | None = None, variables: Mapping[str, str] | None = None) -> Document:
    """A file that the job cannot be done without, so being unable to read it is the user's to mend."""
    try:
        return load(path, format, variables)
    except UnreadableError as error:
        raise PreflightError(f"{path}: {error}") from None


def load_own(path: str | Path, format: str = "toml") -> Document:
    """A file that users write for preflight itself, which must parse."""
    document = load_required(path, format)
    for problem in document.problems:
        raise PreflightError(f"{problem.span}: {problem.message}")
    return document


def parse(source: Source, format: str, variables: Mapping[str, str] | None = None) -> Document:
    """A syntax error gives an empty document that holds the problem."""
    if format == "env":
        from preflight.sources.env import parse_env

        return parse_env(source, variables or {})
    if format in ("shell", "python"):  # code has no values until it is followed
        return Document(source, format, Node({}, Span(source, 0, len(source.text))))
    try:
        # A parser's library is imported only when a file needs it.
        document: Document = import_module(f"preflight.sources.{format}").parse(source)
        return document
    except ParseError as error:
        place = source.point(error.offset)
        problem = Problem(error.message + hidden_cause(place, format), place)
        return Document(source, format, Node({}, Span(source, 0, 0)), (problem,))
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:  # Python's own limit on the digits of an integer
        raise UnreadableError("it holds a number too long to read") from error


def draft_of(path: str | Path) -> bytes | None:
    drafts = _drafts.get()
    return drafts.get(os.path.realpath(path)) if drafts else None


def _read(path: str | Path) -> bytes:
    try:
        if (draft := draft_of(path)) is not None:
            return draft
        if not stat.S_ISREG((status := os.stat(path)).st_mode):  # opening a FIFO would hang
            raise UnreadableError("it is not a regular file")
        with open(path, "rb") as file:
            data = file.read(min(status.st_size or MAX_BYTES, MAX_BYTES) + 1)
    except OSError as error:
        raise UnreadableError((error.strerror or str(error)).lower()) from error
    except ValueError:  # a null character or half a surrogate pair
        raise UnreadableError("no file can have that name") from None
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"it is larger than {MAX_BYTES // 2**20} MiB")
    return data


def _liberties_of(data: bytes, source: Source) -> Iterator[Liberty]:
    mark, encoding = encoding_of(data)
    if encoding != "utf-8":
        yield Liberty("wide encoding", source.point(0))
        return
    if mark:
        yield Liberty("byte order mark", source.point(0))
    if "\N{REPLACEMENT CHARACTER}" in source.text:
        try:
            data[len(mark) :].decode()
        except UnicodeDecodeError as error:
            yield Liberty("byte that is not UTF-8", source.point(len(decoded(data[: len(mark) + error.start]))))
