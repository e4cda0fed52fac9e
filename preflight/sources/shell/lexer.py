"""The words of a simple command, cut as bash cuts them. All positions are offsets into the text.

tree-sitter's own words will not do: it splits those that a backslash joins, hangs arguments under redirections, and
drops the line breaks of a string. A carriage return is taken as space, so that a CRLF script reads as it was meant.
"""

import re
from typing import Literal

from preflight.core.lazy import regex
from preflight.core.records import dataclass, field, replace
from preflight.sources.scanning import past

_GAP = regex(r"(?:[ \t\r]+|\\\r?\n|\\\Z)*")
_GAP_OR_COMMENT = regex(r"(?:\s+|\\\r?\n|#[^\n]*)*")
_CONTINUATION = regex(r"\\(?:\r?\n|\Z)")
_IN_WORD = regex(r"""[^\s\\'"$`;&|<>()]+|[^\S \t\r\n]+""")
_IN_BRACES = regex(r"""[^\\'"$`}]+""")
_ANYTHING = regex(r"""[^\\'"$`]+""")
_IN_PARENTHESES = regex(r"""[^\\'"$`()#]+""")
_IN_STRING = regex(r'[^\\"$`]+')
_ANSI_STRING = regex(r"\$'((?:[^'\\]|\\.)*)'?", re.DOTALL)
_BACKTICKS = regex(r"`(?:[^`\\]|\\.)*`?", re.DOTALL)
_PARAMETER = regex(r"\$(?:[A-Za-z_][A-Za-z\d_]*|[\d@*#?$!-])")
_OLD_ARITHMETIC = regex(r"\$\[[^\]]{0,500}\]")
_REDIRECTION = regex(r"&>>?|\d*(?:<<<|<<-?|>>|[<>]&|>\||<>|[<>](?!\())")
# What a template leaves to fill in, as in `DATA=<path to data>`. Not `<in 2>log`, nor `<in >out`.
PLACEHOLDER = regex(r"(?<![^\s=/:])<[A-Za-z][\w ./,:-]{0,100}(?<! )(?<! \d)>(?![>&])")
_HELD_TEXT = regex(r"""\s*cat[ \t]*<<-?[ \t]*(['"]?)(\w+)\1[ \t\r]*\n(?:.*\n)*?\t*\2\b""")
_TEST_OPERATOR = regex(r"&&|\|\||[()<>|]")


@dataclass(frozen=True, slots=True)
class Part:
    """Literal text without its quotes, or a whole expansion."""

    kind: Literal["text", "parameter", "command", "arithmetic"]
    start: int
    end: int
    quoted: bool = False


@dataclass(frozen=True, slots=True)
class RawWord:
    start: int
    end: int
    parts: tuple[Part, ...]
    elements: "tuple[RawWord, ...] | None" = None  # of an array: `NAME=(a b)`


@dataclass(slots=True)
class Simple:
    start: int
    end: int
    words: list[RawWord] = field(default_factory=list)
    output: RawWord | None = None  # the file that standard output goes to
    appends: bool = False
    input: RawWord | None = None  # a here-document or here-string


def simple_command(text: str, start: int) -> Simple:
    command = Simple(start, start)
    in_test = text.startswith("[[", start)
    at = start
    while (at := past(_GAP_OR_COMMENT if in_test else _GAP, text, at)) < len(text) and text[at] != "#":
        if in_test and (operator := _TEST_OPERATOR.match(text, at)):
            found = RawWord(at, operator.end(), (Part("text", at, operator.end()),))
            command.words.append(found)
        elif (redirection := _REDIRECTION.match(text, at)) and not PLACEHOLDER.match(text, at):
            found = word(text, past(_GAP, text, redirection.end()))
            if redirection[0] in (">", ">>", ">|", "1>"):
                command.output, command.appends = found, redirection[0] == ">>"
            elif redirection[0] == "<<<":
                command.input = found
        elif (found := word(text, at)).end > at:
            command.words.append(found)
            in_test = in_test and text[at : found.end] != "]]"
        else:
            break
        command.end = at = found.end
    return command


