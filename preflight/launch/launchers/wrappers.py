"""Programs that start another on this machine, much as it is."""

import re
from itertools import takewhile

from preflight.core.document import Computed, Node
from preflight.core.records import replace
from preflight.launch.context import Context, Launch
from preflight.launch.launchers.step import Command, Launcher, Script, Step, read_options, variables
from preflight.launch.words import Word, joined
from preflight.sources.errors import UnreadableError
from preflight.sources.load import load


def passing(valued: str = "", *, skips: int = 0) -> Launcher:
    """For a program whose options, and `skips` more words, do not bear on the run."""
    return lambda command: command.then(read_options(command.words[1:], valued=valued).rest[skips:])


def env(command: Command) -> Step:
    options = read_options(command.words[1:], valued="u unset C chdir")
    context = command.context.without_variables() if options.has("i ignore_environment") else command.context
    context = context.exporting({flag.text: None for flag in options.all("u unset")})
    if folder := options.word("C chdir"):
        context = context.entered(folder)
    if options.unseen:
        context = replace(context, unseen_exports=f"{options.unseen.shown} may set it")
    assignments = list(takewhile(lambda word: "=" in word.text, options.rest))
    return command.then(options.rest[len(assignments) :], context.exporting(variables(assignments, context)))


def xargs(command: Command) -> Step:
    """Its input stands for the mark of `-I`, or else follows the command."""
    options = read_options(command.words[1:], valued="a d E I L n P s arg_file delimiter max_args max_procs max_chars")
    place = command.words[0].span
    context = replace(command.context, doubt=command.context.doubt or "only running could tell what xargs reads")
    given = options.word("I replace")
    mark = given.text if given else "{}" if options.has("i replace") else ""
    if not mark:
        return command.then((*options.rest, Word.unknown(place, is_open=True)), context) if options.rest else None

    def filled(word: Word) -> Word:
        parts, at = [], 0
        for match in re.finditer(re.escape(mark), word.text):
            parts += [word.cut(at, match.start()), Word.unknown(word.locate(*match.span()))]
            at = match.end()
        return replace(joined([*parts, word.cut(at)], ""), span=word.span) if parts else word

    return command.then([filled(word) for word in options.rest], context)


def shell(command: Command) -> Step:
    options = read_options(command.words[1:], valued="o O rcfile init_file")
    rest = options.rest
    # In `-euo pipefail` the name follows the cluster, and `+e` is an option too.
    while rest and re.fullmatch(r"\+\w+", rest[0].text):
        rest = rest[1:]
    if options.has("c") and rest:
        return Script(rest[0], rest[2:], command.context, detached=command.detached)
    if options.has("s") or not rest:
        return Script(command.stdin, rest, command.context, detached=command.detached) if command.stdin else None
    return Script(rest[0], rest[1:], command.context, is_file=True, detached=command.detached)


def python(command: Command) -> Step:
    context = replace(command.context, python=command.context.python or command.words[0].text)
    words = command.words[1:]
    module = next((at for at, word in enumerate(words) if re.fullmatch(r"-[A-Za-z]*m", word.text)), None)
    if module is not None and not read_options(words[:module], valued="c W X").rest:
        return python_module(command.then(words[module + 1 :], context))
    options = read_options(words, valued="c m W X check_hash_based_pycs")
    if options.has("c") or not options.rest or options.rest[0].text == "-":
        return None
    if attached := options.word("m"):
        return python_module(command.then((attached, *options.rest), context))
    return python_script(command.then(options.rest, context))


def python_script(command: Command) -> Step:
    if not command.words:
        return None
    # `python $(which torchrun)` and `python /usr/bin/deepspeed` are those commands.
    return (
        command
        if not command.words[0].text.endswith(".py")
        else Launch(command.words[0], command.words[1:], command.context)
    )


def python_module(command: Command) -> Step:
    if not command.words:
        return None
    name, arguments = command.words[0], command.words[1:]
    if same := _MODULES_AS_COMMANDS.get(name.text):
        return command.then((*(Word.of(text, name.span) for text in same.split()), *arguments))
    if (valued := _OBSERVERS.get(name.text)) is not None:
        has_verb = [word.text for word in arguments[:1]] == ["run"]  # as coverage and memray have
        options = read_options(arguments[has_verb:], valued=valued)
        inner = command.then(options.rest)
        return python_module(inner) if options.has("m module") else python_script(inner)
    return Launch(name, arguments, command.context, is_module=True)


