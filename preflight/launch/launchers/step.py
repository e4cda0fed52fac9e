"""What a launcher is given and what it starts, and how its own options are told from the command after them."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.records import dataclass, replace
from preflight.core.values import Parser
from preflight.launch.context import Context, Launch
from preflight.launch.flags import Flag
from preflight.launch.words import UNKNOWN, Word
from preflight.machine.packages import PYTHON

_PROGRAM = regex(rf"{PYTHON.pattern}|torchrun|accelerate|deepspeed|bash|sh|-m|--module|.*\.(py|sh|slurm|sbatch)")


@dataclass(frozen=True, eq=False)
class Command:
    words: tuple[Word, ...]
    context: Context
    stdin: Word | None = None
    detached: bool = False  # it returns at once, and leaves its work running

    def then(self, words: Sequence[Word], context: Context | None = None) -> "Command":
        return replace(self, words=tuple(words), context=context or self.context)


@dataclass(frozen=True, eq=False)
class Script:
    """Text for a new shell, or the name of a file of it."""

    text: Word
    arguments: tuple[Word, ...]
    context: Context
    is_file: bool = False
    batch_options: "Options | None" = None  # of `sbatch`, which outrank the script's own directives
    detached: bool = False


Step = Command | Script | Launch | None
Launcher = Callable[[Command], Step]


@dataclass(frozen=True, eq=False)
class Options:
    flags: tuple[Flag, ...]
    rest: tuple[Word, ...] = ()
    unseen: Word | None = None  # a word among them that only running could tell

    def all(self, names: str) -> list[Flag]:
        return [flag for flag in self.flags if flag.name in names.split()]

    def has(self, names: str) -> bool:
        return bool(self.all(names))

    def word(self, names: str) -> Word | None:
        return next((flag.values[0] for flag in reversed(self.all(names)) if flag.values), None)

    def fact(self, names: str, parse: Parser[Any]) -> Fact[Any] | None:
        """None when it is not given."""
        if flag := next((flag for flag in reversed(self.all(names)) if flag.values), None):
            return word_fact(flag.values[0], flag.prefix + flag.key, parse)
        return None


def word_fact(word: Word, key: str, parse: Parser[Any]) -> Fact[Any]:
    try:
        if word.known:
            fact = Fact(parse(word.text), "written", word.place, key)
            return fact.assumed(word.doubt) if word.doubt else fact
    except ValueError:
        pass
    return replace(Fact.unknown(reason=f"`{key}` is settled at launch", key=key), span=word.place)


def base_name(word: Word) -> str:
    return os.path.basename(word.text)


def read_options(words: Sequence[Word], *, switches: str = "", valued: str | None = None) -> Options:
    """The options up to the first other word. Name those that take no value, or else those that do."""

    def takes_value(name: str) -> bool:
        return name not in switches.split() if valued is None else name in valued.split()

    flags, unseen, at = [], None, 0
    while at < len(words):
        word = words[at]
        if word.text == UNKNOWN and any(_PROGRAM.fullmatch(base_name(later)) for later in words[at + 1 :]):
            unseen, at = word, at + 1
            continue
        if not word.text.startswith("-") or word.text == "-":
            break
        at += 1
        if word.text == "--":
            break
        for prefix, key, value in _split(word, takes_value):
            follows = value is None and takes_value(key.replace("-", "_")) and at < len(words)
            # An option that we do not know may be a switch, so it never takes a script or another option.
            if follows and (valued is not None or not re.fullmatch(r"--\w.*|-[A-Za-z]\d*|.*\.py", words[at].text)):
                value, at = words[at], at + 1
            flags.append(Flag(prefix, key, () if value is None else (value,), word.span))
    return Options(tuple(flags), tuple(words[at:]), unseen)


def _split(word: Word, takes_value: Callable[[str], bool]) -> list[tuple[str, str, Word | None]]:
    """`--key=value`, `-it` or `-N2`."""
    if word.text.startswith("--"):
        key, equals, _ = word.text[2:].partition("=")
        return [("--", key, word.cut(len(key) + 3) if equals else None)]
    found: list[tuple[str, str, Word | None]] = []
    for index, letter in enumerate(word.text[1:], 2):
        if takes_value(letter) and word.text[index:]:
            return [*found, ("-", letter, word.cut(index + (word.text[index] == "=")))]
        found.append(("-", letter, None))
    return found


def variables(words: Sequence[Word], context: Context) -> dict[str, Word | None]:
    """`NAME=value`, or a bare name, which passes on the value that it has."""
    found: dict[str, Word | None] = {}
    for word in words:
        name, equals, _ = word.text.partition("=")
        if name.isidentifier():
            found[name] = word.cut(len(name) + 1) if equals else context.variable(name, word.span)
    return found