def word(text: str, start: int) -> RawWord:
    if text.startswith(("<(", ">("), start):
        end = closing_parenthesis(text, start + 2)
        return RawWord(start, end, (Part("command", start, end, quoted=True),))
    parts, at = _bare(text, start, len(text), _IN_WORD)
    if at == start or not text.startswith("=(", at - 1):
        return RawWord(start, at, tuple(parts))
    elements = []
    at += 1
    while (element := word(text, at := past(_GAP_OR_COMMENT, text, at))).end > at:
        elements.append(element)
        at = element.end
    return RawWord(start, min(at + 1, len(text)), tuple(parts), tuple(elements))


def operand(text: str, start: int, end: int) -> RawWord:
    """Text in which spaces and operators are plain characters, such as the default of `${A:-x y}`."""
    return RawWord(start, end, tuple(_bare(text, start, end, _ANYTHING)[0]))


def here_document(text: str, start: int, end: int, *, expands: bool) -> RawWord:
    parts = _quoted(text, start, end, closer="")[0] if expands else [Part("text", start, end, quoted=True)]
    return RawWord(start, end, tuple(parts))


def closing_parenthesis(text: str, at: int) -> int:
    """The offset past the `)` that closes one opened just before `at`."""
    depth, at = 1, past(_HELD_TEXT, text, at)  # a here-document's quotes need not pair
    while depth and (at := _bare(text, at, len(text), _IN_PARENTHESES)[1]) < len(text):
        if text[at] == "#" and text[at - 1].isspace():
            at = past(_GAP_OR_COMMENT, text, at)
        else:
            depth += {"(": 1, ")": -1}.get(text[at], 0)
            at += 1
    return at


def _bare(text: str, at: int, end: int, plain: re.Pattern[str]) -> tuple[list[Part], int]:
    """Up to the first character that is neither plain, a quote nor an expansion."""
    parts: list[Part] = []
    while at < end:
        if match := plain.match(text, at, end):
            parts.append(Part("text", at, at := match.end()))
        elif match := _CONTINUATION.match(text, at):
            at = match.end()
        elif match := _ANSI_STRING.match(text, at, end):
            parts.append(Part("text", *match.span(1), quoted=True))
            at = match.end()
        elif text[at] == "\\":
            parts.append(Part("text", at + 1, at := at + 2, quoted=True))
        elif text[at] == "'":
            close = text.find("'", at + 1, end)
            parts.append(Part("text", at + 1, close := end if close < 0 else close, quoted=True))
            at = close + 1
        elif text.startswith(('"', '$"'), at):
            inside, at = _quoted(text, text.index('"', at) + 1, end, closer='"')
            parts += inside or [Part("text", at, at, quoted=True)]
            at += 1
        elif text[at] in "$`":
            parts.append(_expansion(text, at))
            at = parts[-1].end
        elif match := PLACEHOLDER.match(text, at, end):
            parts.append(Part("command", at, at := match.end(), quoted=True))  # a value that cannot be told
        else:
            break
    return parts, min(at, end)


def _quoted(text: str, at: int, end: int, closer: str) -> tuple[list[Part], int]:
    parts: list[Part] = []
    while at < end and text[at] != closer:
        if match := _CONTINUATION.match(text, at):
            at = match.end()
            continue
        if text[at] in "$`":
            part = replace(_expansion(text, at), quoted=True)
        elif text[at] == "\\" and text[at + 1] in f"\\$`{closer}":
            part = Part("text", at + 1, at + 2, quoted=True)
        else:
            part = Part("text", at, min(end, max(at + 1, past(_IN_STRING, text, at))), quoted=True)
        parts.append(part)
        at = part.end
    return parts, min(at, end)


def _expansion(text: str, at: int) -> Part:
    if match := _PARAMETER.match(text, at):
        return Part("parameter", at, match.end())
    if text.startswith("${", at):
        return Part("parameter", at, min(len(text), _bare(text, at + 2, len(text), _IN_BRACES)[1] + 1))
    if text.startswith("$(", at):
        end = closing_parenthesis(text, at + 2)
        is_sum = text.startswith("$((", at) and text[end - 2 : end] == "))"
        return Part("arithmetic" if is_sum else "command", at, end)
    if match := _OLD_ARITHMETIC.match(text, at):
        return Part("arithmetic", at, match.end())
    if match := _BACKTICKS.match(text, at):
        return Part("command", at, match.end())
    return Part("text", at, at + 1)
