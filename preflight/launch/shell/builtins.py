"""The commands that change the shell itself."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.launch.scripts import open_script
from preflight.launch.shell.assignment import assigns_unknown_name
from preflight.launch.shell.conditions import is_not_zero, test
from preflight.launch.shell.state import ARGUMENT, MAYBE, NO, PRESUMABLY, YES, Variable
from preflight.launch.words import UNKNOWN, Word, joined
from preflight.sources.errors import UnreadableError

if TYPE_CHECKING:
    from preflight.launch.shell.interpreter import Shell

Builtin = Callable[["Shell", Sequence[Word], Word | None], float]

# These choose the Python, and seldom set anything else that a run depends on.
_SETS_UP_PYTHON = regex(r"(.*/)?(activate|conda\.sh|mamba\.sh|\.?(bashrc|zshrc|(bash_)?profile))|/etc/.*")
_READS_OPTIONS = "parse_options.sh"  # Kaldi's, by which `--stage 2` sets any variable that stands above it


def _source(shell: "Shell", words: Sequence[Word], _: Word | None) -> float:
    state = shell.state
    if len(words) < 2:
        return NO
    if _SETS_UP_PYTHON.fullmatch(words[1].text):
        state.context = replace(state.context, own_packages=True)
        return PRESUMABLY
    try:
        text, state.context = open_script(words[1], state.context, shell.trace, is_sourced=True)
    except UnreadableError:
        unseen = f"{words[1].shown}, which could not be read, may set it"
        state.context = replace(state.context, own_packages=True, unseen_exports=unseen)
        if words[1].text.endswith(_READS_OPTIONS) and (words[2:] or state.arguments):
            state.doubt_variables(f"{words[1].shown} may set it from the script's arguments")
        return PRESUMABLY
    outer = state.arguments
    state.arguments = tuple(words[2:]) or outer
    with shell.until("return"):
        shell.run_text(text)
    shell.state.arguments = outer if words[2:] else shell.state.arguments
    return PRESUMABLY


def _eval(shell: "Shell", words: Sequence[Word], _: Word | None) -> float:
    if len(words) == 2 and words[1].text == UNKNOWN:  # as in `eval "$(conda shell.bash hook)"`
        shell.state.context = replace(shell.state.context, own_packages=True)
        return PRESUMABLY
    if words[1:] and assigns_unknown_name(words[1]):
        shell.state.doubt_variables(f"the eval at {words[0].span} may set it")
    return shell.run_text(joined(words[1:])) if words[1:] else YES


def _cd(shell: "Shell", words: Sequence[Word], _: Word | None) -> float:
    folders = [word for word in words[1:] if not word.text.startswith("-")]
    shell.state.context = shell.state.context.entered(folders[0] if folders else Word.unknown(words[0].span))
    return PRESUMABLY


def _set(shell: "Shell", words: Sequence[Word], _: Word | None) -> float:
    for index, word in enumerate(words[1:], 1):
        before = words[index - 1].text
        if word.text == "--" or not (word.text.startswith(("-", "+")) or re.fullmatch(r"[-+]\w*o", before)):
            shell.state.arguments = tuple(words[index + (word.text == "--") :])
            break
        if word.text == "allexport" or re.fullmatch(r"[-+]\w*a\w*", word.text):
            shell.state.exports_all = (before if word.text == "allexport" else word.text).startswith("-")
    return YES


def _shift(shell: "Shell", words: Sequence[Word], _: Word | None) -> float:
    arguments, count = shell.state.arguments, words[1].text if words[1:] else "1"
    if re.fullmatch(r"\d{1,9}", count):
        shell.state.arguments = arguments[int(count) :] or tuple(word for word in arguments[-1:] if word.is_open)
    else:
        shell.state.arguments = (Word.unknown(words[0].span, ARGUMENT, is_open=True),)
    return PRESUMABLY


def _unset(shell: "Shell", words: Sequence[Word], _: Word | None) -> float:
    for word in words[1:]:
        name, bracket = word.text.partition("[")[:2]
        if name.isidentifier():
            shell.state.variables[name] = Variable({}, complete=not bracket)
        elif UNKNOWN in name:
            shell.state.doubt_exports(f"the unset at {words[0].span} may remove it")
    return YES


def _read(shell: "Shell", words: Sequence[Word], stdin: Word | None) -> float:
    """`read -r -d '' NAME <<EOF` is a way to write a long string. Anything else that is read is unknown."""
    texts = [word.text for word in words]
    if stdin and texts[-3:-1] == ["-d", ""]:
        start = len(stdin.text) - len(stdin.text.lstrip())
        shell.state.assign(texts[-1], stdin.cut(start, len(stdin.text.rstrip())))
        return PRESUMABLY
    names = words[2:3] if texts[0] in ("getopts", "printf") else words[1:]
    if texts[0] != "printf" or texts[1:2] == ["-v"]:
        for word in (word for word in names if word.text.isidentifier()):
            shell.state.assign(word.text, Word.unknown(word.span))
            variable = shell.state.variables[word.text]
            is_array = texts[0] in ("mapfile", "readarray") or any(re.fullmatch(r"-\w*a", text) for text in texts)
            shell.state.variables[word.text] = replace(variable, items={}, complete=False) if is_array else variable
    return PRESUMABLY if texts[0] == "printf" else MAYBE


def _let(shell: "Shell", words: Sequence[Word], _: Word | None) -> float:
    return [NO, *(is_not_zero(shell.calculate(word)) for word in words[1:])][-1]


def _stop(shell: "Shell", words: Sequence[Word], _: Word | None) -> float:
    state, name = shell.state, words[0].text
    is_guard = name == "exit" and shell.branches and words[1:] and words[1].text != "0"
    if is_guard and not state.context.doubt:
        # It refuses to run as it stands, as a template does. What it would start once filled in is still worth reading.
        state.context = replace(state.context, doubt=f"the script may end at {words[0].span}")
    else:
        state.stop = name
    return MAYBE


def _wait(shell: "Shell", words: Sequence[Word], _: Word | None) -> float:
    """Which job it waits for, or ends, is not followed. All count as ended, so that no overlap is claimed wrongly."""
    shell.state.jobs = ()
    return MAYBE if words[0].text == "kill" else PRESUMABLY


def _test(shell: "Shell", words: Sequence[Word], _: Word | None) -> float:
    shell.tested = words[1:-1] if words[0].text == "[" else words[1:]
    return test(shell.tested, patterns=False)


BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys(("source", "."), _source),
    **dict.fromkeys(("cd", "pushd", "popd"), _cd),
    **dict.fromkeys(("read", "mapfile", "readarray", "getopts", "printf"), _read),
    **dict.fromkeys(("exit", "return", "break", "continue"), _stop),
    **dict.fromkeys(("wait", "fg", "kill", "pkill", "killall", "jobs"), _wait),
    **dict.fromkeys(("test", "["), _test),
    **dict.fromkeys(("true", ":"), lambda *_: YES),
    "false": lambda *_: NO,
    "eval": _eval,
    "set": _set,
    "shift": _shift,
    "unset": _unset,
    "let": _let,
}
