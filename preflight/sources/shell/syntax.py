"""From tree-sitter's tree to statements."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, islice, takewhile
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from preflight.core.lazy import regex
from preflight.sources.errors import UnreadableError
from preflight.sources.shell import lexer
from preflight.sources.shell.statements import (
    Arithmetic,
    Block,
    Case,
    Chain,
    For,
    Function,
    If,
    Negation,
    Statement,
    Subshell,
    While,
)

MOST_SECONDS = 2  # of processor time
MOST_WORDS = 30_000  # each takes up to 3 kB once it is followed
_MOST_PIPES = 2000  # an unfinished pipeline takes quadratic memory
_SHORT, _CHUNK = 8192, 256  # bytes

# Valid text on which tree-sitter fails: a comment in backticks, and a backslash at the very end.
_BLANKED = regex(r"`#[^`\n]*`|\\\s*\Z|\r(?<!\\\r)")
# The lexer reads these itself, so tree-sitter need only see a word.
_FLATTENED = regex(
    rf"{lexer.PLACEHOLDER.pattern}|"
    r"\$\[(?:[^\[\]\n]*\])?|"
    r"""\$\{[^{}'"`\n\\]*\}|\$\(\([^()'"`\n\\]*\)\)|(?<=[\w}])==?(?=\\\r?\n)|[^\0-\x7f]"""
)
_WORD = regex(r"""^[ \t]*#.*|[^\s;&|<>()$`\\'"]+|[$`\\'"(]""", re.MULTILINE)  # or a piece of one, or a comment
_SIMPLE = ("command", "variable_assignment", "variable_assignments", "declaration_command", "unset_command")


class Parsed(NamedTuple):
    block: Block
    fault: int | None  # where the text first could not be followed
    is_whole: bool = True  # or else it has too many words, and these are its first statements


def parse_script(text: str) -> Parsed:
    """Raises RecursionError or UnreadableError."""
    return (_parse_short if len(text) <= MOST_WORDS else _parse_long)(text)


@lru_cache(maxsize=32)  # a loop may source one file many times
def _parse_short(text: str) -> Parsed:
    return _parse_whole(text)


@lru_cache(maxsize=1)
def _parse_long(text: str) -> Parsed:
    if (excess := next(islice(_WORD.finditer(text), MOST_WORDS, None), None)) is None:
        return _parse_whole(text)
    # What the cut leaves open would pass for commands that always run, so they go, as does the one before them.
    tops = _each_child(_root(text[: excess.start()]))  # an error may have swallowed whole statements before it
    children = chain.from_iterable((*_each_child(node), node) if node.is_error else (node,) for node in tops)
    sound = takewhile(lambda node: not node.has_error and node.type in (*_CONVERTERS, "comment", ";", "&"), children)
    return Parsed(Block(_Converter(text).block(sound).statements[:-1]), None, is_whole=False)


def _parse_whole(text: str) -> Parsed:
    root = _root(text)
    return Parsed(_Converter(text).block(_each_child(root) if root.type == "program" else [root]), _first_error(root))


def _root(text: str) -> Node:
    simpler = _BLANKED.sub(lambda match: " " * len(match[0]), text).replace("\\\r\n", " \\\n")
    for _ in range(2):  # for one expansion inside another
        simpler = _FLATTENED.sub(lambda match: "_" * len(match[0]), simpler)
    return _tree(simpler.encode() + b"\n")  # all ASCII now, so bytes count as characters


def _each_child(node: Node) -> Iterator[Node]:
    """`children` would keep them all, and all that is asked of them, for as long as the node lives."""
    cursor = node.walk()
    has_more = cursor.goto_first_child()
    while has_more and (child := cursor.node):
        yield child
        has_more = cursor.goto_next_sibling()


def _tree(data: bytes) -> Node:
    """tree-sitter takes quadratic time over some broken text, so a long one is fed to it only until a deadline."""
    if data.replace(b"||", b"").count(b"|") > _MOST_PIPES:
        raise UnreadableError(f"it has more than {_MOST_PIPES:,} pipes")
    if len(data) <= _SHORT:
        return _parser().parse(data).root_node
    deadline = time.thread_time() + MOST_SECONDS
    tree = _parser().parse(lambda at, _: data[at : at + _CHUNK] if time.thread_time() < deadline else b"")
    if time.thread_time() >= deadline:
        raise UnreadableError(f"it takes more than {MOST_SECONDS} seconds to parse")
    return tree.root_node


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _first_error(node: Node) -> int | None:
    """A fault inside a simple command does not count, since the lexer reads that anew."""
    if not node.has_error or node.type in (*_SIMPLE, "test_command", "file_redirect", "heredoc_body"):
        return None
    if node.is_error or node.is_missing:
        return node.start_byte
    return next((offset for child in node.children if (offset := _first_error(child)) is not None), None)


class _Converter:
    def __init__(self, text: str) -> None:
        self.text = text
        self.last = lexer.Simple(0, 0)

    def block(self, nodes: Iterable[Node]) -> Block:
        statements: list[Statement] = []
        for node in nodes:
            if node.type == "&" and statements and node.start_byte >= self.last.end:
                statements[-1] = Subshell(statements[-1], in_background=True)
            elif convert := _CONVERTERS.get(node.type):
                statements.append(convert(self, node))
        return Block(tuple(statements))

    def group(self, node: Node) -> Statement:
        if self.text.startswith("((", node.start_byte):
            return self._arithmetic(node.start_byte + 2, node.end_byte - 2)
        body = self.block(node.children)
        return Subshell(body) if node.type == "subshell" else body

    def simple(self, node: Node) -> Statement:
        if node.start_byte < self.last.end:  # tree-sitter has cut a command that bash would not
            return Block(())
        if self.text.startswith("((", node.start_byte):
            return self.group(node)
        if subshell := next((child for child in node.children if child.type == "subshell"), None):
            return self.group(subshell)  # `time (...)`
        self.last = lexer.simple_command(self.text, min(node.start_byte, len(self.text)))
        return self.last

    def redirected(self, node: Node) -> Statement:
        body = self.block(node.children)
        for redirect in (child for child in node.children if child.type == "heredoc_redirect"):
            parts = {child.type: child for child in redirect.children}
            if {"heredoc_start", "heredoc_end"} <= parts.keys():
                start = self.text.find("\n", self.last.end) + 1
                marker = self.text[parts["heredoc_start"].start_byte : parts["heredoc_start"].end_byte]
                end = min(len(self.text), max(start, parts["heredoc_end"].start_byte))
                self.last.input = lexer.here_document(self.text, start, end, expands=not set(marker) & set("'\"\\"))
            fed = self.last
            rest = self.block(redirect.children)
            if "pipeline" in parts and self.last is not fed and self.text.startswith("cat", fed.start):
                self.last.input = fed.input  # `cat <<EOF | sbatch`
            body = Block((*body.statements, *rest.statements))
        return body

    def pipeline(self, node: Node) -> Statement:
        return Block(tuple(Subshell(stage) for stage in self.block(node.children).statements))

    def chain(self, node: Node) -> Statement:
        links: list[list[Node]] = []
        while node.type == "list" and node.child_count:  # it leans left, as deep as it is long
            node, *rest = node.children
            links.append(rest)
        first = self.block([node])
        return Chain(first, tuple((_operator(link), self.block(link)) for link in reversed(links)))

    def negation(self, node: Node) -> Statement:
        return Negation(self.block(node.children))

    def if_statement(self, node: Node) -> Statement:
        branches, otherwise = [], Block(())
        for clause in (node, *node.children):
            kinds = [child.type for child in clause.children]
            if clause.type == "else_clause":
                otherwise = self.block(clause.children)
            elif (clause is node or clause.type == "elif_clause") and "then" in kinds:
                then = kinds.index("then")
                branches.append((self.block(clause.children[:then]), self.block(clause.children[then:])))
        return If(tuple(branches), otherwise)

    def case(self, node: Node) -> Statement:
        branches = []
        for item in (child for child in node.children if child.type == "case_item"):
            patterns = tuple(self._word(value) for value in item.children_by_field_name("value"))
            branches.append((patterns, self.block(item.children)))
        return Case(self._word(node.child_by_field_name("value") or node), tuple(branches))

    def for_loop(self, node: Node) -> Statement:
        _, *header = lexer.simple_command(self.text, node.start_byte).words
        body = self.block(node.children_by_field_name("body"))
        if not header:
            return body
        has_list = len(header) > 1 and self.text[header[1].start : header[1].end] == "in"
        return For(header[0], tuple(header[2:]) if has_list else None, body)

    def counting_loop(self, node: Node) -> Statement:
        start = self.text.find("((", node.start_byte) + 2
        end = lexer.closing_parenthesis(self.text, start) - 1
        cuts = [start - 1, *(start + match.start() for match in re.finditer(";", self.text[start:end])), end]
        body = self.block(node.children_by_field_name("body"))
        if len(cuts) != 4:
            return body
        first, condition, step = (self._arithmetic(cuts[index] + 1, cuts[index + 1]) for index in range(3))
        return Block((first, While(condition, body, step)))

    def while_loop(self, node: Node) -> Statement:
        condition: Statement = self.block(node.children[:-1])
        return While(
            Negation(condition) if node.children[0].type == "until" else condition, self.block(node.children[-1:])
        )

    def function(self, node: Node) -> Statement:
        name = self._word(node.child_by_field_name("name") or node)
        return Function(self.text[name.start : name.end], self.block(node.children_by_field_name("body")))

    def _word(self, node: Node) -> lexer.RawWord:
        return lexer.word(self.text, min(node.start_byte, len(self.text)))

    def _arithmetic(self, start: int, end: int) -> Arithmetic:
        return Arithmetic(lexer.operand(self.text, start, min(max(start, end), len(self.text))))


def _operator(link: list[Node]) -> str:
    return "||" if any(node.type == "||" for node in link) else "&&"


_CONVERTERS: dict[str, Callable[[_Converter, Node], Statement]] = {
    **dict.fromkeys((*_SIMPLE, "test_command"), _Converter.simple),
    **dict.fromkeys(("compound_statement", "do_group", "subshell", "ERROR"), _Converter.group),
    "redirected_statement": _Converter.redirected,
    "pipeline": _Converter.pipeline,
    "list": _Converter.chain,
    "negated_command": _Converter.negation,
    "if_statement": _Converter.if_statement,
    "case_statement": _Converter.case,
    "for_statement": _Converter.for_loop,
    "c_style_for_statement": _Converter.counting_loop,
    "while_statement": _Converter.while_loop,
    "function_definition": _Converter.function,
}
