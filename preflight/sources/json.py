"""JSON, with the comments that many trainers strip before they parse. The json module validates and gives values."""

import json
import re

from preflight.core.document import Document, Liberty, Node, Repeat
from preflight.core.lazy import regex
from preflight.core.span import Source, Span
from preflight.sources.errors import MAX_NODES, MOST_REPEATS, ParseError, too_many_values
from preflight.sources.positions import Places, Route, attach

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_STRING_OR_COMMENT = regex(rf"{_STRING}?|(//[^\n]*|/\*(?s:.*?)(?:\*/|\Z))")
_TOKEN = regex(rf"{_STRING}|[\[\]{{}}]|[^\s,:\[\]{{}}]+")


def parse(source: Source) -> Document:
    # Comments become spaces, so that every offset still holds.
    text = _STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]) if match[1] else match[0], source.text)
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        before = text[: error.pos].rstrip()
        if before.endswith(",") and text[error.pos : error.pos + 1] in ("]", "}"):
            raise ParseError("a trailing comma is not allowed", len(before) - 1) from None
        raise ParseError(error.msg.removesuffix(" at").removesuffix(" starting"), error.pos) from None
    scanner = _Scanner(source, text)
    scanner.scan(next(scanner.tokens), (), None)
    comment = next((match for match in _STRING_OR_COMMENT.finditer(source.text) if match[1]), None)
    liberties = (Liberty("comment", Span(source, *comment.span())),) if comment else ()
    return Document(source, "json", attach(data, scanner.places), repeats=tuple(scanner.repeats), liberties=liberties)


class _Scanner:
    def __init__(self, source: Source, text: str) -> None:
        self.source = source
        self.text = text
        self.tokens = _TOKEN.finditer(text)
        self.places: Places = {}
        self.repeats: list[Repeat] = []

    def scan(self, first: re.Match[str], route: Route, key: Span | None) -> None:
        if len(self.places) > MAX_NODES:
            raise too_many_values()
        last = first
        if first[0] == "{":
            seen: set[str] = set()
            while (last := next(self.tokens))[0] != "}":
                name = json.loads(last[0])
                earlier = self._node((*route, name)) if name in seen else None
                self.scan(next(self.tokens), (*route, name), Span(self.source, *last.span()))
                if earlier and len(self.repeats) < MOST_REPEATS:
                    self.repeats.append(Repeat(name, earlier, self._node((*route, name))))
                seen.add(name)
        elif first[0] == "[":
            index = 0
            while (last := next(self.tokens))[0] != "]":
                self.scan(last, (*route, index), None)
                index += 1
        self.places[route] = (key, Span(self.source, first.start(), last.end()))

    def _node(self, route: Route) -> Node:
        """The value that was last scanned there."""
        span = self.places[route][1]
        return attach(json.loads(self.text[span.start : span.end]), self.places, route)
