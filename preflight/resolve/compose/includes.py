"""The includes of home-grown trainers: a tag that stands for a file, and a key that names the files to build on."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from preflight.core.document import Computed, Document, Node
from preflight.core.lazy import regex
from preflight.core.matching import name_pattern
from preflight.core.records import replace
from preflight.core.tree import merged, removed
from preflight.resolve.compose.opener import Opener

_TAG = regex(r"!inc(?:lude)?[ :]\s*(\S.*?)\s*")
_BASE_KEY = (
    r"(base|parent|default)_(configs?|cfg|yaml)|bases?|defaults|parent|inherits?(_from)?|extends?|includes?|imports?"
)
_CONFIG_FILE = regex(r".+\.(ya?ml|jsonc?|toml|py)", re.IGNORECASE)

Chain = tuple[Document, ...]


def has_includes(document: Document) -> bool:
    return "!inc" in document.source.text or any(_bases(document.root))


def with_includes(document: Document, opener: Opener, chain: Chain = ()) -> Node:
    """A later base beats an earlier one, and the file itself beats them all."""
    chain = (*chain, document)
    own = _expanded(document.root, opener, chain) if "!inc" in document.source.text else document.root
    base = replace(own, value={})
    for key, name in _bases(document.root):
        own = removed(own, (key,))
        if (found := _included(name.value, name, opener, chain)) is not None and found.children:
            base = merged(base, found)
    return merged(base, own)


def _bases(root: Node) -> Iterator[tuple[str, Node]]:
    base_keys = name_pattern(_BASE_KEY).names
    for key, node in root.children.items():
        if key.lower().strip("_") in base_keys and not (key == "defaults" and isinstance(node.value, list)):  # Hydra's
            for name in node.value if isinstance(node.value, list) else [node]:
                if isinstance(name.value, str) and _CONFIG_FILE.fullmatch(name.value):
                    yield key, name


def _expanded(node: Node, opener: Opener, chain: Chain) -> Node:
    if isinstance(node.value, list):
        return replace(node, value=[_expanded(item, opener, chain) for item in node.value])
    if isinstance(node.value, dict):
        children = {key: _expanded(child, opener, chain) for key, child in node.value.items()}
        return replace(node, value=children.pop("<<", Node({}, node.span)).children | children)
    tag = _TAG.fullmatch(node.value.text) if isinstance(node.value, Computed) else None
    if tag and _CONFIG_FILE.fullmatch(tag[1]) and (found := _included(tag[1], node, opener, chain)) is not None:
        return replace(found, key_span=node.key_span)
    return node


def _included(name: str, at: Node, opener: Opener, chain: Chain) -> Node | None:
    """Most loaders look beside the naming file, so that place comes first."""
    beside = Path(os.path.normpath(Path(at.span.source.name).parent / name))
    path = beside if os.path.isfile(beside) else opener.files.folder.locate(name, at.span)
    if path is None:
        opener.note(name, "it was not found")
        return None
    document = opener.open(path, chain)
    return None if document is None else with_includes(document, opener, chain)
