"""What a command line says about its job. Nothing is executed."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from preflight.core.document import Document, Node
from preflight.core.fact import Fact
from preflight.launch.old_words import Argument, Word, arguments, split
from preflight.sources.load import format_of

_ELSEWHERE = frozenset({"sbatch", "salloc", "ssh", "docker", "podman", "apptainer", "singularity", "kubectl", "sky"})
_OWN_SETTINGS = frozenset({"accelerate", "deepspeed", "bash", "sh", "zsh"})
_OWN_PYTHON = frozenset({"uv", "uvx", "conda", "mamba", "micromamba", "poetry", "pdm", "pipenv", "pixi", "hatch"})
_WRAPPERS = frozenset({"env", "nohup", "time", "nice", "setsid", "stdbuf", "caffeinate", "exec", "srun"})
_LAUNCHER_FILES = frozenset(
    {"accelerate_config", "deepspeed", "deepspeed_config", "deepspeed_config_file", "ds_config", "fsdp_config"}
)
_OTHER_FILES = re.compile(r"out|log|save|result|data|vocab|token|(train|val|valid|validation|eval|test)_file")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?(\.exe)?")


@dataclass(frozen=True)
class NamedFile:
    path: str
    as_config: bool  # given as `--config F` or `@F`, so not just any file that the trainer reads


@dataclass(eq=False)
class Command:
    elsewhere: str | None = None  # the program that takes the job to another machine or into a container
    python: str | None = None
    python_manager: str | None = None  # a program that picks the interpreter itself
    unread_launcher: bool = False
    variables: Document | None = None  # those of an `env` prefix
    processes: Fact[int] = field(default_factory=Fact.unknown)
    nodes: Fact[int] = field(default_factory=Fact.unknown)
    files: list[NamedFile] = field(default_factory=list)
    settings: list[Argument] = field(default_factory=list)  # the trainer's own flags


def read_command(argv: Sequence[str], environ: Mapping[str, str]) -> Command:
    words = split(argv)
    # What follows the script is the trainer's; what precedes it belongs to launchers.
    script = next((index for index, word in enumerate(words) if word.text.endswith((".py", ".sh"))), None)
    programs = [os.path.basename(word.text) for word in words[: len(words) if script is None else script + 1]]
    script_end = None if script is None else words[script].span.end
    command = Command()
    words = _skip_wrappers(words, command)
    program = os.path.basename(words[0].text)
    if program in _ELSEWHERE:
        command.elsewhere = program
    elif "srun" in programs and "SLURM_JOB_ID" not in environ:
        command.elsewhere = "srun"
    command.python_manager = program if program in _OWN_PYTHON else None
    command.python = _python_of(words[0].text, environ)
    command.unread_launcher = any(name in _OWN_SETTINGS or name.endswith(".sh") for name in programs)

    for argument in arguments(words[1:]):
        name = (argument.name or "").replace("-", "_")
        for_launcher = script_end is not None and argument.span.start < script_end
        if name in _LAUNCHER_FILES or (name == "config_file" and for_launcher):
            command.unread_launcher = True
        else:
            _read_argument(command, name, argument, for_launcher)
    return command


def _read_argument(command: Command, name: str, argument: Argument, for_launcher: bool) -> None:
    text = argument.value.text if argument.value else ""
    if name in ("nproc_per_node", "nnodes"):
        if argument.value and text.isdecimal() and int(text):
            fact = Fact(int(text), "written", argument.value.span, f"--{argument.name}")
            setattr(command, "nodes" if name == "nnodes" else "processes", fact)
    elif format_of(text) and not _OTHER_FILES.search(name):
        command.files.append(NamedFile(text.lstrip("@"), text.startswith("@") or bool(re.search("conf|cfg", name))))
    elif name and not for_launcher:
        command.settings.append(argument)


def _skip_wrappers(words: list[Word], command: Command) -> list[Word]:
    """Past `nohup`, `env A=1` and the like, to the program that they start."""
    variables = {}
    index = 0
    while index + 1 < len(words) and os.path.basename(words[index].text) in _WRAPPERS:
        index += 1
        while index + 1 < len(words) and re.match(r"-|\d+$|\w+=", words[index].text):
            name, equals, value = words[index].text.partition("=")
            if equals and name.isidentifier():
                variables[name] = Node(value, words[index].span)
            index += 1
    if variables:
        command.variables = Document(words[0].span.source, "env", Node(variables, words[0].span))
    return words[index:]


def _python_of(program: str, environ: Mapping[str, str]) -> str | None:
    """The program itself, or the interpreter on its first line, as with `torchrun`."""
    path = shutil.which(program, path=environ.get("PATH"))
    if path is None:
        return None
    if _PYTHON.fullmatch(os.path.basename(path)):
        return os.path.abspath(path)
    try:
        with open(path, "rb") as file:
            first_line = os.fsdecode(file.readline(512))
        interpreters = shlex.split(first_line[2:]) if first_line.startswith("#!") else []
    except (OSError, ValueError):
        return None
    named = next((word for word in interpreters if _PYTHON.fullmatch(os.path.basename(word))), None)
    return named and shutil.which(named, path=environ.get("PATH"))
