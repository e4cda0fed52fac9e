"""A trainer's arguments as keys and values, in the forms of argparse, Hydra, OmegaConf, jsonargparse and yacs."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from preflight.core.document import Computed, Node
from preflight.core.lazy import regex
from preflight.core.records import dataclass, replace
from preflight.core.span import Source, Span
from preflight.launch.words import FURTHER_ARGUMENTS, Word, joined
from preflight.sources.errors import UnreadableError
from preflight.sources.load import format_of, parse

_NAME = r"[A-Za-z_][\w./@+-]*"
_WITH_VALUE = regex(rf"(--?|\+{{0,2}}|~)({_NAME})=")
_BARE = regex(rf"(--?|~)({_NAME})")
_YACS_KEY = regex(r"[A-Z][A-Z_]*(\.[A-Z][A-Z\d_]*)+")
_PAIRED_KEY = regex(r"(?!.*\.(py|gin|ya?ml|jsonl?|toml|txt|csv|pth?|ckpt|bin)$)[A-Za-z]\w*(\.[A-Za-z_]\w*)*")
_SETTING = regex(r"[\d.]+(e-?\d+)?|[Tt]rue|[Ff]alse")
# The value of such a flag may itself look like key=value.
_TAKES_ANY_TEXT = regex(r".*(args|name|dir|path|file|tags?|mix|mixer)")
# A subcommand of tyro, or the space after a backslash.
_ENDS_VALUES = regex(r"[a-z][\w.-]*-[\w.-]+:[a-z][a-z-]*| ")
_CONSTANTS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}


@dataclass(frozen=True, eq=False)
class Flag:
    """`--key value`, `--key=value`, `key=value`, a bare `--key`, or a positional word, which has no key."""

    prefix: str  # --, -, +, ++, ~ or nothing
    key: str
    values: tuple[Word, ...]
    span: Span
    doubt: str = ""  # why it may not be given at all

    @property
    def name(self) -> str:
        return self.key.replace("-", "_")

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.values)

    def node(self) -> Node:
        """The value. Numbers stay text, since only the key's reader knows whether `1` is a count or a folder."""
        if not self.values:
            node = Node(True, self.span, doubt=self.doubt)
        elif len(self.values) == 1:
            node = _value(self.values[0])
        elif all(word.known for word in self.values):
            node = Node([_value(word) for word in self.values], self.values[0].place)
        else:
            node = _value(joined(self.values))
        return replace(node, key_span=self.span, spelling=self.prefix.strip("+~") + self.key)


def read_flags(words: Sequence[Word]) -> Iterator[Flag]:
    groups = [list(group) for _, group in groupby(_flags(words), lambda flag: not flag.key)]
    for before, group in zip([[], *groups], groups, strict=False):
        follows_pair = bool(before and not before[-1].prefix and _YACS_KEY.fullmatch(before[-1].key))
        yield from group if group[0].key else _paired(group, follows_pair=follows_pair)


def _paired(positional: list[Flag], *, follows_pair: bool) -> list[Flag]:
    """`config.py optimizer.lr 1e-4 batch_size 32`. One pair alone may as well be two arguments."""
    words = [flag.values[0] for flag in positional]
    start = end = len(words) - (words[-1].is_open and words[-1].doubt == FURTHER_ARGUMENTS)
    while start >= 2 and _PAIRED_KEY.fullmatch(words[start - 2].text):
        start -= 2
    keys, values = words[start:end:2], words[start + 1 : end : 2]
    has_setting = any(_SETTING.fullmatch(value.text) for value in values)
    if not (follows_pair or (len(keys) > 1 and has_setting and any(re.search("[._]", key.text) for key in keys))):
        return positional
    pairs = (Flag("", key.text, (value,), key.span) for key, value in zip(keys, values, strict=True))
    return [*positional[:start], *pairs, *positional[end:]]


def _flags(words: Sequence[Word]) -> Iterator[Flag]:
    index = 0
    while index < len(words):
        word = words[index]
        index += 1
        if match := _WITH_VALUE.match(word.text):
            yield Flag(match[1], match[2], (word.cut(match.end()),), word.span)
        elif (match := _BARE.fullmatch(word.text)) and not word.text.startswith("~/"):
            values = () if match[1] == "~" else _values(match[2], words[index:])
            index += len(values)
            yield Flag(match[1], match[2], values, word.span, word.doubt)
        elif _YACS_KEY.fullmatch(word.text) and index < len(words):
            yield Flag("", word.text, (words[index],), word.span)
            index += 1
        elif word.text != "--":
            yield Flag("", "", (word,), word.span)


def _values(key: str, following: Sequence[Word]) -> tuple[Word, ...]:
    values: list[Word] = []
    for word in following:
        text = word.text
        is_key = _WITH_VALUE.match(text) and (values or not _TAKES_ANY_TEXT.fullmatch(key))
        if is_key or re.match(r"--|@|-[A-Za-z]|~\w", text) or _YACS_KEY.fullmatch(text):
            break
        # After one value, an unknown word is more likely further flags, and a file is more likely a config.
        if values and not format_of(values[0].text) and (not word.known or format_of(text)):
            break
        if values and _ENDS_VALUES.fullmatch(text):
            break
        if word.is_open and (values or word.doubt == FURTHER_ARGUMENTS):
            break
        values.append(word)
    return tuple(values)


def _value(word: Word) -> Node:
    if not word.known:
        return Node(Computed(word.shown), word.place)
    text = word.text
    if text[:1] + text[-1:] in ("[]", "{}"):
        try:
            inline = parse(Source("", text, is_file=False), "yaml")
            if not inline.broken:
                return _placed(inline.root, word)
        except UnreadableError:
            pass
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":  # Hydra's and OmegaConf's own quotes
        text = text[1:-1]
    return Node(_CONSTANTS.get(text, text), word.place, doubt=word.doubt)


def _placed(node: Node, word: Word) -> Node:
    value = node.value
    if isinstance(value, dict):
        value = {key: _placed(child, word) for key, child in value.items()}
    elif isinstance(value, list):
        value = [_placed(child, word) for child in value]
    return Node(value, word.place, doubt=word.doubt)
