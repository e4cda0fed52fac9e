"""Commands that end, or go on, where they were not meant to."""

import re
from itertools import pairwise

from preflight import Finding, Findings, Script, rule
from preflight.core.fix import Fix, ReplaceText
from preflight.core.lazy import regex
from preflight.core.script import Command
from preflight.core.span import Span
from preflight.sources.causes import ODD_SPACE

_ARGUMENT = regex(r"--?[A-Za-z]|[+~]*[\w/]+(\.\w+)+=|[+~]+\w+=")
_BETWEEN = regex(r"(?:\s|\\|#[^\n]*(?![^\n]))*")
_TRAINING_FLAG = regex(r"--(do_train|lr|learning[-_]rate|(num[-_](train[-_])?)?epochs)(=|$)")
_AFTER_BACKSLASH = regex(r"(?m)(?<!\\)\\([ \t]+|(?=#))(#[^\r\n]*)?(?=\r?$)")
_COMMENT_LINE = regex(r"\\\r?\n[ \t]*(#[^\r\n]*)")
_BLANK_LINE = regex(r"(\\)\r?\n[ \t]*\r?\n")
_IN_COMMENT = regex(r"\A[ \t]*(#[^\r\n]*\\)[ \t]*\r?\n")
_OWN_LINE = regex(r"python[\d.]*|torchrun|deepspeed|accelerate|echo|export|sleep|bash|wait|done|fi")
_NO_BACKSLASH = "this line has no backslash"
_JOIN = "end every line but the last with a backslash, with no comment or blank line between them"


def _within(span: Span, match: re.Match[str], group: int = 0) -> Span:
    return Span(span.source, span.start + match.start(group), span.start + match.end(group))


def _is_meant_as_assignment(command: Command) -> bool:
    """The script reads the variable, or it takes a result. `lr=$lr` is an override all the same."""
    text = command.span.source.text
    elsewhere = text[: command.span.start] + text[command.span.end :]
    return any(
        re.search(r"=\$[?!]$", place.text)
        or (re.search(rf"\$\{{?{name}\b", elsewhere) and not re.fullmatch(rf'{name}="?\$\{{?{name}\}}?"?', place.text))
        for name, place in command.assigned[:1]
    )


def _cut(earlier: Command, later: Command) -> tuple[str, Span, Fix | None] | None:
    """Why a command ends before the arguments on a later line, where, and what would mend it."""
    source, start, end = earlier.span.source, earlier.span.start, earlier.span.end
    if later.span.source is not source or later.span.line == source.position(end)[0] or later.span.start < end:
        return None
    gap, both = Span(source, end, later.span.start), Span(source, start, later.span.start)
    if not _BETWEEN.fullmatch(gap.text):
        return None
    # An array or a variable may expand to the flags.
    is_argument = _ARGUMENT.match(later.words[0] if later.words and not later.assigned else later.span.text)
    # `epochs=10` on a line of its own is a valid assignment, so only a backslash shows that it was meant otherwise.
    if not is_argument and (later.words or later.span.column == 1 or not later.span.text[0].islower()):
        return None
    if not is_argument and _is_meant_as_assignment(later):
        return None
    if match := _AFTER_BACKSLASH.search(both.text):
        place = _within(both, match)
        cause = f"a {'comment' if match[2] else 'space'} follows the backslash"
        return cause, place, None if match[2] else Fix(ReplaceText(place, "\\"), safe=False)
    if match := _COMMENT_LINE.search(gap.text):
        return "a comment line ends the command, backslash or not", _within(gap, match, 1), None
    if match := _BLANK_LINE.search(gap.text):
        return "an empty line follows the backslash", _within(gap, match, 1), None
    if match := _IN_COMMENT.search(gap.text):
        return "the backslash is inside a comment", _within(gap, match, 1), None
    if not is_argument:
        return None
    fix = (
        Fix(ReplaceText(Span(source, end, end), " \\"), safe=False) if re.fullmatch(r"\r?\n[ \t]*", gap.text) else None
    )
    return _NO_BACKSLASH, Span(source, end - 1, end), fix


def _is_parked(earlier: Command, later: Command) -> bool:
    """The shell complains of such flags only once the training has ended."""
    had, lost = ({flag[1] for flag in map(_TRAINING_FLAG.match, each.words) if flag} for each in (earlier, later))
    is_apart = later.span.line > earlier.span.source.position(earlier.span.end)[0] + 1
    is_bare = earlier.words[-1].endswith(".py") or earlier.words[-2:-1] == ("-m",)
    return is_apart and not is_bare and lost <= had


