"""Values that a real key does not take."""

import re
from functools import cache

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core.fact import shared_by_rules
from preflight.core.finding import Severity
from preflight.core.keys import is_settled_later
from preflight.core.lazy import regex
from preflight_rules.schema.frameworks import parsers
from preflight_rules.schema.parser import Entry, Parser
from preflight_rules.schema.spelling import nearest, respelt, slip_of

_MOST_LISTED = 8
_TRUTH = regex(r"true|false|yes|no|on|off|[tfyn01]", re.IGNORECASE)
_EXPECTED = {
    "<int>": "a whole number",
    "<float>": "a number",
    "<fraction>": "a number from 0 to 1",
    "<bool>": "true or false",
}


@shared_by_rules
def _stated(run: Run, machine: Machine) -> list[tuple[Parser, Entry]]:
    """Each real key with a value that we can see, save those that `invalid-value` reports."""
    reported = {problem.span for problem in run.invalid}
    stated = []
    for parser in parsers(run, machine):
        for entry in parser.entries:
            node, takes = entry.node, entry.takes
            if node.value is None or is_settled_later(node) or (reported and node.span in reported):
                continue
            if takes and "<any>" not in takes and entry.fate != "shared":
                stated.append((parser, entry))
    return stated


@cache
def _choices(takes: frozenset[str]) -> list[str]:
    return sorted(each for each in takes if not each.startswith("<"))


def _is_enforced(parser: Parser, entry: Entry) -> bool:
    return parser.checks_files or (parser.argparse and entry.is_flag)


@rule("error")
def invalid_choice(run: Run, machine: Machine) -> Findings:
    """The key takes one of a fixed set of names, and this is none of them.

    It is an error when the framework checks the name, and it is a slip for a real one or the installed version is
    known to lack it. A name that is looked up only later, such as a LLaMA-Factory template, is at most a warning.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      stage: sft
      do_train: true
      finetuning_type: lora
    - lr_scheduler_type: cosin
    + lr_scheduler_type: cosine
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `__post_init__` in `training_args.py`, and `hf_argparser.py`; Axolotl, `utils/schemas`.
    """
    for parser, entry in _stated(run, machine):
        takes, value = entry.takes, entry.node.value
        choices = _choices(takes)
        if not choices or "<str>" in takes or isinstance(value, bool) or not isinstance(value, str | int):
            continue
        written = str(value)
        if written in choices or ("<anycase>" in takes and written.lower() in map(str.lower, choices)):
            continue
        if _fits(value, takes):
            continue
        slip = slip_of(written, choices) or next((each for each in choices if each.lower() == written.lower()), None)
        found = parser.change(entry.key, written)
        if entry.fate == "own" and not (slip or (found and found[1].is_removal)):
            continue
        is_evident = bool(slip or found or parser.is_complete)
        is_refused = ("<checked>" in takes or _is_enforced(parser, entry)) and entry.fate != "own"
        meant = slip or nearest(written, choices)
        severity: Severity = "warning" if is_evident or (is_refused and not parser.may_be_fork) else "note"
        if is_evident and is_refused and not parser.is_outdated and not _may_be_borrowed(parser, entry, slip or found):
            severity = "error"
        message = f"{entry.shown} cannot be `{written}`"
        if found:
            schema, change = found
            message += f" in {schema.package} {schema.version}: {change}"
        listed = ", ".join(choices[:_MOST_LISTED]) + (" ..." if choices[_MOST_LISTED:] else "")
        yield Finding(
            message,
            at=[entry.node.span],
            help=f"did you mean `{meant}`?" if meant else f"use one of: {listed}",
            fix=respelt(entry.node.span, written, slip, safe=False) if slip and not found else None,
            severity=severity,
        )


def _may_be_borrowed(parser: Parser, entry: Entry, evidence: object) -> bool:
    """Whether the choice may be one of another package, whose version we cannot hold against its table."""
    if entry.key not in parser.borrowed:
        return False
    schema = parser.borrowed[entry.key][0]
    return schema.is_newer or not (evidence or schema.is_released)


@rule("error")
def wrong_type(run: Run, machine: Machine) -> Findings:
    """The key takes a number or a switch, and this value is not one.

    A flag that lost its value, or took the next word for it, shows here too. It is a warning where the framework does
    not check the type, since the value then fails or misleads only when it is used.

    Example, bad (-) and good (+):

    ```diff train.sh
      trl sft --model_name_or_path Qwen/Qwen2.5-0.5B --dataset_name trl-lib/Capybara \\
    -   --output_dir out --dataset_num_proc 1.5
    +   --output_dir out --dataset_num_proc 2
    ```

        preflight check train.sh --target none

    Sources:
    - transformers, `hf_argparser.py`; Ultralytics, `check_cfg` in `cfg/__init__.py`.
    - DeepSpeed, `runtime/zero/config.py`.
    """
    for parser, entry in _stated(run, machine):
        if not (takes := entry.takes) <= _EXPECTED.keys():
            continue
        value = entry.node.value
        is_bare = value is True and entry.is_flag and entry.node.span == entry.node.key_span
        if isinstance(value, list) and parser.name == "DeepSpeed" and not parser.checks_files:
            continue
        # argparse reads a whole number with int(), which takes neither 1e4 nor 100.0.
        is_text = parser.argparse and not parser.checks_files and entry.is_flag and isinstance(value, str)
        is_unreadable = is_text and takes == {"<int>"} and not re.fullmatch(r"[-+]?[\d_]+", value.strip())
        if not is_unreadable and ("<bool>" in takes if is_bare else _fits(value, takes)):
            continue
        if entry.fate == "own" and not (is_unreadable or is_bare):  # the script may give the name another type
            continue
        expected = " or ".join(text for kind, text in _EXPECTED.items() if kind in takes)
        given = "has no value" if is_bare else f"is {_described(value)}"
        is_certain = _is_enforced(parser, entry) and entry.fate != "own" and not parser.is_outdated
        severity: Severity = "error" if is_certain else "warning"
        if isinstance(value, float) and "<int>" in takes:
            # Counts come to take a share too, as `warmup_steps` did.
            severity = severity if all(schema.is_covered for schema in parser.schemas) else "note"
        yield Finding(
            f"{entry.shown} {given}, but takes {expected}",
            at=[entry.node.span],
            help=f"give it {expected}" + (", in plain digits" if is_unreadable else ""),
            severity=severity,
        )


def _described(value: object) -> str:
    return "a list" if isinstance(value, list) else "a section" if isinstance(value, dict) else f"`{value}`"


def _fits(value: object, takes: frozenset[str]) -> bool:
    """Text that reads as a number fits: whether the loader reads it so is a matter of its YAML."""
    if isinstance(value, list | dict):
        return False
    if isinstance(value, bool):
        return True
    if "<bool>" in takes and _TRUTH.fullmatch(str(value)):
        return True
    try:
        number = float(str(value))
    except ValueError:
        return False
    return (
        "<float>" in takes or ("<int>" in takes and number.is_integer()) or ("<fraction>" in takes and 0 <= number <= 1)
    )
