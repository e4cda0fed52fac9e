"""Whether a file that does not parse is meant to be a training config."""

import os
import re
from contextlib import suppress

from preflight.core.document import Document
from preflight.core.lazy import regex

# It has no keys, so its lines must tell.
_TRAINING_WORDS = (
    r"\w*(\blr|_lr|learning_rate)",
    r"\w*(batch_size|micro_bs|max_tokens)\w*",
    r"\w*warmup\w*",
    r"\w*(epochs|(max|total|train)_steps)",
    r"optim(izer)?",
    r"(name_model|model_name_or_path|base_model)",
)
_JINJA = regex(r"(?m)^[ \t]*\{[{%]|[:=][ \t]*\{\{")
# A value that a script fills in, as `${stage}`, `$STAGE`, `<stage>`, `%(stage)s` or `STAGE`. In YAML these are valid.
_BARE_PLACEHOLDER = regex(
    r"""(?m)(?:^[ \t]*[\w.-]+[ \t]*=|"[ \t]*:)[ \t]*\[?"""
    r"(?:\$[{(\w]|<\w|%[(sd]|@\w+@|\{\w+\}|[A-Z_][A-Z\d_]{2,}\b(?<!TRUE)(?<!FALSE))"
)
_LONG_BYTES = 16_384


def is_json_lines(document: Document) -> bool:
    """Datasets often hold a record on each line, under the ending .json."""
    return document.format == "json" and bool(re.match(r"(\{.*\}[ \t]*\r?\n)\{.*\}\s*?(\n|$)", document.source.text))


def resembles_training_config(document: Document) -> bool:
    text = document.source.text
    keys = "\n".join(re.findall(r"""(?m)(?:^|[{,])[ \t]*["']?([\w.-]{1,64})["']?[ \t]*[:=]""", text))
    is_template = _JINJA.search(text) or (document.format != "yaml" and _BARE_PLACEHOLDER.search(text))
    return not is_template and sum(bool(re.search(f"(?mi)^{words}$", keys)) for words in _TRAINING_WORDS) >= 2


def is_long_json_list(path: str) -> bool:
    """A data set or a list of results, of which a repository may have hundreds. No config is a list."""
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) > _LONG_BYTES:
            with open(path, "rb") as file:
                return file.read(100).lstrip().startswith(b"[")
    return False
