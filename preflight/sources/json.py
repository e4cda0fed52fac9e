"""JSON, with what the JSON5 and Hjson loaders of many trainers also take. Each such form is recorded as a liberty."""

import json
import re
from functools import cached_property

from preflight.core.document import Document, Liberty, LibertyKind, Node, Repeat
from preflight.core.lazy import regex
from preflight.core.span import Source, Span
from preflight.sources.errors import MAX_DEPTH, MAX_NODES, MOST_REPEATS, ParseError, too_deep, too_many_values

_TOKEN = regex(
    r"""[ \t\r\n]*(?:((?://|#)[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z))"""
    r"""|("[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'|[\w$.+-]+|.|\Z))"""
)
_NUMBER = regex(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_JSON5_NUMBER = regex(r"(?ai)[-+]?(?!0\d)(?:(0x[\da-f]+|\d+)|(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)")
_BARE_KEY = regex(r"(?!\d)[\w$]+")
_WORDS = {"true": True, "false": False, "null": None} | {word: float(word) for word in ("NaN", "Infinity", "-Infinity")}
_REQUOTED = {"\\'": "'", '"': '\\"'}
# DeepSpeed reads Hjson, in which the end of a line serves as a comma. In any other file that is a slip.
_OF_DEEPSPEED = regex(r'(zero_optimization|train_micro_batch_size_per_gpu)"?\s*:')
# It runs to the end of the line. One that takes in a comma, a bracket or a comment is a slip, as is Python's `True`.
_BARE_STRING = regex(r"(?!(?:True|False|None)\b)((?:[^\W\d]|[/.~](?![/*]))[^\n\r,\]}#]*)(?=[\r\n])")


def parse(source: Source) -> Document:
    parser = _Parser(source)
    root = parser.value(0, None)
    if parser.token:
        raise ParseError("extra data", parser.start)
    return Document(source, "json", root, repeats=tuple(parser.repeats), liberties=tuple(parser.liberties))


class _Parser:
    """`token` is the next one that has not been used, from `start` to `end`. It is empty at the end of the text."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.matches = _TOKEN.finditer(source.text)
        self.token, self.start, self.end = "", 0, 0
        self.size = 0
        self.has_bare_keys = False
        self.repeats: list[Repeat] = []
        self.liberties: list[Liberty] = []
        self._advance()

    def value(self, depth: int, key: Span | None) -> Node:
        self.size += 1
        if depth > MAX_DEPTH or self.size > MAX_NODES:
            raise too_deep() if depth > MAX_DEPTH else too_many_values()
        token, start = self.token, self.start
        value = self._table(depth + 1) if token == "{" else self._list(depth + 1) if token == "[" else self._scalar()
        node = Node(value, Span(self.source, start, self.end), key)
        self._advance()
        return node

    def _advance(self) -> None:
        for match in self.matches:
            if match[1] is None:
                self.token, (self.start, self.end) = match[2], match.span(2)
                return
            self._allow("comment", *match.span(1))

    def _allow(self, kind: LibertyKind, start: int, end: int) -> None:
        if len(self.liberties) < MAX_NODES:
            self.liberties.append(Liberty(kind, Span(self.source, start, end)))

    def _table(self, depth: int) -> dict[str, Node]:
        table: dict[str, Node] = {}
        self._advance()
        while self.token != "}":
            name, key = self._key(), Span(self.source, self.start, self.end)
            self._advance()
            if self.token != ":":
                raise ParseError("expecting ':' delimiter", self.start)
            self._advance()
            node = self.value(depth, key)
            if name in table and len(self.repeats) < MOST_REPEATS:
                self.repeats.append(Repeat(name, table[name], node))
            table[name] = node
            self._comma(node, "}")
        return table

    def _list(self, depth: int) -> list[Node]:
        items = []
        self._advance()
        while self.token != "]":
            items.append(node := self.value(depth, None))
            self._comma(node, "]")
        return items

    def _comma(self, last: Node, closer: str) -> None:
        if self.token == ",":
            start = self.start
            self._advance()
            if self.token == closer:
                self._allow("trailing comma", start, start + 1)
        elif self.token != closer:
            end = last.span.end
            starts_item = self.token.startswith('"') or (self.has_bare_keys and _BARE_KEY.fullmatch(self.token))
            if not (starts_item and "\n" in self.source.text[end : self.start] and self._is_hjson):
                raise ParseError("expecting ',' delimiter", self.start)
            self._allow("line without its comma", end - 1, end)

    @cached_property
    def _is_hjson(self) -> bool:
        return _OF_DEEPSPEED.search(self.source.text) is not None

    def _key(self) -> str:
        if self.token.startswith(('"', "'")):
            return self._string()
        if not _BARE_KEY.fullmatch(self.token):
            raise ParseError("expecting property name enclosed in double quotes", self.start)
        self._allow("key without quotes", self.start, self.end)
        self.has_bare_keys = True
        return self.token

    def _bare_string(self) -> str:
        """Only after a bare key, which shows that the file is meant as Hjson."""
        if not (self.has_bare_keys and self._is_hjson and (match := _BARE_STRING.match(self.source.text, self.start))):
            raise ParseError("expecting value", self.start)
        text = match[1].rstrip()
        self.end = self.start + len(text)
        self.matches = _TOKEN.finditer(self.source.text, self.end)
        self._allow("string without quotes", self.start, self.end)
        return text

    def _string(self) -> str:
        token = self.token
        if len(token) == 1:
            raise ParseError("unterminated string", self.start)
        if token[0] == "'":
            self._allow("string in single quotes", self.start, self.end)
            token = '"' + re.sub(r'\\.|"', lambda match: _REQUOTED.get(match[0], match[0]), token[1:-1]) + '"'
        if "\\" not in token and token.isprintable():
            return token[1:-1]
        try:
            return str(json.loads(token))
        except json.JSONDecodeError as error:
            raise ParseError(error.msg.removesuffix(" at"), min(self.start + error.pos, self.end - 1)) from None

    def _scalar(self) -> object:
        token = self.token
        if token.startswith(('"', "'")):
            return self._string()
        if token in _WORDS:
            return _WORDS[token]
        if number := _NUMBER.fullmatch(token):
            return float(token) if number.lastindex else int(token)
        if not (number := _JSON5_NUMBER.fullmatch(token)):
            return self._bare_string()
        self._allow("number that only JSON5 allows", self.start, self.end)
        return int(token, 0) if number[1] else float(token)
