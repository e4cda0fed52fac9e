"""Finds the usual Python, and asks one where it imports from. preflight is often installed apart, as by pipx."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subprocess import Popen

_PATIENCE_SECONDS = 10
_MARK = "preflight-path:"
# Imports nothing, so no file in the working folder can be picked up in a module's place.
_PRINT_PATH = f"import sys\nfor p in sys.path: p and print({_MARK!r} + p)"

_asked_early: "dict[tuple[int, str], Popen[bytes] | None]" = {}  # by our process, since a fork cannot wait for it


def default_python(environ: Mapping[str, str]) -> str | None:
    """What `python` would start in the user's shell."""
    # pre-commit puts the hook's own environment first.
    ours = sys.prefix if "PRE_COMMIT" in environ else None
    if (active := environ.get("VIRTUAL_ENV")) and active != ours and (found := python_in(active)):
        return found
    folders = [folder for folder in environ.get("PATH", "").split(os.pathsep) if os.path.dirname(folder) != ours]
    return next(filter(None, (which(name, os.pathsep.join(folders)) for name in ("python", "python3"))), None)


def ask_usual_python_early(environ: Mapping[str, str]) -> None:
    """So that it answers while we start."""
    if (python := default_python(environ)) and not _is_ours(python, environ):
        _asked_early[os.getpid(), python] = _ask(python, environ)


def stop_asking() -> None:
    """End the Python whose answer was not needed after all."""
    while _asked_early:
        if child := _asked_early.popitem()[1]:
            with child:
                child.kill()


def import_path(python: str, environ: Mapping[str, str], meanwhile: Callable[[], object]) -> list[str]:
    """Empty if it does not say."""
    if _is_ours(python, environ):
        return _own_path()
    from subprocess import TimeoutExpired

    if (child := _asked_early.pop((os.getpid(), python), None) or _ask(python, environ)) is None:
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


def _ask(python: str, environ: Mapping[str, str]) -> "Popen[bytes] | None":
    from subprocess import DEVNULL, PIPE, Popen

    try:
        return Popen(
            [_behind_pyenv(python, environ) or python, "-c", _PRINT_PATH],
            env=dict(environ),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=DEVNULL,
        )
    except OSError:
        return None


def _behind_pyenv(shim: str, environ: Mapping[str, str]) -> str | None:
    """What pyenv's shim would start, which takes it longer than a whole check. None wherever that is not plain."""
    shims, name = os.path.split(shim)
    root = os.path.dirname(shims)
    if os.path.basename(shims) != "shims" or root != environ.get("PYENV_ROOT", os.path.expanduser("~/.pyenv")):
        return None
    version = environ.get("PYENV_VERSION") or _pyenv_file(root, environ)
    python = os.path.join(root, "versions", version, "bin", name)
    is_plain = version[:1].isalnum() and "/" not in version and "PYENV_DIR" not in environ
    return python if is_plain and os.path.isfile(python) else None


def _pyenv_file(root: str, environ: Mapping[str, str]) -> str:
    """The first word of the nearest `.python-version`, or else of the global one."""
    here = environ.get("PWD", "")  # a shell goes up through the links by which it came
    parts = (here if os.path.isabs(here) and os.path.realpath(here) == os.getcwd() else os.getcwd()).split(os.sep)
    nearest_first = (os.sep.join([*parts[:depth], ".python-version"]) for depth in range(len(parts), 0, -1))
    path = next(filter(os.path.isfile, nearest_first), os.path.join(root, "version"))
    with suppress(OSError, IndexError), open(path, "rb") as file:
        return os.fsdecode(file.read(1024).split()[0])
    return ""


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


def which(name: str, path: str | None) -> str | None:
    """`shutil` is slow to import, and a bare name on a POSIX path is simple."""
    if os.name != "posix" or "/" in name or not path:
        import shutil

        return shutil.which(name, path=path)
    places = (os.path.join(folder, name) for folder in path.split(os.pathsep))
    return next((place for place in places if os.path.isfile(place) and os.access(place, os.X_OK)), None)


def python_in(prefix: str) -> str | None:
    return which("python", os.pathsep.join(os.path.join(prefix, part) for part in ("bin", "Scripts", "")))
