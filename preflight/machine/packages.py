"""The job's Python and its packages. preflight is often installed apart from it, by pipx or pre-commit."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from preflight.core.errors import PreflightError
from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.machine import Packages, package_name

PYTHON = regex(r"(python|pypy)[\d.]*t?(\.exe)?")

_PATIENCE_SECONDS = 10
_MARK = "preflight-path:"
# Imports nothing, so no file in the working folder can be picked up in a module's place.
_PRINT_PATH = f"import sys\nfor p in sys.path: p and print({_MARK!r} + p)"
_METADATA = regex(r"([\w.]+)-(\d[^-]*)(?:-py.*)?\.(?:dist|egg)-info")


def named_python(name: str, environ: Mapping[str, str]) -> str:
    """What `--python` names: an interpreter, or an environment's folder."""
    found = _python_in(name) if os.path.isdir(name) else _which(name, environ.get("PATH"))
    if found is None:
        raise PreflightError(f"--python {name}: there is no such interpreter")
    return os.path.abspath(found)


def default_python(environ: Mapping[str, str]) -> str | None:
    """What `python` would start in the user's shell."""
    # pre-commit puts the hook's own environment first.
    ours = sys.prefix if "PRE_COMMIT" in environ else None
    if (active := environ.get("VIRTUAL_ENV")) and active != ours and (found := _python_in(active)):
        return found
    folders = [folder for folder in environ.get("PATH", "").split(os.pathsep) if os.path.dirname(folder) != ours]
    return next(filter(None, (_which(name, os.pathsep.join(folders)) for name in ("python", "python3"))), None)


def python_of(program: str, environ: Mapping[str, str]) -> str | None:
    """The program itself, or the interpreter on its first line, as with `torchrun`."""
    path = _which(program, environ.get("PATH"))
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
    return named and _which(named, environ.get("PATH"))


def read_packages(python: str, environ: Mapping[str, str], meanwhile: Callable[[], object] = tuple) -> Packages:
    """Versions come from the names of metadata folders, so no package is imported.

    `meanwhile` is work to do while another interpreter starts.
    """
    folders = _own_path() if _is_ours(python, environ) else _import_path(python, environ, meanwhile)
    versions: dict[str, str] = {}
    for folder in reversed(folders):  # the first on the path wins
        versions |= _versions_in(Path(folder))
    return Packages({name: Fact(version, "measured") for name, version in versions.items()}, complete=bool(folders))


def _is_ours(python: str, environ: Mapping[str, str]) -> bool:
    """Whether it would start just as this process did, so that asking it can be spared."""
    is_beside = os.path.dirname(python) == os.path.dirname(sys.executable)
    is_plain = not (sys.flags.isolated or sys.flags.no_site or sys.flags.ignore_environment)
    return (
        is_beside
        and is_plain
        and os.path.realpath(python) == os.path.realpath(sys.executable)
        and environ == os.environ
    )


def _own_path() -> list[str]:
    return sys.path if getattr(sys.flags, "safe_path", False) else sys.path[1:]  # the first is our script's folder


def _import_path(python: str, environ: Mapping[str, str], meanwhile: Callable[[], object]) -> list[str]:
    from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired

    try:
        child = Popen([python, "-c", _PRINT_PATH], env=dict(environ), stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL)
    except OSError:
        return []
    with child:
        try:
            meanwhile()
            answer = child.communicate(timeout=_PATIENCE_SECONDS)[0]
        except TimeoutExpired:
            return []
        finally:
            child.kill()
    lines = os.fsdecode(answer).splitlines() if child.returncode == 0 else []
    return [line.removeprefix(_MARK) for line in lines if line.startswith(_MARK)]


def _which(name: str, path: str | None) -> str | None:
    """`shutil` is slow to import, and a bare name on a POSIX path is simple."""
    if os.name != "posix" or "/" in name or not path:
        import shutil

        return shutil.which(name, path=path)
    places = (os.path.join(folder, name) for folder in path.split(os.pathsep))
    return next((place for place in places if os.path.isfile(place) and os.access(place, os.X_OK)), None)


def _python_in(prefix: str) -> str | None:
    return _which("python", os.pathsep.join(os.path.join(prefix, part) for part in ("bin", "Scripts", "")))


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
