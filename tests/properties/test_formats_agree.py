"""A config gives the same facts and findings as TOML, YAML and JSON."""

import json
from dataclasses import replace
from functools import cache

import yaml

from helpers import FIXTURES, write
from pages import CHECKED, RULES, example_check, example_files
from preflight.core.errors import PreflightError
from preflight.core.span import Source
from preflight.engine.api import entries
from preflight.engine.judge import judge
from preflight.engine.result import Report
from preflight.engine.workspace import Options, Workspace
from preflight.sources.load import format_of, parse
from seeds import holds


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml_value(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(toml_value, value))}]" if isinstance(value, list) else json.dumps(value)


WRITERS = {
    "toml": lambda config: "".join(f"{json.dumps(key)} = {toml_value(value)}\n" for key, value in config.items()),
    "yaml": lambda config: yaml.safe_dump(config, sort_keys=False),
    "json": lambda config: json.dumps(config, indent=1),
}


def varied(value, random):
    """Without nulls, which TOML lacks, and with some keys dropped and some numbers changed."""
    if isinstance(value, dict):
        return {key: varied(item, random) for key, item in value.items() if item is not None and random.random() > 0.03}
    if isinstance(value, list):
        return [varied(item, random) for item in value if item is not None]
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value * random.choice((1, 1, 1, 1, 1, 1, 0, 3, 1000))
    return value if isinstance(value, bool | str) else "unknown"


@cache
def configs():
    pages = [RULES[name].page for name in CHECKED if "saved/" not in RULES[name].page]
    found = [(example_files(page, "bad"), example_check(page)[1]) for page in pages]
    found += [({path.name: path.read_text()}, Options(target="8xH100")) for path in sorted(FIXTURES.glob("*/*.*l"))]
    return [
        (document.root.plain(), options)
        for files, options in found
        for name, text in files.items()
        if len(files) == 1 and format_of(name) in WRITERS
        if not (document := parse(Source(name, text), format_of(name))).broken
    ]


def outcome(name, options):
    try:
        ((entry,),) = entries([name], Workspace(replace(options, target=options.target or "none")), [])
    except PreflightError:
        return None
    judge([entry], report := Report())
    facts = {fact.name: fact.value for fact in entry.run.sheet.known() if fact.name != "config.loader"}
    found = [(finding.rule, finding.severity) for finding in report.findings]
    return entry.run.dialect, facts, sorted(each for each in found if not each[0].startswith("yaml-"))  # its own traps


def test_the_format_changes_nothing():
    def agree(random):
        config, options = random.choice(configs())
        config = varied(config, random)
        first, *others = (outcome(write(f"a.{format}", WRITERS[format](config)), options) for format in WRITERS)
        for other in others:
            assert other == first, f"{first and first[::2]} but {other and other[::2]} for {config}"

    holds(agree)
