"""The value of a variable in a .env file. A reference to one that we were not shown is unknown, not empty."""

import re
from collections.abc import Mapping

from preflight.core.document import Computed
from preflight.core.lazy import regex

_EXPANSION = regex(r"""\\(["\\$`])|\$\{(\w+)(?::-([^}$`]*))?\}|\$([A-Za-z_]\w*)|\$[({\d]|`""")
_PART = regex(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|\\\r?\n|\\(.)|((?:\$\{[^{}'"\\]*\}|[^'"\\])+)""", re.DOTALL)
_NEEDS_SHELL = regex(r"""\$['"]|\$\{[^}]{0,1000}['"\\]|\A\(""")
_LONGEST_VALUE = 2**17  # Linux refuses a longer variable, and references can double a value on every line


def expanded(raw: str, known: Mapping[str, str]) -> str | Computed:
    value, done = "", 0
    for match in _EXPANSION.finditer(raw):
        escaped, name, fallback = match[1], match[2] or match[4], match[3]
        part = escaped or (known.get(name) if fallback is None else known.get(name) or fallback)
        if part is None or len(value) > _LONGEST_VALUE:
            return Computed(raw)
        value += raw[done : match.start()] + part
        done = match.end()
    return value + raw[done:]


def double_quoted(inside: str, known: Mapping[str, str]) -> str | Computed:
    return expanded(re.sub(r"(\\\\)|\\\r?\n", r"\1", inside), known)


def shell_word(raw: str, known: Mapping[str, str]) -> str | Computed:
    """Its quoted and bare parts, joined."""
    value = ""
    for match in _PART.finditer(raw):
        if match[1] is not None:
            part = double_quoted(match[1], known)
        elif match[4] is not None:
            is_plain = not _NEEDS_SHELL.search(raw, match.start(), match.end() + 1)
            part = expanded(match[4], known) if is_plain else Computed(raw)
        else:
            part = match[2] or match[3] or ""
        if isinstance(part, Computed) or len(value) > _LONGEST_VALUE:
            return Computed(raw)
        value += part
    return value
