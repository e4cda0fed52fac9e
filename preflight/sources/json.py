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
_STRING_OR_LAST_COMMA = regex(rf"{_STRING}?|(,)(?=\s*[\]}}])")
_TOKEN = regex(rf"{_STRING}|[\[\]{{}}]|[^\s,:\[\]{{}}]+")


def parse(source: Source) -> Document:
    liberties = []
    text, comment = _blanked(_STRING_OR_COMMENT, source.text)
    if comment:  # so the file is not for a strict loader, and may be for one of JSON5
        liberties.append(Liberty("comment", Span(source, *comment.span())))
        text, comma = _blanked(_STRING_OR_LAST_COMMA, text)
        if comma:
            liberties.append(Liberty("trailing comma", Span(source, *comma.span())))
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        before = text[: error.pos].rstrip()
        if before.endswith(",") and text[error.pos : error.pos + 1] in ("]", "}"):
            raise ParseError("a trailing comma is not allowed", len(before) - 1) from None
        raise ParseError(error.msg.removesuffix(" at").removesuffix(" starting"), error.pos) from None
    scanner = _Scanner(source, text)
    scanner.scan(next(scanner.tokens), (), None)
    root = attach(data, scanner.places)
    return Document(source, "json", root, repeats=tuple(scanner.repeats), liberties=tuple(liberties))


def _blanked(pattern: re.Pattern[str], text: str) -> tuple[str, re.Match[str] | None]:
    """The text with spaces where the pattern's group matches, so that every offset holds; and the first such match."""
    first = next((match for match in pattern.finditer(text) if match[1]), None)
    return pattern.sub(lambda match: " " * len(match[0]) if match[1] else match[0], text) if first else text, first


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
