"""JSON, with the comments that many trainers strip before they parse. The json module validates and gives values."""

import json
import re
from collections.abc import Iterator

from preflight.core.document import Node
from preflight.core.span import Source, Span
from preflight.sources.errors import ParseError
from preflight.sources.positions import Places, Route, attach

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}?|(//[^\n]*|/\*(?s:.*?)(?:\*/|\Z))")
_TOKEN = re.compile(rf"{_STRING}|[\[\]{{}}]|[^\s,:\[\]{{}}]+")


def parse(source: Source) -> Node:
    # Comments become spaces, so that every offset still holds.
    text = _STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]) if match[1] else match[0], source.text)
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        before = text[: error.pos].rstrip()
        if before.endswith(",") and text[error.pos : error.pos + 1] in ("]", "}"):
            raise ParseError("a trailing comma is not allowed", len(before) - 1) from None
        raise ParseError(error.msg.removesuffix(" at").removesuffix(" starting"), error.pos) from None
    places: Places = {}
    tokens = _TOKEN.finditer(text)
    _scan(source, next(tokens), tokens, (), None, places)
    return attach(data, places)


def _scan(
    source: Source, first: re.Match[str], rest: Iterator[re.Match[str]], route: Route, key: Span | None, places: Places
) -> None:
    last = first
    if first[0] in ("[", "{"):
        index = 0
        while (last := next(rest))[0] not in ("]", "}"):
            if first[0] == "{":
                _scan(source, next(rest), rest, (*route, json.loads(last[0])), Span(source, *last.span()), places)
            else:
                _scan(source, last, rest, (*route, index), None, places)
            index += 1
    places[route] = (key, Span(source, first.start(), last.end()))
