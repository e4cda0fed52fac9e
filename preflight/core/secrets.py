"""Credentials are noted where they are read, and starred out of all that is said, wherever they have got to.

Facts keep their true values, so hiding one never changes a finding. Stars keep the length, so columns still hold.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar

from preflight.core.lazy import regex

_NAME = (
    r"(?:token|secret|passw(?:or)?d|passphrase|(?:api|access|account|private)[-_]?key|[-_](?:key|pass|pwd|pat|auth)"
    r"|credentials?|webhook(?:_url)?|\b(?-i:KEY|PASS))(?:_?\d{1,2})?"
)
_FALLBACK = r"""(?:["']?\$\{(?:oc\.)?(?:env:)?\w+(?:, ?|:?[-=]))?"""  # of `${A:-x}` or `${oc.env:A,x}`, x is the value
_VALUE = rf"""{_FALLBACK}(?:"([^"\r\n]+)"|'([^'\r\n]+)'|["']?([^\s"',;}}=][^\s"',;}}]*))"""
_ASSIGNED = regex(rf"""(?i)({_NAME})["']?\]?[ \t]*(?::?=|:-?|(?<=["']),|,(?=[^\s,{{}}]{{1,200}}\}}))[ \t]*{_VALUE}""")
_PASSED = regex(
    rf"""(?i)((?:--[\w-]{{0,40}}|_\w{{0,20}}|(?=_)){_NAME}|\bbearer|authorization: ?(?:basic|token)"""
    rf"""|\b(?:wandb|swanlab) +login(?: +--host +\S+| +--\S+){{0,5}}|\blogin [^\r\n]{{0,80}}?-[pk]"""
    rf"""|\bsshpass -p)[ \t]+(?![=:-]){_VALUE}"""
)
_OF_CURL = regex(r"""[ \t](?:-[a-zA-Z]{0,5}[uU] ?|--(?:proxy-)?user[ =])["']?[^\s:]{0,200}:([^\s"';]+)""")
# In YAML a value runs to the end of its line.
_PHRASE = regex(r"""(?i)[ \t-]*[\w.-]{0,80}(?:passw(?:or)?d|passphrase|secret):[ \t]+([^\s"'$#{\[](?:\S| (?!#))*)""")
_ON_THE_NEXT_LINE = regex(
    r"""(?:[=:]["']?[ \t]*(?:[|>]-?|\\)?|[ \t]\\)\r?\n[ \t]*["']?([^\s"'=:#\\-][^\s"'=:\\]*=*)["']?[ \t\\]*\r?(?!.)"""
)
# A name that only holds a telling word, such as HF_TOKEN_WRITE or a bare `key`, needs a value that is no word.
_ANY_PAIR = regex(r"""(?<![\w-])([\w-]{1,80})(?=["']?[ \t]{0,40}[=:, ][ \t]{0,40}["']?([\w+/.-]{12,4096}=*))""")
_TELLING_WORD = regex(r"(?:(?<![A-Za-z])(?i:(?:api)?key|token|secret|pass(?:word)?|auth)|Key|Token|Secret)(?![a-z])")
_OF_NO_SECRET = regex(
    r"(?i)(?<![a-z])(?:rev|revision|commit|sha\d*|hash|digest|checksum|ref|version|id|name|file|path|dir|model)$"
)
_LONG_RUN = regex(r"[A-Za-z0-9]{12,}")
_MIXED = regex(r"\d[A-Za-z]+\d")
_SHAPES = regex(
    r"(?<![A-Za-z0-9])((?:hf_|gh[pousr]_|AKIA|ASIA)(?=[a-z]{0,40}[A-Z\d])[A-Za-z0-9]{16,}"
    r"|(?:github_pat_|glpat-|xox[abp]-|wandb_v1_|AIza|sk-(?:ant-|proj-)|sk-(?=[^\W_]{16})|eyJ(?=[^\W_]{16}))[\w.-]{16,})"
    r"|://[^\s/:@]{0,200}:(?!\d{1,5}/|\$\{?\w+\}?/)([^\s@'\"]{1,200}(?:@[^\s/@'\"]{1,200})?)@|://([\w-]{20,200})@"
    r"|[?&](?:[\w-]{0,20}[Ss]ig(?:nature)?|key)=([^\s&'\"]+)"
    r"|(?:hooks\.slack\.com/\w+|/api/webhooks|/webhookb2|/bot/v2/hook|telegram\.org(?=/bot))/([\w/@:-]{12,})"
)
_SECRET_VARIABLE = regex(rf"(?i){_NAME}$|(?:secret|passw)(?!.*_(?:file|path|dir)$)")
# Training has tokens and keys of its own.
_OF_TRAINING = regex(r"(?i)(?:\b|_)(?:[be]o[sdt]|pad|unk|sep|cls|mask|stop|per|max|special|image|start|end)_$")
_WEAK_NAME = regex(r"token|(?:--[\w-]*|_\w*)?(?<!api)(?<!access)(?<!private)(?<!secret)[-_](?:key|pass|token)")
# No alphabet of base 64 has both the slash and the hyphen.
_WORD_OR_HUB_ID = regex(r"\[?[A-Za-z_./ -]{1,30}\]?|[A-Za-z][\w-]{1,30}/[A-Za-z][\w.]{0,20}-[\w.-]{1,40}")
_STRONG_NAME = regex(r"(?i)passw|secret|(?:api|access|account)[-_]?key")
_REFERENCE = regex(r"(?s)\$[({].*|\$[A-Z\d_]+|<.*>|`.*|\{\{.*|(?i:true|false|null|none)")
_NO_CREDENTIAL = regex(r"(?s)[$<{].*|(?:~|\.{0,2})/[\w./-]*|[-+]?[\d.e_-]{1,9}")
_RANDOM = regex(r"(?=.*[a-z]\d)(?=.*\d[A-Z])(?=.*[A-Z][a-z])(?=.*[^\W_]{18})(?![/.])[\w+/=.-]{20,4096}")
# Most texts hold none of these, which spares a check the time to compile the patterns.
_NAME_HINTS = (
    *("token", "secret", "pass", "key", "cred", "auth", "login", "bearer", "pat", "_pwd", "-pwd"),
    *("webhook", "curl"),
)
_FALSE_HINTS = ("tokens", "tokeniz", "path", "patch", "patience", "pattern")
_SHAPE_HINTS = (
    *("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "AKIA", "ASIA", "_pat_", "glpat-", "xox", "wandb_v1_"),
    *("AIza", "sk-", "eyJ"),
)
_URL_HINTS = ("@", "=", "hook", "/bot")  # most links hold none
_SHORTEST = 6  # a shorter value is hidden only beside its name, or common words would vanish
_TELLING = 12  # so much of the start of a credential is hidden too, since messages cut long values short

_noted: ContextVar[dict[str, set[str]] | None] = ContextVar("secrets", default=None)  # by their first characters


def forget_secrets() -> None:
    """At the start of a command or a call, so that an earlier one has no bearing on it."""
    _noted.set(None)


def note_environment(environ: Mapping[str, str]) -> None:
    for name, value in environ.items():
        note_variable(name, value)


def note_variable(name: str, value: str) -> None:
    """The name is empty for a line of a .env file that has none."""
    if len(value) < _SHORTEST:
        return
    for start, end in _shaped(value[:4096]):
        _note(value[start:end])
    named = (is_hinted := _may_name_one(name)) and _SECRET_VARIABLE.search(name)
    is_random = len(value) >= 20 and value[0] != "/" and not value.islower() and _RANDOM.fullmatch(value[:200])
    if is_random or (named and not _is_harmless(name[: named.start()], named[0], value)):
        _note(value)
    elif (is_hinted or not name) and _is_opaque(word := value.strip()) and (not name or _holds_telling_word(name)):
        _note(word)


def note_text(text: str) -> None:
    """The credentials that a file or a command states beside their names."""
    for start, end in _shaped(text):
        _note(text[start:end])
    for first, last in _lines_with(_NAME_HINTS, _without_false_hints(text)):
        line = text[first:last]
        for start, end in _named(line, surely=True):
            _note(line[start:end])
        if line.rstrip().endswith(("=", ":", "|", ">", "-", "\\")):
            _note_wrapped(text, first, last)


def noted() -> list[str]:
    return [value for values in (_noted.get() or {}).values() for value in values]


def note_all(values: Iterable[str]) -> None:
    """Those that another process of ours has noted."""
    for value in values:
        _note(value)


def hidden(text: str) -> str:
    """Any text, without the credentials that were noted and those that are known by their shape."""
    return _starred(text, [*_shaped(text), *_known(text)])


def without_secrets(line: str) -> str:
    """A line of a user's file, in which a name also gives a credential away."""
    return _starred(line, [*_shaped(line), *_known(line), *_named(line, surely=False)])


def without_env_secrets(line: str) -> str:
    """A line of a .env file. Credentials are kept there under any name, so whatever looks like one is taken for one."""
    safe, name = without_secrets(line), line.partition("=")[0].strip()
    if "=" in line and _OF_NO_SECRET.search(name):
        return safe
    return _starred(safe, [run.span() for run in _LONG_RUN.finditer(line) if _MIXED.search(run[0])])


def _note_wrapped(text: str, first: int, last: int) -> None:
    """A value that stands alone on the line below its name."""
    head = text[first:last].rstrip(" \t\r=:|>-\\\"'")
    if below := _ON_THE_NEXT_LINE.match(text, first + len(head) + text.startswith(("'", '"'), first + len(head))):
        for word in head.split()[-1:]:
            is_plain = below[1].replace("_", "").isalpha() and not _STRONG_NAME.search(word)
            note_variable(word, "" if is_plain else below[1])


def _holds_telling_word(name: str) -> bool:
    return bool(_TELLING_WORD.search(name)) and not _OF_NO_SECRET.search(name)


def _is_opaque(value: str) -> bool:
    is_long_word = len(value) >= _TELLING and value[0] != "/" and " " not in value
    return is_long_word and _has_mixed_run(value[:4096]) and not _NO_CREDENTIAL.fullmatch(value)


def _has_mixed_run(text: str) -> bool:
    """Letters and digits in turn, as in no word, count or model's name."""
    return any(_MIXED.search(run) for run in _LONG_RUN.findall(text))


def _note(value: str) -> None:
    if (noted := _noted.get()) is None:
        _noted.set(noted := {})
    for part in value.lower().splitlines():  # a private key has several lines
        if len(part) >= _SHORTEST:
            noted.setdefault(part[:_SHORTEST], set()).add(part)


def _is_harmless(before: str, name: str, value: str, *, surely: bool = True) -> bool:
    """Under a name such as `prompt_key`, a plain word is more likely a column than a credential."""
    if _REFERENCE.fullmatch(value):
        return True
    if _STRONG_NAME.search(before + name):  # a password may look like a number or a path
        return False
    is_word = surely and _WEAK_NAME.fullmatch(name) and _WORD_OR_HUB_ID.fullmatch(value)
    return bool(is_word or _NO_CREDENTIAL.fullmatch(value) or _OF_TRAINING.search(before[-10:]))


def _lowered(text: str) -> str:
    return text.replace("\u0130", "i").lower()  # the one letter that grows


def _without_false_hints(text: str) -> str:
    text = _lowered(text)
    for word in _FALSE_HINTS:
        text = text.replace(word, " " * len(word))
    return text


def _may_name_one(text: str) -> bool:
    return any(map(_without_false_hints(text).__contains__, _NAME_HINTS))


def _lines_with(hints: Iterable[str], text: str) -> set[tuple[int, int]]:
    """Where each such line starts and ends. The others are spared the patterns."""
    lines = set()
    for hint in filter(text.__contains__, hints):
        end = 0
        while (at := text.find(hint, end)) >= 0:
            end = len(text) if (end := text.find("\n", at)) < 0 else end
            lines.add((text.rfind("\n", 0, at) + 1, end))
    return lines


def _named(text: str, *, surely: bool) -> Iterator[tuple[int, int]]:
    if not _may_name_one(text):
        return
    for pattern in (_ASSIGNED, _PASSED):
        for match in pattern.finditer(text):
            before, value = text[max(0, match.start() - 10) : match.start()], match.lastindex or 0
            if not _is_harmless(before, match[1], match[value], surely=surely):
                yield match.span(value)
    yield from _less_plainly_named(text)


def _less_plainly_named(text: str) -> Iterator[tuple[int, int]]:
    lowered = text.lower()
    matches = list(_OF_CURL.finditer(text, text.find("curl "))) if "curl " in text else []
    matches += filter(None, [_PHRASE.match(text)] if "pass" in lowered or "secret" in lowered else [])
    yield from (match.span(1) for match in matches if not _REFERENCE.fullmatch(match[1]))
    if _has_mixed_run(text):
        for match in _ANY_PAIR.finditer(text):
            if _holds_telling_word(match[1]) and _is_opaque(match[2]):
                yield match.span(2)


def _shaped(text: str) -> Iterator[tuple[int, int]]:
    lines = _lines_with(_SHAPE_HINTS, text)
    if "://" in text:
        lines |= {(start, end) for start, end in _lines_with(_URL_HINTS, text) if "://" in text[start:end]}
    for start, end in lines:
        yield from (match.span(match.lastindex or 0) for match in _SHAPES.finditer(text, start, end))


def _known(text: str) -> Iterator[tuple[int, int]]:
    if not (noted := _noted.get()):
        return
    lowered = _lowered(text)
    at = 0
    while at <= len(text) - _SHORTEST:
        found = (_shared(value, lowered, at) for value in noted.get(lowered[at : at + _SHORTEST], ()))
        if length := max(found, default=0):
            yield at, at + length
        at += length or 1


def _shared(value: str, text: str, at: int) -> int:
    """How much of the credential stands there, if it is enough to tell."""
    if not text.startswith(value[:_TELLING], at):
        return 0
    pairs = zip(value, text[at : at + len(value)], strict=False)
    return next((index for index, (one, other) in enumerate(pairs) if one != other), min(len(value), len(text) - at))


def _starred(text: str, stretches: list[tuple[int, int]]) -> str:
    parts, done = [], 0
    for start, end in sorted(stretches):
        if end > done:
            parts += [text[done:start], "*" * (end - max(start, done))]
            done = end
    return "".join(parts) + text[done:]
