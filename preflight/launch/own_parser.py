"""The flags that a trainer's own argparse parser takes."""

import ast
import re
from functools import lru_cache
from itertools import zip_longest

from preflight.core.lazy import regex
from preflight.core.script import OwnParser
from preflight.launch.context import Launch
from preflight.launch.entry_code import EntryCode
from preflight.sources.python_code import syntax_tree

# With any of these, something else may read the arguments, or the parser may take any.
_OPEN_ENDED = regex(
    r"\bargv\b|parse_known|subparsers|REMAINDER|\bPARSER\b|[\"']A?\.\.\.[\"']|prefix_chars|fromfile_prefix"
    r"|\b(hydra|fire|click|typer|tyro|absl|jsonargparse|configargparse|simple_parsing)\b|\wArgumentParser|import \*"
)
_BOOLEAN = regex(r"""(?m)^[^#\n]*add_argument\(\s*["'](--[\w.-]+)["'],[^()#]*?\btype ?= ?bool\s*[,)]""")
_MAKES = ("ArgumentParser", "add_argument_group", "add_mutually_exclusive_group")
_METHODS = (*_MAKES, "add_argument", "parse_args", "set_defaults", "error", "print_help", "print_usage")


def own_parser(code: EntryCode, launch: Launch) -> OwnParser | None:
    source = code.source
    if "ArgumentParser(" not in source.text:
        return None
    given = []
    for word, following in zip_longest(launch.arguments, launch.arguments[1:]):
        if word.text == "--":
            break
        if not word.doubt and (flag := re.fullmatch(r"(--[A-Za-z][\w.-]*)(?:=(.*))?", word.text, re.DOTALL)):
            given.append((flag[1], flag[2] or (following.text if following and flag[2] is None else ""), word.span))
    is_plain = not re.search(r"\wArgumentParser|jsonargparse|simple_parsing|(?m:^def bool\b)", source.text)
    booleans = frozenset(_BOOLEAN.findall(source.text) if is_plain else ())
    rank = launch.context.passes_rank
    return OwnParser(source.name, _accepted(source.text), booleans, tuple(given), rank, certain=not code.doubt)


@lru_cache(maxsize=16)  # many scripts start the same file
def _accepted(text: str) -> frozenset[str] | None:
    if "parse_args()" not in text or _OPEN_ENDED.search(text):
        return None
    if (tree := syntax_tree(text)) is None or not _stays_in_file(nodes := list(ast.walk(tree))):
        return None
    flags = {"--help"}
    for call in (node for node in nodes if isinstance(node, ast.Call) and _called(node) == "add_argument"):
        names = [each.value for each in call.args if isinstance(each, ast.Constant) and isinstance(each.value, str)]
        action = next((each.value for each in call.keywords if each.arg == "action"), None)
        if len(names) < len(call.args) or not names:
            return None
        flags.update(names)
        if action is not None and not isinstance(action, ast.Constant):  # as BooleanOptionalAction does
            flags.update(f"--no{joint}{name[2:]}" for name in names for joint in "-_")
    return frozenset(flags)


def _called(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def _stays_in_file(nodes: list[ast.AST]) -> bool:
    """Whether every parser is made here, and handed to no code that could add to it."""
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    assigned = [
        (target.id, node.value)
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    ]
    names = {name for name, value in assigned if _called(value) in _MAKES}
    builders = {
        node.name
        for node in nodes
        if isinstance(node, ast.FunctionDef)
        and isinstance(last := node.body[-1], ast.Return)
        and getattr(last.value, "id", "") in names
    }
    names |= {name for name, value in assigned if _called(value) in builders}

    def is_parser(node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return node.id in names and isinstance(node.ctx, ast.Load)
        return _called(node) in _MAKES or (_called(node) in builders and isinstance(getattr(node, "func", 0), ast.Name))

    def is_kept(node: ast.AST) -> bool:
        user = parents[node]
        if isinstance(user, ast.List):
            return getattr(parents[user], "arg", "") == "parents"
        if isinstance(user, ast.Assign):
            return _called(node) != "" and all(isinstance(target, ast.Name) for target in user.targets)
        if isinstance(user, ast.Return):
            return getattr(parents[user], "name", "") in builders
        return getattr(user, "attr", "") in _METHODS

    def is_foreign(node: ast.AST) -> bool:
        if isinstance(node, ast.keyword) and node.arg == "parents":
            return not isinstance(node.value, ast.List) or not all(map(is_parser, node.value.elts))
        if isinstance(node, ast.Attribute):
            return node.attr in ("add_argument", "parse_args") and not is_parser(node.value)
        if isinstance(node, ast.ImportFrom):
            return node.module != "argparse" and any(each.name == "ArgumentParser" for each in node.names)
        return isinstance(node, ast.arg) and node.arg in names

    return (
        all(is_parser(value) for name, value in assigned if name in names)
        and all(map(is_kept, filter(is_parser, nodes)))
        and not any(map(is_foreign, nodes))
    )
