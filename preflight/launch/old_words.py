"""A command line as words that know their place in it."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from preflight.core.span import Source, Span

_SETTING = re.compile(r"(--|\+{0,2})([A-Za-z_][\w.-]*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Word:
    text: str
    span: Span


@dataclass(frozen=True)
class Argument:
    """`--name value`, `--name=value`, `name=value`, a bare `--name` (no value), or a positional word (no name)."""

    name: str | None
    value: Word | None
    span: Span


def split(argv: Sequence[str]) -> list[Word]:
    source = Source("<command>", shlex.join(argv), is_file=False)
    words, start = [], 0
    for text in argv:
        end = start + len(shlex.quote(text))
        words.append(Word(text, Span(source, start, end)))
        start = end + 1
    return words


def arguments(words: Sequence[Word]) -> Iterator[Argument]:
    index = 0
    while index < len(words):
        word = words[index]
        index += 1
        if setting := _SETTING.fullmatch(word.text):
            yield Argument(setting[2], Word(setting[3], word.span), word.span)
        elif word.text.startswith("--") and len(word.text) > 2:
            takes_value = index < len(words) and not re.match(r"--|@|-[A-Za-z]", words[index].text)
            yield Argument(word.text[2:], words[index] if takes_value else None, word.span)
            index += takes_value
        else:
            yield Argument(None, word, word.span)
