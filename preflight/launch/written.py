"""A config that a script writes for its own job, as with `cat > ds.json <<EOF`."""

from preflight.core.document import Computed, Document, Node
from preflight.core.records import replace
from preflight.core.span import Source
from preflight.launch.words import UNKNOWN, Word
from preflight.sources.errors import UnreadableError
from preflight.sources.load import parse

WRITTEN = "written"  # the format of such a document


def parse_written(text: Word) -> Document:
    """Raises UnreadableError. JSON is read as YAML, which takes an unknown part wherever a value can stand."""
    for format in ("json", "yaml", "toml"):
        root = parse(Source("", text.text, is_file=False), format).root
        if root.children:
            return Document(text.span.source, WRITTEN, _placed(root, text))
    raise UnreadableError("the script makes it, and only running could tell what it holds")


def _placed(node: Node, text: Word) -> Node:
    word = replace(text.cut(node.span.start, node.span.end), span=text.locate(node.span.start, node.span.end))
    value = node.value
    if isinstance(value, dict):
        value = {key: _placed(child, text) for key, child in value.items()}
    elif isinstance(value, list):
        value = [_placed(child, text) for child in value]
    elif isinstance(value, str) and UNKNOWN in value:
        value = Computed(word.shown)
    key_span = node.key_span and text.locate(node.key_span.start, node.key_span.end)
    return Node(value, word.span, key_span, doubt="" if isinstance(value, dict) else word.doubt)
