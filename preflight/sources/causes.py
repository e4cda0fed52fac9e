"""Why a file does not parse, where the parser's own words and the excerpt would not show it."""

from preflight.core.lazy import regex
from preflight.core.span import Span

ODD_SPACE = "[\u00a0\u200b\u3000]"  # a shell does not split at these
_CONFLICT = regex(r"^(<{7} |={7}$|>{7} )")
_CAUSES = (
    (regex("\u00a0"), "holds a no-break space"),
    (regex("\u200b"), "holds a zero-width space"),
    (regex("\ufeff"), "holds a byte order mark, as when files are joined"),
    (regex(r"^```"), "is a Markdown fence"),
    (_CONFLICT, "is left from a merge conflict"),
    (regex("(^|[=:,\\[{]) {0,99}[\u2018\u201c]"), "holds a curly quote"),
    (regex("^[\\w \"']{1,99}[\uff1a\uff1d]"), "holds a full-width colon or equals sign"),
)
_BARE_ODD_SPACE = regex(f"^[^'\"#]*{ODD_SPACE}")
_CURLY_QUOTE = regex("[\u2018\u2019\u201c\u201d]")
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


def shell_cause(place: Span) -> tuple[str, str] | None:
    """What to say of a script's fault in place of the parser's words, and the advice."""
    line = place.source.line(place.line)
    if _CONFLICT.search(line):
        return "this line is left from a merge conflict", "keep one side, and remove the markers"
    if _BARE_ODD_SPACE.search(line):
        return "this line holds a space that the shell does not split at", "type a plain space in its place"
    if place.text in ("'", '"') and _CURLY_QUOTE.search(line):
        return "this quote is paired with a curly one", "type a straight quote in its place"
    return None
