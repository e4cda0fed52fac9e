"""Edits to the flags and variables of shell scripts and .env files."""

import re
from collections.abc import Sequence

from preflight.core.document import Computed, Document, Node
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.span import Span
from preflight.engine.fixing.literals import in_shell, quote_of
from preflight.engine.fixing.splice import (
    NotFixableError,
    Splice,
    after,
    before,
    has_own_lines,
    indent,
    lines_at_end,
    lines_below,
    newline,
    without_lines,
)

_NAMED = regex(r"""(["']?)[-+]{0,2}([\w./@-]+)=""")
_ASSIGNED = regex(r"""(?<![^\s;])(export[ \t]+)?([A-Za-z_]\w*)[ \t]*=[ \t]*(["']?)$""")
_FLAG_BEFORE = regex(r"(?<!\S)--?[\w.-]+[ \t]+$")
_NAMED_BEFORE = regex(r"(?<!\S)[-+]*[\w.-]+=$")
_GAP = r"(?:[ \t]|\\\r?\n)+"
_FURTHER_VALUE = regex(rf"""{_GAP}(?!\d*[<>]|[\w./]*=)["']?[\w./]""")
_SAYS_ONLY = regex(r"(?m)^[ \t]*(#|echo\b|printf\b)[^>;&|\n]*$")


def set_value(span: Span, key: str, value: object, scripts: Sequence[Document], *, is_variable: bool) -> Splice:
    """The span is the value, or the whole of `--key=value`."""
    name = re.escape(key.lstrip("-").rpartition(".")[2].replace("-", "_")).replace("_", "[-_]")
    if named := re.match(rf"""(["']?)[-+]{{0,2}}(?:[\w./@-]+\.)?{name}=""", span.text):
        span = Span(span.source, span.start + named.end(), span.end - len(named[1]))
    is_one_word = quote_of(span.text) or not re.search(r"""["']""", span.text)
    if re.search(r"[$`\\{(]", span.text) or not is_one_word:
        raise NotFixableError
    lead = rf"""(?<!\w){name}["']?(?:{_GAP}|[ \t]*[=:][ \t]*)["']?"""
    assigned = _ASSIGNED.search(before(span))
    if assigned and (is_variable or span.via or assigned[2] != key):
        # Its one use must be this key. An exported variable that is itself the key may have none.
        uses = _uses(assigned[2], scripts)
        is_handed_on = any(re.search(rf"{lead}\$\{{?{assigned[2]}\b", script.source.text) for script in scripts)
        if not (uses == 0 if assigned[2] == key and not span.via else uses == 1 and is_handed_on):
            raise NotFixableError
    elif not re.search(rf"{lead}\Z", span.source.text[max(0, span.start - 200) : span.start]):
        raise NotFixableError  # a loop's item, a default or a function's argument
    return Splice(span.start, span.end, in_shell(value, span.text, is_variable=is_variable))


def set_switch(span: Span, value: object, *, takes_value: bool) -> Splice:
    """For a flag that is given bare."""
    if not isinstance(value, bool):
        raise NotFixableError
    if takes_value and not re.match(r"--no[-_]", span.text):
        return Splice(span.end, span.end, f" {value}")
    return _remove_words(span)


def remove(key: Span | None, value: Span, scripts: Sequence[Document]) -> Splice:
    """A flag or a variable. Without the key's place, it is looked for ahead of the value."""
    value = value.via or value
    if assigned := _ASSIGNED.search(before(value)):
        whole = Span(value.source, value.start - len(assigned[0]), value.end + len(assigned[3]))
        if not whole.text.endswith(assigned[3]) or _uses(assigned[2], scripts):
            raise NotFixableError
        return _remove_variable(whole)
    if re.match(r"[A-Z_][A-Z\d_]*=", value.text):
        return remove(None, replace(value, start=value.start + value.text.index("=") + 1), scripts)
    if key is None and (named := _NAMED_BEFORE.search(before(value))):
        key = replace(value, start=value.start - len(named[0]))
    if key is None:
        is_whole = re.match(r"--?[A-Za-z]", value.text) or _NAMED.match(value.text)
        flag = None if is_whole else _FLAG_BEFORE.search(before(value))
        if not (is_whole or flag):
            raise NotFixableError
        key = replace(value, start=value.start - (len(flag[0]) if flag else 0))
    between = value.source.text[key.end : value.start]
    if key.source is not value.source or value.start < key.start or not re.fullmatch(f"({_GAP})?", between):
        raise NotFixableError
    words = Span(key.source, key.start, max(key.end, value.end))
    if key.text.startswith("-") and _FURTHER_VALUE.match(words.source.text, words.end):
        raise NotFixableError
    return _remove_words(words)


