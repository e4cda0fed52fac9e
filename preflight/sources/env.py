""".env files, as a shell's `source` and python-dotenv both read them. Nothing is executed."""

import re
from collections.abc import Mapping

from preflight.core.document import Computed, Document, Node, Problem, Repeat
from preflight.core.lazy import regex
from preflight.core.secrets import note_variable
from preflight.core.span import Source, Span
from preflight.sources.errors import MAX_BYTES, MOST_REPEATS, UnreadableError

_BLANK = regex(r"(?:[\s;]+|#[^\r\n]*)*")
_LINE = regex(r"[^\r\n]*")
_NAME = regex(r"(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=(?:[ \t]+(?![ \t#]))?")
_QUOTED = regex(r"""("(?:[^"\\]|\\.)*"|'[^']*')[ \t]*;?[ \t]*(?:#[^\r\n]*)?(?![^\r\n])""", re.DOTALL)
# After `export`, or beside other assignments, a line is the shell's: a value ends at a space or a semicolon.
_SHELL_LINE = regex(r"export[ \t].*|[^#]*(?:[; \t][A-Z][A-Z\d_]*=.*|;[ \t]*(?:#.*)?)")
_SHELL_QUOTED = regex(r"""("(?:[^"\\]|\\.)*"|'[^']*')(?![^\s;])""", re.DOTALL)
_SHELL_BARE = regex(r"(?:\$\([^\r\n]{0,1000}\)|\$\{[^{}\r\n]*\}|`[^`\r\n]*`|[^\s;])*")
_BARE = regex(r"(?:\S|[ \t]+(?=[^\s#]))*")
_HARMLESS = regex(r"(?:set [-+]\w+(?: \w+)?|(?:export[ \t]+)?[A-Za-z_]\w*)[ \t]*(?:#.*)?")
_EXPANSION = regex(r"""\\(["\\$`])|\$\{(\w+)(?::-([^}$`]*))?\}|\$([A-Za-z_]\w*)|\$[({\d]|`""")
_LONGEST_VALUE = 2**17  # Linux refuses a longer variable, and references can double a value on every line
_LONGEST_LINE = 2**15
_MOST_ENTRIES = 2000


def parse_env(source: Source, inherited: Mapping[str, str]) -> Document:
    text = source.text
    nodes: dict[str, Node] = {}
    problems = []
    repeats: list[Repeat] = []
    known = dict(inherited)
    at = entries = size = 0
    while (at := _end(_BLANK, text, at)) < len(text):
        line = Span(source, at, _end(_LINE, text, at))
        if (entries := entries + 1) > _MOST_ENTRIES or line.end - line.start > _LONGEST_LINE:
            raise UnreadableError(
                f"it has more than {_MOST_ENTRIES:,} entries, or a line over {_LONGEST_LINE // 1024} KiB"
            )
        name = _NAME.match(text, at)
        at = line.end
        if name is None:
            if not _HARMLESS.fullmatch(line.text):
                problems.append(Problem("expected NAME=value", line, fatal=False))
                note_variable("", line.text)  # a token that was pasted without its name
            continue
        start = name.end()
        is_shell = _SHELL_LINE.fullmatch(line.text)
        if quoted := (_SHELL_QUOTED if is_shell else _QUOTED).match(text, start):
            span, at = Span(source, *quoted.span(1)), quoted.end()
            value = span.text[1:-1] if span.text[0] == "'" else _expand(span.text[1:-1], known)
        elif text[start : start + 1] in ("'", '"'):
            span = Span(source, start, line.end)
            value = Computed(span.text)  # a shell joins quoted and bare parts; python-dotenv drops the line
            if span.text.count(span.text[0]) % 2:
                problems.append(Problem("the quote is not closed", source.point(start), fatal=False))
        else:
            at = _end(_SHELL_BARE if is_shell else _BARE, text, start)
            span = Span(source, start, at)
            value = _expand(span.text, known)
        if (size := size + (len(value) if isinstance(value, str) else 0)) > 2 * MAX_BYTES:
            raise UnreadableError(f"its values come to more than {2 * MAX_BYTES // 2**20} MiB once they are expanded")
        node = Node(value, span, Span(source, *name.span(1)))
        earlier = nodes.get(name[1]) if len(repeats) < MOST_REPEATS else None
        if earlier and not re.search(rf"\$\{{?{name[1]}\b", text[earlier.span.end : span.end]):
            repeats.append(Repeat(name[1], earlier, node))
        nodes[name[1]] = node
        if isinstance(value, str):
            known[name[1]] = value
            note_variable(name[1], value)
        else:
            known.pop(name[1], None)
    return Document(source, "env", Node(nodes, Span(source, 0, len(text))), tuple(problems), tuple(repeats))


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _expand(raw: str, known: Mapping[str, str]) -> str | Computed:
    """A reference to a variable that we were not shown is unknown, not empty."""
    value, done = "", 0
    for match in _EXPANSION.finditer(raw):
        escaped, name, fallback = match[1], match[2] or match[4], match[3]
        part = escaped or (known.get(name) if fallback is None else known.get(name) or fallback)
        if part is None or len(value) > _LONGEST_VALUE:
            return Computed(raw)
        value += raw[done : match.start()] + part
        done = match.end()
    return value + raw[done:]
