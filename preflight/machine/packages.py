"""The Python that a name or a program stands for, and its packages."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from preflight.core.errors import PreflightError
from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.machine import Packages, package_name
from preflight.machine.interpreter import import_path, python_in, which

PYTHON = regex(r"(python|pypy)[\d.]*t?(\.exe)?")

_METADATA = regex(r"([\w.]+)-(\d[^-]*)(?:-py.*)?\.(?:dist|egg)-info")


def named_python(name: str, environ: Mapping[str, str]) -> str:
    """What `--python` names: an interpreter, or an environment's folder."""
    found = python_in(name) if os.path.isdir(name) else which(name, environ.get("PATH"))
    if found is None:
        raise PreflightError(f"--python {name}: there is no such interpreter")
    return os.path.abspath(found)


def python_of(program: str, environ: Mapping[str, str]) -> str | None:
    """The program itself, or the interpreter on its first line, as with `torchrun`."""
    path = which(program, environ.get("PATH"))
    if path is None:
        return None
    if PYTHON.fullmatch(os.path.basename(path)):
        return os.path.abspath(path)
    try:
        with open(path, "rb") as file:
            first_line = os.fsdecode(file.readline(512))
        interpreters = shlex.split(first_line[2:]) if first_line.startswith("#!") else []
    except (OSError, ValueError):
        return None
    named = next((word for word in interpreters if PYTHON.fullmatch(os.path.basename(word))), None)
    return named and which(named, environ.get("PATH"))


def read_packages(python: str, environ: Mapping[str, str], meanwhile: Callable[[], object] = tuple) -> Packages:
    """Versions come from the names of metadata folders, so no package is imported.

    `meanwhile` is work to do while another interpreter starts.
    """
    folders = import_path(python, environ, meanwhile)
    versions: dict[str, str] = {}
    for folder in reversed(folders):  # the first on the path wins
        versions |= _versions_in(Path(folder))
    return Packages({name: Fact(version, "measured") for name, version in versions.items()}, complete=bool(folders))


def _versions_in(folder: Path) -> dict[str, str]:
    try:
        matches = [_METADATA.fullmatch(name) for name in os.listdir(folder)]
    except OSError:
        return {}
    versions = {package_name(match[1]): match[2] for match in matches if match}
    try:  # PyPI's metadata leaves out the build (+cu128), which decides the attention kernel
        text = (folder / "torch/version.py").read_text(errors="replace")
    except OSError:
        return versions
    built = re.search(r"""(?m)^__version__\s*=\s*['"]([^'"]+)""", text)
    return versions | ({"torch": built[1]} if built else {})
