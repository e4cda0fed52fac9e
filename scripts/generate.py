"""Writes docs/rules.md and the JSON Schemas in schemas/. With --check, only says which are out of date."""

import argparse
import ast
import inspect
import json
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from preflight.core import units
from preflight.core.rule import Rule
from preflight.core.sheet import SLOTS
from preflight.engine.registry import load_rules
from preflight.engine.settings_schema import SettingsFile
from preflight.machine.read_file import MachineFile
from preflight.report.rule_list import by_family

ROOT = Path(__file__).parent.parent

Json = dict[str, Any]

_RULES_HEAD = """\
# Rules

<!-- Written by `python scripts/generate.py`. -->

There are {rules} rules in {families} families. `preflight explain RULE` prints a rule's page, with its examples,
and `preflight rules FAMILY` lists a family. Both kinds of name go into `--select`, `--ignore` and the
[settings](settings.md).

The severity is the worst that a rule reports: what rests on an assumption is at most a warning. A rule that is marked
under Fix offers a [fix](commands.md#fixing) where the right edit is clear.
"""
# parse_size's pattern, in the dialect that editors know, which has no flag for letter case.
_SIZE = r"^\s*\d{1,20}(\.\d+)?\s*([kKmMgGtTpP][iI]?[bB]?|[bB])\s*$"


def rules_page(rules: dict[str, Rule]) -> str:
    families = by_family(rules.values())
    lines = [_RULES_HEAD.format(rules=len(rules), families=len(families))]
    lines.append(", ".join(f"[{family}](#{family})" for family in families))
    for family, members in families.items():
        lines += ["", f"## {family}", "", "| Rule | Severity | Fix | Summary |", "|---|---|---|---|"]
        for rule in members:
            summary = rule.summary.replace("|", r"\|")
            lines.append(f"| `{rule.name}` | {rule.severity} | {'yes' if has_fix(rule) else ''} | {summary} |")
    return "\n".join(lines) + "\n"


def has_fix(rule: Rule) -> bool:
    """Whether the rule, or a function of the pack that it calls, gives a finding a fix."""
    waiting, seen = [rule.function], set()
    while waiting:
        function = waiting.pop()
        seen.add(function)
        if any(isinstance(node, ast.keyword) and node.arg == "fix" for node in _nodes(function)):
            return True
        waiting += [called for called in _called_by(function) if called not in seen]
    return False


@cache
def _nodes(function: Any) -> list[ast.AST]:
    return list(ast.walk(ast.parse(inspect.getsource(function))))


def _called_by(function: Any) -> Iterator[Any]:
    for node in _nodes(function):
        value = function.__globals__.get(node.id) if isinstance(node, ast.Name) else None
        if inspect.isfunction(value) and value.__module__.startswith("preflight_rules.") and _makes_findings(value):
            yield value


def _makes_findings(function: Any) -> bool:
    return "Finding" in str(function.__annotations__.get("return"))


class _ForToml(GenerateJsonSchema):
    """TOML has no null, and a size is written with its unit."""

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def function_before_schema(self, schema: Any) -> Json:
        if schema["function"]["function"] is units.parse_size:
            return {"type": "string", "pattern": _SIZE, "examples": ["64 GiB"]}
        return super().function_before_schema(schema)

    def generate_inner(self, schema: Any) -> Json:
        # pydantic puts a size's bound, in bytes, beside its pattern.
        return {key: value for key, value in super().generate_inner(schema).items() if key != "gt"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _schema(model: type[BaseModel], title: str) -> Json:
    layout = model.model_json_schema(schema_generator=_ForToml, ref_template="#/definitions/{model}")
    layout["definitions"] = layout.pop("$defs")
    return {"$schema": "http://json-schema.org/draft-07/schema#", **layout, "title": title}


def settings_schema(rules: dict[str, Rule]) -> Json:
    """A key's description is its row in docs/settings.md."""
    schema = _schema(SettingsFile, "preflight.toml, or [tool.preflight] in pyproject.toml")
    rows = re.findall(r"(?m)^\| (`.*?`) \| (.*) \|$", (ROOT / "docs/settings.md").read_text(encoding="utf-8"))
    meanings = {key: re.sub(r"\[(.*?)\]\(.*?\)", r"\1", text) for keys, text in rows for key in keys.split("`")}
    # Editors offer the names, but any other is allowed, since a plugin may bring it.
    names = [*by_family(rules.values()), *sorted(rules)]
    schema["definitions"]["Selector"] = {"anyOf": [{"enum": list(dict.fromkeys(names))}, {"type": "string"}]}
    for table in (schema, schema["definitions"]["Override"]):
        for key, entry in table["properties"].items():
            entry |= {"description": meanings[key]} if key in meanings else {}
            entry |= {"items": {"$ref": "#/definitions/Selector"}} if key in ("select", "ignore") else {}
    return schema


def machine_schema() -> Json:
    schema = _schema(MachineFile, "A machine file for preflight's --target")
    for key, entry in schema["properties"].items():
        if slot := SLOTS.get(f"machine.{key}"):
            entry["description"] = slot.about[:1].upper() + slot.about[1:]
    return schema


def generated() -> dict[str, str]:
    rules = load_rules()
    schemas = {"settings": settings_schema(rules), "machine": machine_schema()}
    files = {
        f"schemas/{name}.json": json.dumps(each, indent=2, sort_keys=True) + "\n" for name, each in schemas.items()
    }
    return {"docs/rules.md": rules_page(rules), **files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    is_check, stale = parser.parse_args().check, []
    for name, text in generated().items():
        path = ROOT / name
        if not is_check:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            stale.append(name)
    if stale:
        sys.exit(f"Out of date: {', '.join(stale)}. Run `python scripts/generate.py`.")


if __name__ == "__main__":
    main()
