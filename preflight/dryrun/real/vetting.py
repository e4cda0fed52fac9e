"""Decides, before anything starts, whether the guards would hold for all that a command does."""

import glob
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from preflight.core.environment import Environment
from preflight.core.records import dataclass, field
from preflight.dryrun.planning import CannotDryRunError
from preflight.dryrun.probe.ledger import is_within
from preflight.dryrun.real import programs
from preflight.dryrun.real.scratch import Scratch
from preflight.dryrun.real.walk import walk
from preflight.launch.context import Context, Launch
from preflight.launch.launchers import peel, submitted
from preflight.launch.launchers.step import Command, Script, Step, base_name, read_options
from preflight.launch.words import Word, command_line, joined
from preflight.machine.packages import PYTHON, python_of
from preflight.sources.load import is_script_name

_DEAF = re.compile(r"-[a-zB]*[IES]\w*")  # the flags with which Python ignores PYTHONPATH or sitecustomize
_SETS_UP = re.compile(r"(\$\(|`)\s*(\S*/)?(conda|mamba|micromamba|pyenv)\s")
_UNKNOWN = "is not known to leave things as they are"
_STREAMS = re.compile(r"/dev/(null|stdout|stderr|tty|fd/\d+)")


@dataclass(eq=False)
class Vetting:
    scratch: Scratch
    trainer: str  # the program that trains, where that is known
    creates: list[str] = field(default_factory=list)  # what the shell will make
    pythons: set[str] = field(default_factory=set)  # the interpreters that can be asked beforehand
    starts_python: bool = False
    is_after_trainer: bool = False
    _folders: set[str] = field(default_factory=set)  # those that the shell will make

    def command(self, command: Command) -> Step:
        words, context, name = command.words, command.context, base_name(command.words[0])
        if not words[0].known and not PYTHON.fullmatch(name):
            _refuse(words, "starts a program that only running could tell")
        if programs.ELSEWHERE.fullmatch(name):
            _refuse(words, "starts the job somewhere else, out of the guards' reach")
        arguments = " ".join(word.text for word in words[1:])
        if name in programs.READ_ONLY and re.fullmatch(programs.READ_ONLY[name], arguments, re.DOTALL):
            return None
        if name in ("mkdir", "touch", "tee", "cp", "rm", "rmdir", "mv"):
            self._change_files(name, words, context)
            return None
        if programs.PYTHONS.fullmatch(name):
            self._python(words, context)
            return peel(command)
        step = peel(command)
        if name == "uv" and not _has_environment(context):
            _refuse(words, "would first make its environment")
        if isinstance(step, Launch):
            return self._by_first_line(step)
        is_passed_on = step is not None and (programs.PASS_ON.fullmatch(name) or is_script_name(name))
        if not is_passed_on or (name == "time" and words[1].text.startswith(("-o", "-a", "--"))):
            _refuse(words, _UNKNOWN)
        return step

    def _by_first_line(self, launch: Launch) -> Step:
        program, context = launch.program, launch.context
        first_line = _first_line(program, context)
        if re.search(r"\b(ba|z|da)?sh\b", first_line):
            return Script(Word.of(_located(program, context) or "", program.span), launch.arguments, context, True)
        if not ("python" in first_line or launch.is_module or program.text.endswith(".py")):
            _refuse((program, *launch.arguments), _UNKNOWN)
        self._python((program, *launch.arguments), context)
        return launch

    def builtin(self, words: Sequence[Word], context: Context) -> None:
        name = words[0].text
        if name in ("kill", "pkill", "killall"):
            _refuse(words, "signals other processes")
        if name == "eval" and not all(word.known or _SETS_UP.match(word.shown) for word in words[1:]):
            _refuse(words, "runs text that only running could tell")
        if (
            name in ("source", ".")
            and words[1:]
            and not re.search(r"(^|/)(activate|conda\.sh|mamba\.sh)$", words[1].text)
        ):
            path, doubt = context.folder.find(words[1])
            is_login = re.search(r"(bashrc|zshrc|profile)$|^/etc/", words[1].text)
            if not is_login and (path is None or doubt):
                _refuse(words, "runs a file that could not be read")

    def launch(self, launch: Launch) -> Step:
        program, context = launch.program, launch.context
        words = (program, *launch.arguments)
        if context.elsewhere or submitted(launch):
            _refuse(words, "starts the job somewhere else, out of the guards' reach")
        if program.text == self.trainer:
            self.is_after_trainer = True
        elif not program.known or programs.ACTS_OUTSIDE.search(base_name(program).lower()):
            _refuse(words, "may act beyond this machine's files")
        return None

    def write(self, path: Word, context: Context) -> None:
        if not _STREAMS.fullmatch(path.text):
            self._create([Word.of(">", path.span), path], self._resolve([path], path, context))

    def _python(self, words: Sequence[Word], context: Context) -> None:
        self.starts_python = True
        if PYTHON.fullmatch(base_name(words[0])):
            flags = ["-" + flag.key for flag in read_options(words[1:], valued="c m W X").flags]
            flags = flags[: next((at for at, flag in enumerate(flags) if flag in ("-c", "-m")), None)]
        else:
            flags = _first_line(words[0], context).split()
        if deaf := next(filter(_DEAF.fullmatch, flags), None):
            _refuse(words, f"runs Python with {deaf}, which ignores the probe")
        path = context.variable("PYTHONPATH", words[0].span)
        entries = path.text.split(":") if path else []
        if self.scratch.probe not in entries:
            _refuse(words, "has its PYTHONPATH replaced, so the probe would not load; add to it with :$PYTHONPATH")
        for entry in entries[: entries.index(self.scratch.probe)]:
            if glob.glob(glob.escape(context.folder.on_host(entry or ".") or entry) + "/sitecustomize*"):
                _refuse(words, f"would load the sitecustomize in {entry or '.'} instead of the probe")
        if not context.own_packages and (found := _located(words[0], context)):
            self.pythons.update(filter(None, [python_of(found, self.scratch.env)]))

    def _change_files(self, name: str, words: Sequence[Word], context: Context) -> None:
        options = read_options(words[1:], valued="m mode" if name == "mkdir" else "")
        if name in ("rm", "rmdir", "mv"):
            self._remove(words, [self._resolve(words, word, context) for word in options.rest], context)
            return
        paths = [self._resolve(words, word, context) for word in options.rest if not _STREAMS.fullmatch(word.text)]
        if name == "cp":
            if len(paths) != 2 or os.path.isdir(paths[0]) or options.has("t target_directory"):
                _refuse(words, "makes files that could not be listed")
            is_into = os.path.isdir(paths[1]) or paths[1] in self._folders
            paths = [os.path.join(paths[1], base_name(options.rest[0])) if is_into else paths[1]]
        if name == "mkdir":
            self._folders.update(paths)
        for path in paths:
            if not (name == "mkdir" and os.path.isdir(path)):
                self._create(words, path)

    def _remove(self, words: Sequence[Word], paths: Sequence[str], context: Context) -> None:
        """After the trainer, it runs only if that dies unseen. Then Landlock is enough."""
        for path in paths:
            is_stopped = self.is_after_trainer and self.scratch.landlock and not is_within(path, self.scratch.free)
            # Under a doubt, one turn of a loop may have been followed for many.
            is_idle = not (os.path.lexists(path) or glob.glob(path) or context.doubt or base_name(words[0]) == "mv")
            if not (is_stopped or is_idle):
                _refuse(words, "removes or moves what may be there now")

    def _create(self, words: Sequence[Word], path: str) -> None:
        if os.path.lexists(path) or glob.has_magic(path):
            _refuse(words, f"writes to {os.path.relpath(path)}, which is there already")
        self.creates.append(path)

    def _resolve(self, words: Sequence[Word], word: Word, context: Context) -> str:
        is_sure = word.known and not word.doubt and not set("\0{(") & set(word.text)
        folder = context.folder.on_host(".")
        if folder and not os.path.isdir(folder) and os.path.realpath(folder) not in self._folders:
            folder = None  # the `cd` would fail, and leave the shell where it was
        name = os.path.expanduser(word.text)
        if not is_sure or (folder is None and not os.path.isabs(name)):
            _refuse(words, "writes to a path that only running could tell")
        path = os.path.join(folder or "", name)
        return os.path.abspath(path) if os.path.islink(path) and base_name(words[0]) == "rm" else os.path.realpath(path)


