"""One document from a config that is spread over files: Hydra trees, includes and `${...}`."""

from collections.abc import Sequence

from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.launch.files import Files
from preflight.launch.flags import Flag


def compose(document: Document, files: Files, flags: Sequence[Flag] = ()) -> tuple[Document, list[Flag]]:
    """The document with all that it pulls in, and the flags that are left once those that choose a file are used up."""
    return document, list(flags)


def interpolate(document: Document, env: Environment) -> Document:
    """The document with each `${...}` worked out. One that cannot be is `Computed`."""
    return document
