"""Validates the files that users write for preflight itself, and says where they are wrong."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from preflight.core.document import Node
from preflight.core.errors import PreflightError, did_you_mean
from preflight.core.records import replace
from preflight.core.tree import put


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


S = TypeVar("S", bound=Schema)

_MEANINGS: dict[str, Callable[[str], object]] = {
    "int_type": lambda text: int(text) if text.isdecimal() and len(text) < 19 else text,
    "bool_type": lambda text: {"true": True, "false": False}.get(text, text),
    "literal_error": str,
}


def as_meant(schema: type[Schema], node: Node) -> Node:
    """With quoted numbers and truth values unquoted, and choices in lower case, where the schema wants them so."""
    try:
        schema.model_validate(node.plain())
    except ValidationError as error:
        for fault in error.errors():
            if (found := node.at(*fault["loc"])) and isinstance(found.value, str) and fault["type"] in _MEANINGS:
                meant = _MEANINGS[fault["type"]](found.value.strip().lower())
                node = put(node, tuple(map(str, fault["loc"])), replace(found, value=meant))
    return node


def validate(schema: type[S], node: Node) -> S:
    node = as_meant(schema, node)
    try:
        return schema.model_validate(node.plain())
    except ValidationError as error:
        raise PreflightError("\n".join(_explain(schema, node, fault) for fault in error.errors())) from None


def _explain(schema: type[Schema], root: Node, fault: Any) -> str:
    route = fault["loc"]
    node = next(found for depth in range(len(route), -1, -1) if (found := root.at(*route[:depth])))
    key = ".".join(step for step in route if isinstance(step, str))
    if fault["type"] == "extra_forbidden":
        layout = schema.model_json_schema()
        keys = [name for table in (layout, *layout.get("$defs", {}).values()) for name in table.get("properties", ())]
        others = (name for name in keys if name != route[-1])
        return f"{node.key_span or node.span}: unknown key `{key}`{did_you_mean(route[-1], others)}"
    cause = "expected a table" if fault["type"] == "model_type" else fault["msg"].removeprefix("Value error, ")
    return f"{node.span}: `{key}`: {cause[:1].lower()}{cause[1:]}"