def vet(argv: Sequence[str], scratch: Scratch, trainer: str) -> Vetting:
    """Raises CannotDryRunError for a command that must not be started."""
    if any(re.search(r"/dev/(fd/|stdin)", word) for word in argv):
        raise CannotDryRunError("it names a stream, which can be read only once")
    vetting = Vetting(scratch, trainer)
    walk(command_line(argv), Context(Environment(scratch.env)), vetting)
    if not vetting.starts_python:
        raise CannotDryRunError("it starts no Python, so no probe could watch it")
    return vetting


def _refuse(words: Sequence[Word], why: str) -> NoReturn:
    text, span = joined(words).shown, words[0].span
    place = f" ({span.source.name}:{span.line})" if span.source.is_file else ""
    raise CannotDryRunError(f"`{text[:60]}{'...' * (len(text) > 60)}`{place} {why}")


def _located(program: Word, context: Context) -> str | None:
    if "/" in program.text:
        return context.folder.on_host(program.text)
    path = context.variable("PATH", program.span)
    return shutil.which(program.text, path=path.text if path else None)


def _first_line(program: Word, context: Context) -> str:
    try:
        with open(_located(program, context) or "", "rb") as file:
            line = os.fsdecode(file.readline(512))
            # Where the interpreter's path is long, pip starts it from a line of shell.
            line = "#!python" if file.readline(512).startswith(b"'''exec'") else line
    except (OSError, ValueError):
        return ""
    return line if line.startswith("#!") else ""


def _has_environment(context: Context) -> bool:
    folder = Path(context.folder.on_host(".") or ".").absolute()
    project = next((each for each in (folder, *folder.parents) if (each / "pyproject.toml").exists()), None)
    return project is None or any((each / ".venv").exists() for each in (project, *project.parents))