def add_flag(flags: Document, command: Span, key: str, value: object, *, takes_value: bool) -> Splice:
    """After the last flag that is written in the command itself, and in its manner."""
    ends = [(node, node.span.via or node.span) for _, node in flags.root.walk() if _is_plain_flag(node, command)]
    ends = [(node, place) for node, place in ends if command.holds(place)]
    if not ends:
        raise NotFixableError
    last, place = max(ends, key=lambda pair: pair[1].end)
    start = last.key_span or place
    names = "".join((node.spelling or "").lstrip("-") for node, _ in ends)
    name = key.replace("_", "-") if "-" in names and "_" not in names else key
    if not key.startswith("-") or takes_value or not isinstance(value, bool):
        is_joined = "=" in start.text or not key.startswith("-")
        name += ("=" if is_joined else " ") + in_shell(value, is_variable=False)
    elif not value:
        raise NotFixableError
    is_continued = start.line > command.line and indent(start) == before(start)
    gap = f" \\{newline(start.source)}{indent(start)}" if is_continued else " "
    return Splice(place.end, place.end, gap + name)


def add_variable_below(other: Span, name: str, value: object, *, needs_export: bool) -> Splice | None:
    """Under another variable's value, if that variable has a line of its own."""
    if not (assigned := _ASSIGNED.search(before(other))) or (needs_export and not assigned[1]):
        return None
    whole = Span(other.source, other.start - len(assigned[0]), other.end + len(assigned[3]))
    line = f"{indent(whole)}{assigned[1] or ''}{name}={in_shell(value, is_variable=True)}"
    return lines_below(whole, [line]) if has_own_lines(whole) else None


def add_variable_above(command: Span, name: str, value: object) -> Splice | None:
    """Above a command that starts its line, and above the comments that go with the command."""
    source, line = command.source, command.line
    if before(command).strip():
        return None
    while line > 1 and re.match(r"\s*#(?!!|\s*(SBATCH|PBS|BSUB|\$))", source.line(line - 1)):
        line -= 1
    start = source.line_start(line)
    if source.text[:start].rstrip().endswith(("\\", "&&", "|")):
        return None
    return Splice(start, start, f"{indent(command)}export {name}={in_shell(value, is_variable=True)}{newline(source)}")


def add_variable_at_end(env: Document, name: str, value: object) -> Splice:
    export = "export " if re.search(r"(?m)^export ", env.source.text) else ""
    return lines_at_end(env.source, [f"{export}{name}={in_shell(value, is_variable=True)}"])


def _is_plain_flag(node: Node, command: Span) -> bool:
    is_single = not isinstance(node.value, dict | list | Computed)
    return bool(node.spelling and node.key_span and command.holds(node.key_span) and is_single)


def _uses(name: str, scripts: Sequence[Document]) -> int:
    """How often a variable is read, other than to be printed."""
    text = "\n".join(_SAYS_ONLY.sub("", script.source.text) for script in scripts)
    return len(re.findall(rf"\$\{{?[#!]?{name}\b|(?:\(\(|\$\[|\blet\b)[^\n$]*\b{name}\b", text))


def _remove_variable(whole: Span) -> Splice:
    text = whole.source.text
    if has_own_lines(whole) and not text[: whole.start].rstrip().endswith("\\"):
        code = [re.sub(r"(?m)(^|\s)#.*", "", part).strip() for part in (text[: whole.start], text[whole.end :])]
        opens, closes = (
            re.search(r"(\bthen|\bdo|\belse|[{(])$", code[0]),
            re.match(r"(fi|done|else|elif)\b|[})]", code[1]),
        )
        if (opens and closes) or code[0].endswith(("&&", "|")):
            raise NotFixableError  # a block may not be empty
        return without_lines(whole)
    start = whole.end - len(re.sub(r"^export[ \t]+", "", whole.text))
    is_argument = _FLAG_BEFORE.search(before(whole))  # as in `docker run -e A=1`
    gap = re.match(rf"{_GAP}(?=[\w./$\"])", text[whole.end :])
    if gap is None or is_argument:
        raise NotFixableError
    return Splice(start, whole.end + gap.end(), "")


def _remove_words(words: Span) -> Splice:
    text, source = words.source.text, words.source
    if re.match(r"\s*[:=]", after(words)) or not re.match(r"""["']?[-+~]|["']?[\w./@-]+=""", words.text):
        raise NotFixableError  # a key of a config that the script writes
    if re.fullmatch(r"#SBATCH\s+", before(words)) and not after(words).strip():
        return without_lines(replace(words, start=source.line_start(words.line)))
    if not before(words).strip() and (following := re.match(r"[ \t]+(?=-)", after(words))):
        return Splice(words.start, words.end + following.end(), "")
    if has_own_lines(words) and not text[: words.start].rstrip().endswith("\\"):  # an item of an array
        return without_lines(words)
    if not (gap := re.search(f"{_GAP}$", text[max(0, words.start - 200) : words.start])):
        raise NotFixableError
    return Splice(words.start - len(gap[0]), words.end, "")
