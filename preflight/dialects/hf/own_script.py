"""What a project's own script does with the Trainer's arguments. Its file is parsed, never run."""

import ast
from functools import lru_cache
from typing import Any

from preflight.core.fact import Fact, assume
from preflight.core.keys import Keys
from preflight.core.records import dataclass, replace
from preflight.dialects.hf.scripts import own_code
from preflight.dialects.reader import Reader
from preflight.sources.python_code import syntax_tree

_LIBRARIES = ("transformers", "trl")
_LENIENT_LOADERS = ("json5", "pyjson5", "hjson", "commentjson", "jstyleson", "yaml", "ruamel", "omegaconf")
_RESTING_ON_DEFAULTS = {
    "batch.accumulation": "gradient_accumulation_steps",
    "optim.eps": "adam_epsilon",
    "checkpoint.interval": "save_steps",
}


@dataclass(frozen=True)
class Usage:
    """The default stands for a file that was not read, or that only calls into another."""

    names_arguments: bool = False  # it has TrainingArguments, a config of TRL, or a class named like them
    parses_arguments: bool = False  # and hands such a class to its parser
    parses_stock: bool = False  # which is the library's own, or extends that in this very file
    has_parser: bool = False
    imports_trl: bool = False
    has_own_loop: bool = False
    has_lenient_loader: bool = False  # one that takes more than JSON
    sets: frozenset[str] = frozenset()  # the fields, attributes and keys that it gives a value

    @property
    def has_own_flags(self) -> bool:
        return self.has_parser and not self.parses_arguments

    def may_set(self, key: str) -> bool:
        return not self.parses_stock or key in self.sets


@dataclass(frozen=True, eq=False)
class ScriptKeys(Keys):
    """An absent key has the Trainer's default only where the script is seen to leave it alone."""

    program: str = ""
    usage: Usage = Usage()

    def get(self, spellings: str, *args: Any, **kwargs: Any) -> Fact[Any]:
        fact = super().get(spellings, *args, **kwargs)
        if fact.span is not None:
            return fact
        if fact.firm and any(map(self.usage.may_set, spellings.split())):
            fact = fact.assumed(_doubt(self.program))
        return replace(fact, home=None) if self.usage.has_own_flags else fact  # so no fix adds a flag that it refuses


def read_script(reader: Reader) -> None:
    """For a command whose flags, or whose file's top level, have the Trainer's names."""
    if not own_code(reader):  # the names are all that we know, and they are the Trainer's
        return
    run, program, usage = reader.run, reader.job.program, _usage_of(reader)
    if usage.has_own_loop or usage.has_own_flags:
        run.config.trainer = _by_code(usage, program)
    if usage.imports_trl:
        run.config.trl = Fact(True, "derived")
    elif reader.document.has("num_generations"):
        run.config.trl = assume(True, f"the keys are TRL's, though {program} does not import it")
    keys = run.configs["hf"]
    run.configs["hf"] = ScriptKeys(keys.document, keys.unseen, program, usage)
    for name, key in _RESTING_ON_DEFAULTS.items():
        if run.sheet[name].origin == "default" and usage.may_set(key):
            run.sheet[name] = run.sheet[name].assumed(_doubt(program))


def read_script_of_section(reader: Reader) -> None:
    """For a config that has the Trainer's names in a section, and so is read by the script's own code."""
    config, usage = reader.run.config, _usage_of(reader)
    if usage.has_own_loop:
        config.trainer = _by_code(usage, reader.job.program)
    elif usage.names_arguments:
        config.trainer = Fact(True, "derived")
    if usage.imports_trl:
        config.trl = Fact(True, "derived")


def _by_code(usage: Usage, program: str) -> Fact[bool]:
    if usage.has_own_loop and not usage.names_arguments:
        return Fact(False, "derived")
    return assume(True, f"{program} has {'a training loop' if usage.has_own_loop else 'a parser'} of its own")


def _doubt(program: str) -> str:
    return f"the Trainer's default, which {program} may change"


def _usage_of(reader: Reader) -> Usage:
    return next(map(_usage, own_code(reader)), Usage())


@lru_cache(maxsize=16)  # many scripts start the same file
def _usage(text: str) -> Usage:
    if (tree := syntax_tree(text)) is None:
        return Usage()
    nodes = list(ast.walk(tree))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    parsers = [call for call in calls if _last(call.func).endswith("Parser")]
    parsed = [node for call in parsers for node in ast.walk(call) if _last(node)]
    stock = _stock_classes(nodes)
    parses_stock = any(_is_stock(node, stock) for node in parsed)
    # A class from another file may extend the Trainer's under any name. One of this file is seen not to.
    defined = {node.name for node in nodes if isinstance(node, ast.ClassDef) and not node.bases}
    listed = [node for call in parsers for argument in call.args for node in ast.walk(argument) if _last(node)]
    is_for_classes = any(_last(call.func) != "ArgumentParser" for call in parsers)
    parses = parses_stock or (is_for_classes and any(_last(node) not in defined for node in listed))
    called = [_last(call.func) for call in calls]
    names = bool(stock) or any(_is_stock(node, stock) or _last(node).endswith("TrainingArguments") for node in nodes)
    packages = {module.partition(".")[0] for node in nodes for module in _imported(node)}
    return Usage(
        names_arguments=names,
        parses_arguments=parses,
        parses_stock=parses_stock,
        has_parser=bool(parsers),
        imports_trl="trl" in packages,
        has_lenient_loader=not packages.isdisjoint(_LENIENT_LOADERS),
        has_own_loop="backward" in called and not (names and any(name.endswith("Trainer") for name in called)),
        sets=frozenset(filter(None, map(_given_a_value, nodes))),
    )


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        return [node.module or ""]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _stock_classes(nodes: list[ast.AST]) -> set[str]:
    """The file's names for the libraries' classes of arguments, and for its own that extend them."""
    stock = {
        alias.asname or alias.name
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if _is_of_library((node.module or "").partition(".")[0], alias.name)
    }
    for node in nodes:
        if isinstance(node, ast.ClassDef) and any(_is_stock(base, stock) for base in node.bases):
            stock.add(node.name)
    return stock


def _is_of_library(package: str, name: str) -> bool:
    of_trl = package == "trl" and name.endswith("Config") and name != "ModelConfig"
    return of_trl or (package in _LIBRARIES and name.endswith("TrainingArguments"))


def _is_stock(node: ast.AST, stock: set[str]) -> bool:
    if isinstance(node, ast.Attribute):
        return _is_of_library(_last(node.value), node.attr)
    return isinstance(node, ast.Name) and node.id in stock


def _given_a_value(node: ast.AST) -> str | None:
    if isinstance(node, ast.AnnAssign):
        return _last(node.target)
    if isinstance(node, ast.keyword):
        return node.arg
    if isinstance(node, ast.Constant) and isinstance(node.value, str):  # for `setattr`, a table or `sys.argv`
        return node.value.lstrip("-")
    return _last(node) if isinstance(getattr(node, "ctx", None), ast.Store) else None


def _last(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
