"""Why a file does not parse, where the parser's own words and the excerpt would not show it."""

import re

from preflight.core.span import Span

_CAUSES = (
    (re.compile("\u00a0"), "holds a no-break space"),
    (re.compile("\u200b"), "holds a zero-width space"),
    (re.compile("\ufeff"), "holds a byte order mark, as when files are joined"),
    (re.compile(r"^```"), "is a Markdown fence"),
    (re.compile(r"^(<{7} |={7}$|>{7} )"), "is left from a merge conflict"),
    (re.compile("(^|[=:,\\[{]) {0,99}[\u2018\u201c]"), "holds a curly quote"),
    (re.compile("^[\\w \"']{1,99}[\uff1a\uff1d]"), "holds a full-width colon or equals sign"),
)
_INDENTED_WITH_TAB = ((re.compile(r"^ *\t"), "is indented with a tab"),)


def hidden_cause(place: Span, format: str) -> str:
    """To append to the message. YAML notices many faults a line late."""
    source = place.source
    if format == "toml" and "\r" in source.text and "\n" not in source.text:
        return " (its lines end in carriage returns alone)"
    for number in range(place.line, max(0, place.line - 2), -1):
        for pattern, cause in (*_CAUSES, *(_INDENTED_WITH_TAB if format == "yaml" else ())):
            if pattern.search(source.line(number)):
                return f" (line {number} {cause})"
    return ""
