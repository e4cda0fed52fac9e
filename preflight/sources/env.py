""".env files, as a shell's `source` and python-dotenv both read them. Nothing is executed.

A value on which the two differ has a doubt. So has the root, and all that is set above, once a line may set anything.
"""

import os
import re
from collections.abc import Mapping

from preflight.core.document import Computed, Document, Node, Problem, Repeat
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.secrets import note_variable
from preflight.core.span import Source, Span
from preflight.sources.env_values import double_quoted, expanded, shell_word
from preflight.sources.errors import MAX_BYTES, MOST_REPEATS, UnreadableError
from preflight.sources.scanning import past

_BLANK = regex(r"(?:[\s;]+|&&|\\\r?\n|#[^\r\n]*)*")
_LINE = regex(r"[^\r\n]*")
_DECLARES = r"(?:export|readonly|(?:declare|typeset)(?:[ \t]+-[xrg-]+)*)[ \t]+"
_NAME = regex(rf"(?:{_DECLARES})?([A-Za-z_][\w.-]*)(?:(\+)|[ \t]*)=(?!\([ \t]*[\r\n])(?:[ \t]+(?![ \t#]))?")
_QUOTED = regex(r"""("(?:[^"\\]|\\.)*"|'[^']*')[ \t]*(?:;[ \t]*)?(?:#[^\r\n]*)?(?![^\r\n])""", re.DOTALL)
# After `export`, or beside other assignments, a line is the shell's: a value ends at a space or a semicolon.
_SHELL_LINE = regex(rf"{_DECLARES}.*|\w+\+=.*|[^#]*(?:[; \t][A-Z][A-Z\d_]*=.*|;[ \t]*(?:#.*)?)")
_SHELL_WORD = regex(
    r"""(?:\$\([^\r\n]{0,1000}\)|\$\{[^{}\r\n]*\}|`[^`\r\n]*`|"(?:[^"\\]|\\.)*"|'[^']*'|\\\r\n|\\.|[^\s;'"])*""",
    re.DOTALL,
)
_BARE = regex(r"(?:\S|[ \t]+(?=[^\s#]))*")
_CONTINUED = regex(r"\\\r?\n(?![ \t]*(?:[\r\n#]|\Z|(?:export[ \t]+)?\w+=))")
_END = r"[ \t]*(?:#.*)?"
_HARMLESS = regex(
    rf"(?:set [-+]\w+(?: \w+)?|(?:{_DECLARES}(?:\w+[ \t]+)*)?(?!fi\b|done\b|return\b|exit\b)[A-Za-z_]\w*){_END}"
    r"""|(?:echo|mkdir|ulimit|umask|cd)[ \t](?:[^;&|'"\\]|"[^"]*"|'[^']*')*"""
)
_UNSET = regex(rf"unset(?:[ \t]+-v)?((?:[ \t]+[A-Za-z_]\w*)+)(?=[ \t]*;|{_END}\Z)")
_CODE = regex(
    r"(?:if|for|while|until|case|function|source|\.|eval|unset|export|declare|typeset|readonly|return|exit|read|set|test"
    r"|\[\[?|:|\{|echo|printf|mkdir|ulimit|cd|module|ml|conda|mamba|micromamba|spack|command|which|alias)(?![^\s;])"
    r"|\(|\w+[ \t]*\(\)|\w+=\("
)
_MAY_SET = regex(r"""(?<![\w$.-])([A-Za-z_]\w*)\+?=(?=["']?([\w-]{0,200}))|\$\{(\w+):?=|\bunset((?:[ \t]+[\w-]+)+)""")
_MAY_LEAVE = regex(r"\b(return|exit)\b")
_TEMPLATE_NAME = regex(r"(?i)(^|[._-])(template|tmpl|tpl|example|sample|dist|j2|jinja2?|in)([._-]|$)")
_PLACEHOLDER = regex(r"<[A-Za-z][^<>\n]*>|\{\{|\{%|%\(\w+\)|@\w+@")
_LONGEST_LINE = 2**15
_MOST_ENTRIES = 2000
_MOST_EXPANSIONS = 10_000


def parse_env(source: Source, inherited: Mapping[str, str]) -> Document:
    if source.text.count("$") > _MOST_EXPANSIONS:
        raise UnreadableError(f"it has more than {_MOST_EXPANSIONS:,} expansions")
    return _Reader(source, inherited).read()


def is_template(source: Source) -> bool:
    return bool(_TEMPLATE_NAME.search(os.path.basename(source.name)))


