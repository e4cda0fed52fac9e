"""`$NAME` and `${NAME...}`."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from preflight.core.lazy import regex
from preflight.core.span import Span
from preflight.launch.shell.state import ARGUMENT, NOT_SET, Variable
from preflight.launch.words import FURTHER_ARGUMENTS, UNKNOWN, Word, joined
from preflight.sources.shell.lexer import Part

if TYPE_CHECKING:
    from preflight.launch.shell.expansion import Expander

_HEAD = regex(r"\$\{?([#!](?=[\w@*]))?(\w+|[@*#?$!-])(?:\[((?:[^\[\]]|\[[^\[\]]*\])*)\])?", re.ASCII)
_OPERATOR = regex(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|:")
# A scheduler or a cluster sets these, so a default beside one is only what happens without it.
_SET_BY_OTHERS = regex(
    r"(SLURM|PBS|LSB|OMPI|PMI|PET|SM|ARNOLD|MLP|BEAKER|SKYPILOT|PAI|VC|AZ|AWS)_\w+|(LOCAL_)?(WORLD_SIZE|RANK)|NODE_RANK"
    r"|MASTER_(ADDR|PORT)"
)
_SHELLS_OWN = (
    "RANDOM",
    "SECONDS",
    "LINENO",
    "BASHPID",
    "PPID",
    "OPTARG",
    "OPTIND",
    "REPLY",
    "OLDPWD",
    "?",
    "$",
    "!",
    "-",
)
_LONGEST_MATCHED = 500  # every prefix is tried against the pattern
_CASES: dict[str, Callable[[str], str]] = {
    "^^": str.upper,
    ",,": str.lower,
    "^": lambda text: text[:1].upper() + text[1:],
    ",": lambda text: text[:1].lower() + text[1:],
}


def expand_parameter(shell: "Expander", part: Part) -> list[Word]:
    """One word, or as many as an array has items."""
    text, place = shell.text.text, shell.place(part)
    braced = text.startswith("${", part.start)
    end = part.end - braced
    head = _HEAD.match(text, part.start, end)
    sign = head and _OPERATOR.match(text, head.end(), end)
    if head is None or (head.end() < end and not sign):
        return [Word.unknown(place)]
    prefix, name, subscript = head.groups()
    is_list = name in ("@", "*", "#") or subscript in ("@", "*")
    variable = _variable(shell, name, place)
    if prefix == "!" and not is_list:
        target = variable and variable.items.get("0")
        variable = _variable(shell, target.text, place) if target and target.known else _unknown(place)
    if variable is None:
        words = None
    elif is_list:
        words = _items(variable, place, keys=prefix == "!")
    else:
        words = _item(shell, variable, shell.operand(*head.span(3)) if subscript else None, place)
    if sign and sign[0][-1] in "-=+?":
        words = _with_default(shell, name, words, sign, end, place)
    elif words is None:
        words = [Word.unknown(place, NOT_SET, is_open=is_list)]
        shell.trace.unset[place] = name
    elif sign:
        words = _edited(shell, words, sign, end, place, first=int(name in "@*") if is_list else None)
    if prefix == "#" or name == "#":
        return [_length(words, place, of_list=is_list)]
    if is_list and "*" not in (name, subscript):
        return words
    return [joined(words)] if words else [Word((), place)]


def _unknown(place: Span, reason: str = "") -> Variable:
    return Variable({"0": Word.unknown(place, reason)})


def _variable(shell: "Expander", name: str, place: Span) -> Variable | None:
    state = shell.state
    if name in ("@", "*", "#"):
        rest = Word.unknown(place, FURTHER_ARGUMENTS, is_open=True)
        return Variable({str(index): rest if word.is_open else word for index, word in enumerate(state.arguments)})
    if name in ("0", "BASH_SOURCE"):
        return Variable({"0": shell.script_path(place, innermost=name != "0")})
    if name.isdecimal():
        if state.arguments and state.arguments[-1].is_open and int(name[:9]) >= len(state.arguments):
            return _unknown(place, ARGUMENT)
        return Variable(dict(zip(("0",), state.arguments[int(name[:9]) - 1 :], strict=False)))
    if name == "PWD":
        return Variable({"0": shell.working_folder(state.context.folder, place)})
    return _unknown(place) if name in _SHELLS_OWN else state.find(name, place)


def _items(variable: Variable, place: Span, *, keys: bool) -> list[Word]:
    words = [Word.of(key, place) for key in variable.items] if keys else list(variable.items.values())
    if not variable.complete or (keys and any(word.is_open for word in variable.items.values())):
        return [*(word for word in words if not keys), Word.unknown(place, is_open=True)]
    return words


def _item(shell: "Expander", variable: Variable, subscript: Word | None, place: Span) -> list[Word]:
    key = shell.key(variable, subscript) if subscript else "0"
    after_open = key != "0" and any(word.is_open for word in variable.items.values())
    if key is None or after_open or (key not in variable.items and not variable.complete):
        return [Word.unknown(place)]
    found = [variable.items[key]] if key in variable.items else []
    return [word.doubted(subscript.doubt) for word in found] if subscript and subscript.doubt else found


def _with_default(
    shell: "Expander", name: str, words: list[Word] | None, sign: re.Match[str], end: int, place: Span
) -> list[Word]:
    operator = sign[0]
    text = "".join(word.text for word in words or ())
    doubt = ""
    if words is None and (_SET_BY_OTHERS.fullmatch(name) or shell.state.context.unseen_exports):
        doubt = f"{name} may be set by the time that it runs"
    elif words and text == UNKNOWN:
        doubt = f"the default of `{place.text.partition(operator)[0].lstrip('${')}`, which only running could tell"
    if operator.endswith("?"):
        return words or [Word.unknown(place)]
    is_set = bool(words) and not doubt and bool(text or not operator.startswith(":"))
    if operator.endswith("+"):
        if doubt:
            return [Word.unknown(place, is_open=True)]
        return [shell.operand(sign.end(), end)] if is_set else []
    if is_set and words:
        return words
    default = shell.operand(sign.end(), end)
    if doubt:
        default = default.doubted(doubt) if default.text else Word.unknown(place, ARGUMENT)
    if operator.endswith("="):
        shell.state.assign(name, default)
    return [default]


def _length(words: list[Word], place: Span, *, of_list: bool) -> Word:
    if any(word.is_open if of_list else not word.known for word in words):
        return Word.unknown(place)
    doubt = next((word.doubt for word in words if word.doubt and not of_list), "")
    return Word.of(str(len(words) if of_list else sum(len(word.text) for word in words)), place, doubt)


def _edited(
    shell: "Expander", words: list[Word], sign: re.Match[str], end: int, place: Span, first: int | None
) -> list[Word]:
    """`first` is the number of a list's first item, and None for a single value."""
    operator, text = sign[0], shell.text.text
    middle = re.compile(":" if operator == ":" else r"(?<!\\)/").search(text, sign.end(), end)
    middle = middle if operator[0] in ":/" else None
    left = shell.operand(sign.end(), middle.start() if middle else end)
    right = shell.operand(middle.end(), end) if middle else None
    if operator == ":":
        start, count = shell.calculate(left), right and shell.calculate(right)
        if not start.known or (count and not count.known):
            return [Word.unknown(place, is_open=first is not None)]
        begin, length = int(start.text), int(count.text) if count else None
        if first is not None:
            rest = words[max(0, begin - first) if begin >= 0 else begin :]
            return (rest or [word for word in words[-1:] if word.is_open])[:length]
        return [_changed(word, lambda value: value[begin:][:length], place) for word in words]
    if not left.known or (right and (not right.known or len(right.text) > _LONGEST_MATCHED)):
        return [Word.unknown(place)]
    tries_every_stretch = operator in ("/", "//") and set(left.text) & set("*?[")
    lengths = (len(word.text) for word in words if len(word.text) <= _LONGEST_MATCHED)
    shell.trace.spend(sum(length**2 if tries_every_stretch else length for length in lengths) // 8)
    change = _CASES.get(operator) or (lambda value: _replaced(value, operator, left.text, right.text if right else ""))
    return [_changed(word, change, place) for word in words]


def _changed(word: Word, change: Callable[[str], str], place: Span) -> Word:
    if not word.known or len(word.text) > _LONGEST_MATCHED:
        return Word.unknown(place)
    text = change(word.text)
    return word if text == word.text else Word.of(text, place, word.doubt)


def _replaced(value: str, operator: str, pattern: str, new: str) -> str:
    pattern = pattern.replace("[^", "[!")
    if operator in ("/", "//") and not set(pattern) & set("*?["):
        return value.replace(pattern, new, 1 if operator == "/" else -1) if pattern else value
    cuts = range(len(value) + 1)
    if operator in ("#", "##", "/#"):
        found = [cut for cut in cuts if fnmatchcase(value[:cut], pattern)]
        return new + value[found[0 if operator == "#" else -1] :] if found else value
    if operator in ("%", "%%", "/%"):
        found = [cut for cut in cuts if fnmatchcase(value[cut:], pattern)]
        return value[: found[-1 if operator == "%" else 0]] + new if found else value
    result, at = "", 0
    while at < len(value):
        ends = (cut for cut in range(len(value), at, -1) if fnmatchcase(value[at:cut], pattern))
        end = next(ends, None)
        result, at = (result + value[at], at + 1) if end is None else (result + new, end)
        if end is not None and operator == "/":
            break
    return result + value[at:]
