"""TOML. tomli validates and gives the values; the scanner only finds places, in text that is known to be valid."""

import re

import tomli

from preflight.core.document import Document
from preflight.core.lazy import regex
from preflight.core.span import Source, Span
from preflight.sources.errors import MAX_NODES, ParseError, too_many_values
from preflight.sources.positions import Places, Route, attach

_STRING = r""""(?:[^"\\]|\\.)*"|'[^']*\'"""
_LONG_STRING = r'"""(?:[^"\\]|\\.|"(?!""))*"{3,5}' + r"|'''.*?'{3,5}"
_FILLER = regex(r"(?:[\s,]+|#[^\n]*)*")
_KEY_PART = regex(rf"""[ \t]*({_STRING}|[^\s."'=\]]+)[ \t]*(\.?)""")
_SCALAR = regex(rf"{_LONG_STRING}|{_STRING}|[^\s,\]}}#]+(?: \d[^\s,\]}}#]*)?", re.DOTALL)


def parse(source: Source) -> Document:
    try:
        data = tomli.loads(source.text)
    except tomli.TOMLDecodeError as error:
        # tomli counts in text whose CRLFs it has made LFs, so go by line and column.
        line_start = sum(len(line) + 1 for line in source.text.split("\n")[: error.lineno - 1])
        raise ParseError(error.msg, line_start + error.colno - 1) from None
    return Document(source, "toml", attach(data, _Scanner(source).scan()))


class _Scanner:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.at = 0
        self.places: Places = {(): (None, Span(source, 0, len(source.text)))}
        self.array_lengths: dict[Route, int] = {}

    def scan(self) -> Places:
        table: Route = ()
        while character := self._next_character():
            if character == "[":
                table = self._header()
            else:
                self._pair(table)
        return self.places

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self.text, self.at)
        assert match, "tomli accepted this text"
        self.at = match.end()
        return match

    def _next_character(self) -> str:
        self._take(_FILLER)
        return self.text[self.at : self.at + 1]

    def _key(self, route: Route) -> tuple[Route, Span]:
        """Read a dotted key. A part that names an array of tables means its latest table."""
        while True:
            match = self._take(_KEY_PART)
            span = Span(self.source, *match.span(1))
            route = (*route, tomli.loads(f"k={match[1]}")["k"] if match[1][0] in "\"'" else match[1])
            self.places.setdefault(route, (span, span))
            if not match[2]:
                return route, span
            if route in self.array_lengths:
                route = (*route, self.array_lengths[route] - 1)

    def _header(self) -> Route:
        brackets = 2 if self.text.startswith("[[", self.at) else 1
        self.at += brackets
        route, span = self._key(())
        self.at += brackets
        if brackets == 2:
            index = self.array_lengths.get(route, 0)
            self.array_lengths[route] = index + 1
            route = (*route, index)
        self.places[route] = (span, span)
        return route

    def _pair(self, table: Route) -> None:
        route, key_span = self._key(table)
        self.at += len("=")
        self._value(route, key_span)

    def _value(self, route: Route, key_span: Span | None) -> None:
        if len(self.places) > MAX_NODES:
            raise too_many_values()
        opener = self._next_character()
        start = self.at
        if opener in "[{":
            self.at += 1
            index = 0
            while self._next_character() not in "]}":
                if opener == "{":
                    self._pair(route)
                else:
                    self._value((*route, index), None)
                index += 1
            self.at += 1
        else:
            self._take(_SCALAR)
        self.places[route] = (key_span, Span(self.source, start, self.at))
