"""Values to facts: a module a framework. Each has `recognises(document)` and `read(reader)`."""

from typing import Protocol

from preflight.core.document import Document
from preflight.dialects import generic, hf, prime
from preflight.dialects.reader import Reader


class Dialect(Protocol):
    def recognises(self, document: Document) -> bool: ...

    def read(self, reader: Reader) -> None: ...


# Tried in this order.
DIALECTS: dict[str, Dialect] = {"prime": prime, "hf": hf, "generic": generic}


def recognise(document: Document) -> str | None:
    """The dialect's name, or None for a file that is no training config."""
    return next((name for name, dialect in DIALECTS.items() if dialect.recognises(document)), None)
