"""One document from a config that is spread over files: Hydra trees, includes and `${...}`."""

from collections.abc import Sequence
from pathlib import Path

from preflight.core.document import Document
from preflight.core.records import replace
from preflight.launch.entry_code import EntryCode
from preflight.launch.files import Files, Unread
from preflight.launch.flags import Flag
from preflight.resolve.compose.defaults import entries_of
from preflight.resolve.compose.hydra import compose_hydra
from preflight.resolve.compose.includes import has_includes, with_includes
from preflight.resolve.compose.interpolation import interpolate
from preflight.resolve.compose.opener import Opener, extent
from preflight.sources.errors import MAX_DEPTH, too_deep

__all__ = ["compose", "interpolate", "pulls_in_files"]


def pulls_in_files(document: Document) -> bool:
    """Whether the file may be a training config once it is composed, though it is none by itself. Opens nothing."""
    return bool(entries_of(document)) or has_includes(document)


def compose(
    document: Document,
    files: Files,
    flags: Sequence[Flag] = (),
    folders: Sequence[Path] = (),
    code: EntryCode | None = None,
) -> tuple[Document, list[Flag]]:
    """The document with all that it pulls in, and the flags that are left once those that choose a file are used up.

    `folders` is Hydra's search path, where a command sets it. Where `code` hands the file to Hydra, what Hydra would
    refuse is recorded in `files`.
    """
    opener = Opener(files)
    try:
        whole = replace(document, root=with_includes(document, opener)) if has_includes(document) else document
        root, left, choices = compose_hydra(whole, opener, flags, folders)
        if code and code.hydra is not None:
            from preflight.resolve.compose.overrides import refusals

            files.refusals = refusals(code, document, root, flags, left, choices, files)
        if root is document.root:
            return document, left
        if extent(root).depth <= MAX_DEPTH:
            return replace(document, root=root), left
    except RecursionError:
        pass
    files.unread.append(Unread(document.source.name, f"with the files that it pulls in, {too_deep()}"))
    return document, list(flags)