# Debuggers and profilers, which run the script or module after their options, with the options that take a value.
_OBSERVERS = {
    **dict.fromkeys(("cProfile", "profile"), "o outfile s sort"),
    **dict.fromkeys(("pdb", "ipdb"), "c command"),
    "debugpy": "listen connect log_to pid configure_subProcess configure_python configure_qt",
    "trace": "f file C coverdir ignore_module ignore_dir",
    "coverage": "source include omit rcfile data_file context concurrency",
    "memray": "o output",
    "pyinstrument": "o outfile r renderer i interval",
    "torch.utils.bottleneck": "",
}
_MODULES_AS_COMMANDS = {
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "torchrun",
    "accelerate.commands.launch": "accelerate launch",
    "accelerate.commands.accelerate_cli": "accelerate",
    "deepspeed.launcher.runner": "deepspeed",
    "llamafactory.cli": "llamafactory-cli",
    "axolotl.cli.main": "axolotl",
    "preflight": "preflight",
    "litgpt": "litgpt",
    "pip": "pip",
    "pytest": "pytest",
}


def managed(valued: str) -> Launcher:
    """`uv run`, `conda run` and the like, which pick the interpreter themselves."""

    def launcher(command: Command) -> Step:
        verb = read_options(command.words[1:], valued=valued)
        if not verb.rest or verb.rest[0].text != "run":
            return None
        options = read_options(verb.rest[1:], valued=valued)
        context = replace(command.context, own_packages=True)
        if folder := options.word("directory cwd") or verb.word("directory"):
            context = context.entered(folder)
        for flag in options.all("env_file"):
            context = with_env_file(context, flag.values[0], overrides=False) if flag.values else context
        inner = command.then(options.rest, context)
        return python_module(inner) if options.has("m module") else inner

    return launcher


def preflight(command: Command) -> Step:
    if [word.text for word in command.words[1:2]] != ["run"]:
        return None
    switches = "strict no_strict force dry_run no_dry_run stand_in try_save isolated verbose v"
    options = read_options(command.words[2:], switches=switches)
    context = replace(command.context, given_config=options.word("config") or command.context.given_config)
    for flag in options.all("env_file"):
        context = with_env_file(context, flag.values[0]) if flag.values else context
    return command.then(options.rest, context)


def with_env_file(context: Context, name: Word, *, overrides: bool = True) -> Context:
    path = context.folder.locate(name.text, name.span) if name.known else None
    try:
        if path is None:
            raise UnreadableError("it was not found")
        document = load(path, "env")
    except UnreadableError:
        return replace(context, unseen_exports=f"{name.shown}, which could not be read, may set it")
    found = {
        key: _env_word(node)
        for key, node in document.root.children.items()
        if overrides or context.variable(key, node.span) is None
    }
    unseen = context.unseen_exports or document.root.doubt
    return replace(context.exporting(found), documents=(*context.documents, document), unseen_exports=unseen)


def _env_word(node: Node) -> Word | None:
    if isinstance(node.value, Computed):
        return Word.unknown(node.span)
    return None if node.value is None else Word.of(node.value, node.span, node.doubt)


def tmux(command: Command) -> Step:
    verb = read_options(command.words[1:], valued="L S f").rest
    options = read_options(verb[1:], valued="s n t c e x y F")
    if not verb or not re.fullmatch(r"new(-session|-window|w)?|split-?w(indow)?|send(-keys)?", verb[0].text):
        return None
    words = [word for word in options.rest if word.text not in ("C-m", "Enter", "ENTER")]
    # A session's variables are those of the server, which may be older than this script.
    context = replace(command.context, unseen_exports="the tmux session may set it", host=None)
    return Script(joined(words), (), context, detached=True) if words else None


def screen(command: Command) -> Step:
    options = read_options(command.words[1:], valued="S c e h p T t")
    return replace(command.then(options.rest), detached=options.has("d") and options.has("m"))
