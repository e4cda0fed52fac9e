"""Whether a file that does not parse, or was refused, is meant to be a training config."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from preflight.core.document import Document
from preflight.core.lazy import regex
from preflight.core.span import Source
from preflight.sources.encoding import decoded
from preflight.sources.errors import UnreadableError
from preflight.sources.load import parse

# It has no keys, so its lines must tell.
_TRAINING_WORDS = (
    r"\w*(\blr|_lr|learning_rate)",
    r"\w*(batch_size|micro_bs|max_tokens)\w*",
    r"\w*warmup\w*",
    r"\w*(epochs|(max|total|train)_steps)",
    r"optim(izer)?",
    r"(name_model|model_name_or_path|base_model)",
)
_KEY = regex(r"""(?m)(?:^|[{,])[ \t]*["']?([\w.-]{1,64})["']?[ \t]*[:=]""")
_JINJA = regex(r"(?m)^[ \t]*\{[{%]|[:=][ \t]*\{\{")
# A value that a script fills in, as `${stage}`, `$STAGE`, `<stage>`, `%(stage)s` or `STAGE`. YAML takes most as text.
_BARE_PLACEHOLDER = regex(
    r"""(?m)(?:^[ \t]*[\w.-]+[ \t]*=|"[ \t]*:)[ \t]*\[?"""
    r"(?:\$[{(\w]|<\w|%[(sd]|@\w+@|\{\w+\}|[A-Z_][A-Z\d_]{2,}\b(?<!TRUE)(?<!FALSE))"
)
# Those of envsubst, Python, autoconf, Jinja and ERB. `${a.b}` is left out: it is OmegaConf's, and nothing fills it in.
_PLACEHOLDER = (
    r"(?:\$\{[A-Z_][A-Z\d_]*(?::?[-=][^{}\n]{0,200})?\}|\$\(?[A-Z_][A-Z\d_]*\)?|%\(\w+\)[\d.]*[a-z]|%[\d.]*[sdfgr]\b"
    r"|@\w+@|%\w+%|<\w[\w -]{0,80}>|<%[^\n]{0,200}?%>|\{\{[^{}\n]{0,200}\}\}|\{%[^\n]{0,200}?%\}|(?<!\$)\{\w+\})"
)
_PLACEHOLDER_LINE = regex(rf"(?m)^[ \t]*(?:{_PLACEHOLDER}|\$\{{?\w+\}}?|__\w+__)[ \t]*\r?$")
_PLACEHOLDER_IN_YAML = regex(_PLACEHOLDER)
_PLACEHOLDER_ELSEWHERE = regex(rf"{_PLACEHOLDER}|\$\{{\w+\}}|\$\w+")
_RECORDS = regex(r"\s*\{.*\}[ \t]*(?:,[ \t]*)?\r?\n\s*\{")
_NEXT_RECORD = regex(r",?\s*\{")
_LONG_BYTES = 16_384


def is_json_lines(document: Document) -> bool:
    """Datasets and logs often hold a record on each line, under the ending .json."""
    return document.format == "json" and bool(_RECORDS.match(document.source.text))


def _has_more_records(document: Document) -> bool:
    """As when each epoch appends to a file, however the records are laid out."""
    extra = (problem.span.start for problem in document.problems if problem.message.startswith("extra data"))
    return any(_NEXT_RECORD.match(document.source.text, at) for at in extra)


def is_template(document: Document) -> bool:
    """Whether it parses once its placeholders are filled in."""
    placeholder = _PLACEHOLDER_IN_YAML if document.format == "yaml" else _PLACEHOLDER_ELSEWHERE
    filled = placeholder.sub("1", _PLACEHOLDER_LINE.sub("", document.source.text))
    try:
        return filled != document.source.text and not parse(Source("", filled), document.format).broken
    except UnreadableError:
        return False


def are_training_keys(keys: Iterable[str]) -> bool:
    lines = "\n".join(key for key in keys if len(key) <= 64)
    return sum(bool(re.search(f"(?mi)^{words}$", lines)) for words in _TRAINING_WORDS) >= 2


def resembles_training_config(document: Document) -> bool:
    text = document.source.text
    if not are_training_keys(_KEY.findall(text)):
        return False
    may_be_template = _JINJA.search(text) or (document.format != "yaml" and _BARE_PLACEHOLDER.search(text))
    return not (may_be_template or is_json_lines(document) or _has_more_records(document) or is_template(document))


def may_hold_training_config(path: str) -> bool:
    """For a file that was refused, going by its start. One that cannot be opened may."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            start = decoded(file.read(_LONG_BYTES))
    except OSError:
        return True
    return not _RECORDS.match(start) and are_training_keys(_KEY.findall(start))


def is_long_json_list(path: str) -> bool:
    """A data set or a list of results, of which a repository may have hundreds. No config is a list."""
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) > _LONG_BYTES:
            with open(path, "rb") as file:
                return file.read(100).lstrip().startswith(b"[")
    return False
