"""Why a file does not parse, where the parser's own words and the excerpt would not show it."""

from preflight.core.lazy import regex
from preflight.core.span import Span

_CAUSES = (
    (regex("\u00a0"), "holds a no-break space"),
    (regex("\u200b"), "holds a zero-width space"),
    (regex("\ufeff"), "holds a byte order mark, as when files are joined"),
    (regex(r"^```"), "is a Markdown fence"),
    (regex(r"^(<{7} |={7}$|>{7} )"), "is left from a merge conflict"),
    (regex("(^|[=:,\\[{]) {0,99}[\u2018\u201c]"), "holds a curly quote"),
    (regex("^[\\w \"']{1,99}[\uff1a\uff1d]"), "holds a full-width colon or equals sign"),
)
_INDENTED_WITH_TAB = ((regex(r"^ *\t"), "is indented with a tab"),)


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