class _Reader:
    def __init__(self, source: Source, inherited: Mapping[str, str]) -> None:
        self.source, self.text, self.known = source, source.text, dict(inherited)
        self.nodes: dict[str, Node] = {}
        self.problems: list[Problem] = []
        self.repeats: list[Repeat] = []
        self.size = 0
        self.is_template = is_template(source)
        self.doubt = f"{source.name} is a template" if self.is_template else ""  # of each value from here on
        self.unseen = ""  # why a variable that is not here may be set
        self.may_be_code = True
        self.as_meant = self.text.replace("\\\r\n", " \\\n").replace("\r", " ")  # of the same length

    def read(self) -> Document:
        text, at, entries = self.text, 0, 0
        while (at := past(_BLANK, text, at)) < len(text):
            line = Span(self.source, at, past(_LINE, text, at))
            if (entries := entries + 1) > _MOST_ENTRIES or line.end - line.start > _LONGEST_LINE:
                raise UnreadableError(
                    f"it has more than {_MOST_ENTRIES:,} entries, or a line over {_LONGEST_LINE // 1024} KiB"
                )
            if name := _NAME.match(text, at):
                at = self._assignment(name, line)
            elif unset := _UNSET.match(text, at, line.end):
                for each in unset[1].split():
                    self._set(each, Node(None, line, line, doubt=self.doubt))
                at = unset.end()
            else:
                at = line.end if _HARMLESS.fullmatch(line.text) else self._other(line)
        root = Node(self.nodes, Span(self.source, 0, len(text)), doubt=self.unseen)
        return Document(self.source, "env", root, tuple(self.problems), tuple(self.repeats))

    def _assignment(self, name: re.Match[str], line: Span) -> int:
        key, start = name[1], name.end()
        value, span, at = self._value(start, line)
        if name[2]:
            value = self.known[key] + value if key in self.known and isinstance(value, str) else Computed(span.text)
        names = re.findall(r"\$\{?(\w+)", span.text)
        doubt = self.doubt or next((self.nodes[each].doubt for each in names if each in self.nodes), "")
        if _PLACEHOLDER.search(span.text):
            value, doubt = Computed(span.text) if self.is_template else value, "it seems to hold a placeholder"
        elif re.search(r"""\\|["']""", span.text[1:-1] if _QUOTED.fullmatch(span.text) else span.text):
            doubt = doubt or "a shell and a .env loader differ on its quotes or backslashes"
        node, earlier = Node(value, span, Span(self.source, *name.span(1)), doubt=doubt), self.nodes.get(key)
        is_dropped = earlier and earlier.value is not None and not (name[2] or earlier.doubt)
        if earlier and is_dropped and len(self.repeats) < MOST_REPEATS:
            is_used = re.search(rf"\$\{{?{key}\b", self.text[earlier.span.end : span.end])
            self.repeats += [] if is_used else [Repeat(key, earlier, node)]
        self._set(key, node)
        return at

    def _value(self, start: int, line: Span) -> tuple[str | Computed, Span, int]:
        """Also gives its place, and where to read on."""
        text, source = self.text, self.source
        is_shell = _SHELL_LINE.fullmatch(line.text) or _CONTINUED.match(text, line.end - 1)
        is_quoted = text.startswith(("'", '"'), start)
        if is_shell:
            end = past(_SHELL_WORD, text, start)
            # An apostrophe in a bare value is not paired with one on a later line.
            runs_on = not is_quoted and re.search(r"(?<![\\\r])\r?\n", text[start:end])
            if not (runs_on or text.startswith(("'", '"'), end)):
                return shell_word(text[start:end], self.known), Span(source, start, end), end
        if quoted := _QUOTED.match(text, start):
            inside = quoted[1][1:-1]
            value = inside if text[start] == "'" else double_quoted(inside, self.known)
            return value, Span(source, *quoted.span(1)), quoted.end()
        if is_quoted:
            span = Span(source, start, line.end)  # a shell joins quoted and bare parts; python-dotenv drops the line
            if span.text.count(span.text[0]) % 2:
                self.problems.append(Problem("the quote is not closed", source.point(start), fatal=False))
            return Computed(span.text), span, line.end
        end = past(_BARE, text, start)
        return expanded(text[start:end], self.known), Span(source, start, end), end

    def _other(self, line: Span) -> int:
        """Shell code, or a line that nothing reads."""
        end = self._end_of_code(line.start) if self.may_be_code and _CODE.match(line.text) else None
        if end is None and not (self.is_template and _PLACEHOLDER.search(line.text)):
            self.problems.append(Problem("expected NAME=value", line, fatal=False))
            note_variable("", line.text)  # a token that was pasted without its name
        self.unseen = doubt = f"line {line.line} of {self.source.name} may set it"
        self.nodes |= {name: replace(node, doubt=doubt) for name, node in self.nodes.items() if not node.doubt}
        if end is None:
            return line.end
        code = re.sub(r"(?m)(?<!\S)#.*", lambda comment: " " * len(comment[0]), self.text[line.start : end])
        for match in _MAY_SET.finditer(code):
            place = Span(self.source, line.start + match.start(), line.start + match.end())
            for name in filter(str.isidentifier, (match[1] or match[3] or match[4]).split()):
                note_variable(name, match[2] or "")
                self._set(name, Node(Computed(place.text), place, place, doubt=doubt))
        if _MAY_LEAVE.search(code):
            self.doubt = self.doubt or f"the file may end at line {line.line}"
        return end

    def _end_of_code(self, start: int) -> int | None:
        from preflight.sources.shell.grammar import end_of_command

        end = end_of_command(self.as_meant, start)
        self.may_be_code = end is not None  # each further try could read to the end of the file again
        return end

    def _set(self, name: str, node: Node) -> None:
        self.nodes[name] = node
        if not isinstance(node.value, str):
            self.known.pop(name, None)
            return
        self.size += len(node.value)
        if self.size > 2 * MAX_BYTES:
            raise UnreadableError(f"its values come to more than {2 * MAX_BYTES // 2**20} MiB once they are expanded")
        self.known[name] = node.value
        note_variable(name, node.value)
