"""Which library reads a file of the run, and the file's values as they are written."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

from preflight import Document, Run
from preflight.core.document import KeyPath, Node
from preflight.core.fact import shared_by_rules
from preflight.core.lazy import regex
from preflight.core.records import dataclass, replace
from preflight.core.span import Span

_ANCHOR = regex(r"&\S+\s+")
_LIKE_OMEGACONF = regex(r"(?m)^defaults:\s*(#.*)?\n\s*[-#]|^# @package |\b_target_:|\$\{")

_Placed = tuple[KeyPath, Node]


@dataclass(frozen=True, eq=False)
class Scalar:
    path: KeyPath
    node: Node
    span: Span  # without its anchor
    text: str  # of that span

    @property
    def key(self) -> str:
        return self.path[-1] if self.path else ""

    @property
    def shown(self) -> str:
        return f"`{'.'.join(self.path)}`"


def scalars(document: Document, kind: type, holds: Callable[[Any], object] | None = None) -> list[Scalar]:
    """Those with such a value, each once, though aliases repeat it. An item of a list goes by the list's key."""
    found = _by_kind(document).get(kind, ())
    return [_as_written(path, node) for path, node in found if holds is None or holds(node.value)]


@shared_by_rules
def _by_kind(document: Document) -> dict[type, list[_Placed]]:
    found: dict[type, list[_Placed]] = defaultdict(list)
    _gather([((), document.root)], found, set())
    return found


def _gather(items: Iterable[_Placed], found: dict[type, list[_Placed]], places: set[tuple[int, int]]) -> None:
    for path, node in items:
        if (kind := type(node.value)) is dict:
            _gather([((*path, key), child) for key, child in node.value.items()], found, places)
        elif kind is list:
            _gather(zip(repeat(path), node.value), found, places)
        elif (place := (node.span.start, node.span.end)) not in places:
            places.add(place)
            found[kind].append((path, node))


def _as_written(path: KeyPath, node: Node) -> Scalar:
    span, text = node.span, node.span.text
    if text[:1] == "&" and (anchor := _ANCHOR.match(text)):
        span, text = replace(span, start=span.start + anchor.end()), text[anchor.end() :]
    return Scalar(path, node, span, text)


def owner_of(document: Document, run: Run) -> str | None:
    """The framework whose settings the file is."""
    owners = (name for name, keys in run.configs.items() if keys.document.source is document.source)
    return next(owners, "yolov5" if run.dialect == "yolov5" else None)


def yaml_loader(document: Document, run: Run) -> str | None:
    """A value of `config.loader`, or None when it is up to code that we have not read."""
    owner = owner_of(document, run)
    if owner in ("accelerate", "yolov5"):
        return "pyyaml"
    is_the_trainers = owner == run.dialect or (owner is None and run.config.loader.origin == "set")
    return run.config.loader.get(None) if is_the_trainers and document.format == "yaml" else None


@shared_by_rules
def looks_like_omegaconf(document: Document, run: Run) -> bool:
    """By the marks of Hydra and OmegaConf, in this file or in the run's primary config."""
    primary = [keys.document for name, keys in run.configs.items() if name == run.dialect]
    return any(each.format == "yaml" and _LIKE_OMEGACONF.search(each.source.text) for each in (document, *primary))


def is_in_force(scalar: Scalar, run: Run) -> bool:
    """Whether it reaches the framework, with no flag or later file over it."""
    nodes = (keys.document.root.at(*scalar.path) for keys in run.configs.values())
    return any(node is not None and node.span == scalar.node.span for node in nodes)


def stated_by(scalar: Scalar, run: Run) -> list[object]:
    """The values of the facts that were read from it."""
    return [fact.value for fact in run.sheet.known() if fact.origin == "written" and fact.span == scalar.node.span]
