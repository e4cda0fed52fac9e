"""What a name that does not exist was meant to be."""

import re
from collections.abc import Iterable
from functools import lru_cache

from preflight.core.document import Node
from preflight.core.errors import closest
from preflight.core.fix import Fix, ReplaceText
from preflight.core.span import Span

_SHORTEST_WORD = 4  # below this, one letter makes another word


def slip_of(written: str, names: Iterable[str]) -> str | None:
    """The name that this is a slip of the fingers for, so near that nobody would choose it for something else."""
    return next(iter(slips_of(written, names)), None)


def slips_of(written: str, names: Iterable[str]) -> list[str]:
    letters, lengths = _letters(written), range(len(written) - 2, len(written) + 3)
    near = [name for name in names if len(name) in lengths and len(letters ^ _letters(name)) <= 2]
    return [name for name in near if _is_slip(written, name)]


def nearest(written: str, names: Iterable[str]) -> str | None:
    return closest(written, names, 0.78)


def _is_slip(written: str, name: str) -> bool:
    if written == name:
        return False
    ours, theirs = _words(written), _words(name)
    if "".join(ours) == "".join(theirs):
        return len(name) > _SHORTEST_WORD
    if len(ours) != len(theirs):
        return False
    differing = [(one, other) for one, other in zip(ours, theirs, strict=True) if one != other]
    return len(differing) == 1 and _is_mistyped(*differing[0])


@lru_cache(maxsize=4096)
def _words(name: str) -> list[str]:
    return name.lower().replace("-", "_").split("_")


@lru_cache(maxsize=4096)
def _letters(name: str) -> frozenset[str]:
    return frozenset("".join(_words(name)))


def _is_mistyped(written: str, word: str) -> bool:
    """One letter added, dropped, changed or swapped. `dora` is no slip for `lora`, nor `beta3` for `beta2`."""
    if max(len(written), len(word)) < _SHORTEST_WORD or re.sub(r"\D", "", written) != re.sub(r"\D", "", word):
        return False
    at = next((at for at, (one, other) in enumerate(zip(written, word, strict=False)) if one != other), None)
    if at is None:
        return abs(len(written) - len(word)) == 1
    ours, theirs = written[at:], word[at:]
    if ours[1::-1] + ours[2:] == theirs:
        return True
    is_changed = ours[1:] == theirs[1:] and len(word) > _SHORTEST_WORD + 1
    return at > 0 and (is_changed or ours[1:] == theirs or ours == theirs[1:])


def as_written(name: str, node: Node) -> str:
    """A key's last part in the manner of the flag that it is to replace."""
    return name.replace("_", "-") if "-" in (node.spelling or "").lstrip("-") else name


def respelt(span: Span | None, old: str, new: str, *, safe: bool) -> Fix | None:
    """None where the old name is not there to be replaced, as when a variable gives it."""
    pattern = re.escape(old).replace("_", "[-_]")
    if span is None or not (match := re.search(rf"(?<![A-Za-z\d_]){pattern}(?!\w)", span.text)):
        return None
    return Fix(ReplaceText(Span(span.source, span.start + match.start(), span.start + match.end()), new), safe=safe)
