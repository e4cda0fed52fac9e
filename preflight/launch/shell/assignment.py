"""`NAME=value`, arrays, and the commands that declare variables."""

import re
from collections.abc import Sequence

from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.launch.shell.expansion import Expander
from preflight.launch.shell.state import NOT_SET, YES, Variable
from preflight.launch.words import UNKNOWN, Word, joined
from preflight.sources.shell.lexer import RawWord

DECLARING = ("export", "declare", "typeset", "local", "readonly")

_ASSIGNMENT = regex(r"([A-Za-z_]\w*)(?:\[(.*?)\])?(\+?)=", re.ASCII)
_KEYED = regex(r"\[(.*?)\]=")


def is_assignment(shell: Expander, raw: RawWord) -> bool:
    return bool(_ASSIGNMENT.match(shell.text.text, raw.start, raw.end))


def assigns_unknown_name(word: Word) -> bool:
    """`$name=$2`, as a loop over a script's options has it."""
    name, equals, _ = word.text.partition("=")
    return bool(equals) and set(name) == {UNKNOWN}


def assign(shell: Expander, raw: RawWord) -> str:
    """Gives the variable's name."""
    word = shell.whole(raw)
    return _assign_word(shell, word, raw.elements) or _forget(shell, raw)


def declare(shell: Expander, command: str, arguments: Sequence[RawWord]) -> float:
    state, options = shell.state, "x" if command == "export" else ""
    # Every value is worked out before any is assigned.
    expanded = [
        (word, raw.elements)
        for raw in arguments
        for word in ([shell.whole(raw)] if is_assignment(shell, raw) else shell.fields(raw))
    ]
    for word, elements in expanded:
        if word.text.startswith("-"):
            options += word.text
            continue
        match = _ASSIGNMENT.match(word.text)
        name = match[1] if match else word.text
        if not name.isidentifier():
            if assigns_unknown_name(word):
                state.doubt_variables(f"the {command} at {word.span} may set it")
            if not word.known and "x" in options:  # as in `export $(xargs < .env)`
                state.context = replace(state.context, unseen_exports=f"the export at {word.span} may set it")
            continue
        if command == "local":
            state.hidden.setdefault(name, state.variables.get(name))
            state.variables[name] = Variable({})
        if "A" in options:
            state.variables[name] = Variable({}, associative=True)
        _assign_word(shell, word, elements)
        if "n" in options and command != "export":  # a reference to another variable
            state.variables[name] = Variable({"0": Word.unknown(word.span)}, complete=False)
        if "x" in options and (variable := state.find(name, word.span)):
            state.variables[name] = replace(variable, exported="n" not in options)
        elif "x" in options:  # exported ahead of its value, or inherited from where we cannot see
            state.variables[name] = Variable({"0": Word.unknown(word.span, NOT_SET)}, exported=True)
    return YES


def _assign_word(shell: Expander, word: Word, elements: Sequence[RawWord] | None) -> str | None:
    if not (match := _ASSIGNMENT.match(word.text)):
        return None
    state, name, adds = shell.state, match[1], bool(match[3])
    old = state.find(name, word.span) or Variable({})
    shell.trace.spend(len(old.items) // 8)
    if elements is not None:
        state.variables[name] = _array(shell, old if adds else replace(old, items={}, complete=True), elements)
        return name
    key = "0" if match[2] is None else shell.key(old, word.cut(*match.span(2)))
    if key is None:
        state.variables[name] = replace(old, items={}, complete=False)
        return name
    value = word.cut(match.end())
    state.assign(name, joined([old.items[key], value], "") if adds and key in old.items else value, key)
    return name


def _forget(shell: Expander, raw: RawWord) -> str:
    """For a value too long to keep."""
    name = re.split(r"\W", shell.text.text[raw.start : raw.end], maxsplit=1)[0]
    shell.state.assign(name, Word.unknown(shell.place(raw)))
    return name


def _array(shell: Expander, start: Variable, elements: Sequence[RawWord]) -> Variable:
    items, complete = dict(start.items), start.complete
    for raw in elements:
        if _KEYED.match(shell.text.text, raw.start, raw.end) and (
            keyed := _KEYED.match((word := shell.whole(raw)).text)
        ):
            key = shell.key(start, word.cut(*keyed.span(1)))
            items |= {} if key is None else {key: word.cut(keyed.end())}
            complete &= key is not None
        else:
            for word in shell.fields(raw):
                items[str(len(items))] = word
    return replace(start, items=items, complete=complete)
