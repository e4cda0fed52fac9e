"""Works out the text of a fix, in whichever of the run's files it belongs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

from preflight.core.document import Document
from preflight.core.fact import Fact
from preflight.core.fix import Edit, Fix, RemoveKey, ReplaceText, SetValue, Unset
from preflight.core.span import Span
from preflight.engine.entry import Entry
from preflight.engine.fixing import configs, scripts
from preflight.engine.fixing.literals import is_truth
from preflight.engine.fixing.splice import NotFixableError, Splice
from preflight.engine.result import Patch

_CONFIGS = ("toml", "yaml", "json")
_SCRIPTS = ("shell", "env")
_TAKE_TRUE_OR_FALSE = ("hf", "llamafactory", "lightning", "litgpt")  # elsewhere a switch is given bare or not at all

Placed = tuple[Document, Splice]


def patch_for(fix: Fix, entry: Entry, near: Sequence[Span]) -> Patch | None:
    """None when any of its edits cannot be made. `near` is the places of the finding."""
    leaving = [edit.fact.span for edit in fix.edits if isinstance(edit, Unset)]
    near = [span for span in near if span not in leaving]
    try:
        placed = [_placed(edit, entry, near) for edit in fix.edits]
    except NotFixableError:
        return None
    for (one, first), (other, second) in combinations(placed, 2):
        if one is other and first.start < second.end and second.start < first.end:
            return None
    if any("\ufffd" in document.source.text for document, _ in placed):  # bytes that did not decode
        return None
    return Patch(tuple((document.source.name, splice) for document, splice in placed), fix.safe) if placed else None


def _placed(edit: Edit, entry: Entry, near: Sequence[Span]) -> Placed:
    if isinstance(edit, ReplaceText):
        return _document(edit.span, entry), Splice(edit.span.start, edit.span.end, edit.text)
    if isinstance(edit, RemoveKey):
        return _removed(edit.key, edit.value, entry)
    fact = edit.fact
    if not fact.key or fact.origin in ("derived", "set", "measured"):
        raise NotFixableError
    if fact.span is None and isinstance(edit, SetValue):
        is_variable = fact.name.startswith("env.")
        return _added_variable(fact.key, edit.value, entry, near) if is_variable else _added_key(edit, entry)
    if fact.span is None or fact.origin not in ("written", None):
        raise NotFixableError
    return _changed(edit, fact.span, entry) if isinstance(edit, SetValue) else _removed(None, fact.span, entry)


def _document(span: Span, entry: Entry) -> Document:
    """Only the run's own files are edited: no machine file, no model's config and no Python."""
    for document in entry.documents:
        if span.source.is_file and document.source.name == span.source.name and document.format in _CONFIGS + _SCRIPTS:
            return document
    raise NotFixableError


def _scripts(entry: Entry) -> list[Document]:
    return [document for document in entry.documents if document.format in _SCRIPTS]


def _changed(edit: SetValue, span: Span, entry: Entry) -> Placed:
    document, key = _document(span, entry), edit.fact.key or ""
    if _is_translated(edit.fact, span):
        raise NotFixableError
    if document.format in _CONFIGS:
        _refuse_if_referred_to(document, span, entry)
        return document, configs.set_value(document, span, edit.value)
    if re.fullmatch(r"--?[A-Za-z][\w.-]*", span.text):
        if not isinstance(edit.fact.get(None), bool):
            raise NotFixableError
        return document, scripts.set_switch(span, edit.value, takes_value=entry.run.dialect in _TAKE_TRUE_OR_FALSE)
    is_variable = edit.fact.name.startswith("env.")
    if isinstance(edit.fact.get(None), list | tuple):  # its place is only that of the first word
        raise NotFixableError
    return document, scripts.set_value(span, key, edit.value, _scripts(entry), is_variable=is_variable)


def _is_translated(fact: Fact[Any], span: Span) -> bool:
    """Whether the fact is in other terms than the key, as when `bf16: true` gives the precision bf16."""
    value, text = fact.get(None), span.text.rpartition("=")[2].strip("\"'")
    if value is None or (isinstance(value, str) and span.text.rstrip("\"'").endswith(value)):
        return False
    if is_truth(text):
        return str(value) != text and value is not (text.lower() in ("true", "yes", "on"))
    with suppress(ValueError):
        return isinstance(value, int | float) and float(text) != value
    return False


def _refuse_if_referred_to(document: Document, span: Span, entry: Entry) -> None:
    """By `${key}`, so that other keys would change with it."""
    keys = [node.key_span.text for node in configs.nodes_down_to(document.root, span) if node.key_span]
    reference = re.compile(rf"\$\{{(?:[^{{}}]*[.:,\s])?{re.escape(keys[-1]) if keys else ''}\s*[}},]")
    if span.via or any(each.format in _CONFIGS and reference.search(each.source.text) for each in entry.documents):
        raise NotFixableError


def _removed(key: Span | None, value: Span, entry: Entry) -> Placed:
    document = _document(key or value.via or value, entry)
    if document.format in _SCRIPTS:
        return document, scripts.remove(key, value, _scripts(entry))
    for repeat in document.repeats:  # a key that a later one has replaced is in no tree
        if repeat.earlier.key_span == key:
            return document, configs.remove_pair(document, repeat.earlier)
    _refuse_if_referred_to(document, value, entry)
    return document, configs.remove_key(document, value)


def _added_key(edit: SetValue, entry: Entry) -> Placed:
    home, key = edit.fact.home, edit.fact.key or ""
    if home is None or entry.job.unread_config:
        raise NotFixableError
    if home.format == "flags" and entry.commands:
        command, takes_value = entry.commands[-1], entry.run.dialect in _TAKE_TRUE_OR_FALSE
        return _document(command, entry), scripts.add_flag(home, command, key, edit.value, takes_value=takes_value)
    document = _document(Span(home.source, 0, 0), entry)
    if document.format not in _CONFIGS:
        raise NotFixableError
    if null := document.find(key):
        _refuse_if_referred_to(document, null.span, entry)
    is_inline = home.root.key_span is not None and home.root.span.source is home.source
    tables = configs.nodes_down_to(document.root, home.root.span) if is_inline else []
    return document, configs.add_key(document, (tables or [document.root])[-1], tuple(key.split(".")), edit.value)


def _added_variable(name: str, value: object, entry: Entry, near: Sequence[Span]) -> Placed:
    for document, splice in _places_for_variable(name, value, entry, near):
        if splice is not None:
            return document, splice
    raise NotFixableError


def _places_for_variable(
    name: str, value: object, entry: Entry, near: Sequence[Span]
) -> Iterator[tuple[Document, Splice | None]]:
    """Beside a variable that the finding points at, else above the command, else in the last .env file."""
    by_name = {document.source.name: document for document in _scripts(entry)}
    for span in near:
        if document := by_name.get(span.source.name):
            yield document, scripts.add_variable_below(span, name, value, needs_export=document.format == "shell")
    for command in reversed(entry.commands):
        if document := by_name.get(command.source.name):
            yield document, scripts.add_variable_above(command, name, value)
    for document in reversed(by_name.values()):
        if document.format == "env":
            yield document, scripts.add_variable_at_end(document, name, value)
