"""The torch that a project asks for, which stands in where the target does not say what is installed."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from preflight.core.fact import Fact, assume
from preflight.core.lazy import regex
from preflight.core.span import Source
from preflight.sources.errors import UnreadableError
from preflight.sources.load import load

_FILES = ("requirements.txt", "pyproject.toml", "setup.py", "environment.yml", "environment.yaml")
_PIN = regex(r"""(?m)^(?:[^#\n]{0,200}?[\s"'\[])?(?:torch ?==|pytorch ?==?) ?(\d{1,3}\.\d{1,3}(?:\.\d{1,3})?)""")


def pinned_torch(source: Source) -> Fact[str]:
    """From the nearest folder that names it, up to the top of the repository or the folder of the check."""
    here = Path.cwd()
    for folder in Path(os.path.abspath(source.name if source.is_file else "command")).parents:
        pins = {version: name for name in _FILES for version in _pins_in(folder / name)}
        if len(pins) == 1:
            version, name = pins.popitem()
            return assume(version, f"{os.path.relpath(folder / name)} pins it")
        if pins or folder == here or os.path.lexists(folder / ".git"):
            break
    return Fact.unknown()


def _pins_in(path: Path) -> tuple[str, ...]:
    with suppress(OSError, UnreadableError):
        return _read(path, path.stat().st_mtime_ns)
    return ()


@lru_cache(maxsize=64)  # a project's runs share them
def _read(path: Path, _changed_at: int) -> tuple[str, ...]:
    return tuple(_PIN.findall(load(path, "python").source.text))
