"""Validates the files that users write for preflight itself, and says where they are wrong."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from preflight.core.document import Document, Node
from preflight.core.errors import PreflightError, did_you_mean
from preflight.sources.load import load_required


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


S = TypeVar("S", bound=Schema)


def load_own(path: str | Path, format: str = "toml") -> Document:
    document = load_required(path, format)
    for problem in document.problems:
        raise PreflightError(f"{problem.span}: {problem.message}")
    return document


def validate(schema: type[S], node: Node) -> S:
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