@rule("error")
def broken_continuation(script: Script) -> Findings:
    """The command ends early, so the trainer starts without the arguments below, which run as another command.

    A backslash continues a command only as the very last character of its line. A comment, a blank line or a space
    after it ends the command. To keep notes among the flags, hold them in an array. On a command that may never run, it
    is a warning. So it is for flags that seem parked below a whole command: with no backslash above them, a comment or
    blank line between, and no learning rate or epochs that the command lacks.

    Example, bad (-) and good (+):

    ```diff train.sh
      python train.py \\
    -   --batch_size 64 \\  # was 32
    +   --batch_size 64 \\
        --lr 2e-4
    ```

        preflight check train.sh --target none

    Sources:
    - The Bash manual, "Escape Character" and "Comments".
    """
    for earlier, later in pairwise(script.commands):
        # With all its flags cut off, a trainer may be known only by those that follow.
        is_launch = script.trains_at(earlier) or any(word.endswith(".py") for word in earlier.words)
        if is_launch and (cut := _cut(earlier, later)):
            cause, place, fix = cut
            surely_trains = script.trains_at(earlier) or any(map(_TRAINING_FLAG.match, later.words))
            is_parked = cause == _NO_BACKSLASH and _is_parked(earlier, later)
            yield Finding(
                f"{cause}, so `{later.span.text.split()[0][:40]}` and what follows are not passed on",
                at=[place, later.span],
                help=f"if they are not wanted, remove them; otherwise {_JOIN}" if is_parked else _JOIN,
                fix=fix,
                severity=None if surely_trains and not (earlier.doubt or is_parked) else "warning",
            )


@rule("warning")
def stray_backslash(script: Script) -> Findings:
    """After a command's last argument, a backslash hands the trainer the next line, or a space, as more arguments.

    Most argument parsers refuse them, and the command on that next line never runs.

    Example, bad (-) and good (+):

    ```diff train.sh
      python train.py \\
    -   --lr 2e-4 --batch_size 64 \\
    +   --lr 2e-4 --batch_size 64
      echo finished
    ```

        preflight check train.sh --target none

    Sources:
    - The Bash manual, "Escape Character".
    """
    commands = script.commands
    for command, following in zip(commands, (*commands[1:], None), strict=False):
        if not script.trains_at(command) or (following and _cut(command, following)):
            continue
        seen_program = False
        for word, place in zip(command.words, command.places, strict=True):
            if word == " " and place.text == "\\ ":
                yield Finding("the backslash and the space after it are an argument", at=[place], help="remove them")
            elif seen_program and place.column == 1 and _OWN_LINE.fullmatch(word):
                advice = "remove the backslash from the line above"
                yield Finding(f"`{word}` is passed to the trainer, and not run", at=[place], help=advice)
                break
            seen_program = word != "--" and (seen_program or word.endswith(".py"))


@rule("error")
def typographic_character(script: Script) -> Findings:
    """A dash, quote or space that was pasted from a document is not the one that the shell and the trainer know.

    A flag with a long dash is an error, since no parser reads it, and so is such a space beside the program's name. The
    rest may be meant as text, and are warnings.

    Example, bad (-) and good (+):

    ```diff train.sh
    - python train.py --lr 2e-4 \N{EN DASH}batch_size 64
    + python train.py --lr 2e-4 --batch_size 64
    ```

        preflight check train.sh --target none

    Sources:
    - The Bash manual, "Quoting" and "Definitions": only a space and a tab are blanks.
    """
    for command in script.commands:
        glued = next(filter(command.span.holds, script.glued), None)
        if glued:
            yield Finding(
                "the program's name holds a space that the shell does not split at",
                at=[glued],
                help="type a plain space in its place",
                severity="warning" if command.doubt else None,
            )
        for place in dict.fromkeys(command.places) if script.trains_at(command) and not glued else ():
            for pattern, name, plain in _TYPOGRAPHIC:
                if pattern.search(place.text):
                    is_flag = re.match("-[\u2010-\u2015]|[\u2010-\u2015]-?[a-z][\\w-]*(=|$)", place.text)
                    yield Finding(
                        f"this argument holds {name}",
                        at=[place],
                        help=f"type {plain} in its place",
                        severity=None if is_flag and not command.doubt else "warning",
                    )


_TYPOGRAPHIC = (
    (regex("^-?[\u2010-\u2015\u2212]+-?[A-Za-z]"), "a long dash", "two hyphens"),
    (regex("^([\\w.-]+=)?[\u2018\u2019\u201c\u201d]"), "a curly quote", "a straight quote"),
    (regex(f"^[^'\"]*{ODD_SPACE}"), "a space that the shell does not split at", "a plain space"),
)
