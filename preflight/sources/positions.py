"""Joins the values that a validating parser gave to the places that a scanner found."""

from typing import Any

from preflight.core.document import Node
from preflight.core.span import Span
from preflight.sources.errors import MAX_DEPTH, too_deep

Route = tuple[str | int, ...]
Places = dict[Route, tuple[Span | None, Span]]  # the key's span and the value's


def attach(value: Any, places: Places, route: Route = ()) -> Node:
    if len(route) > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, dict):
        value = {key: attach(item, places, (*route, key)) for key, item in value.items()}
    elif isinstance(value, list):
        value = [attach(item, places, (*route, index)) for index, item in enumerate(value)]
    key_span, span = places[route]
    return Node(value, span, key_span)
