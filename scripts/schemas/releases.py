"""A package's releases, fetched with pip from whichever index pip is set up to use."""

import re
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path

Release = tuple[int, ...]

_READ = (".py", "default.yaml")


def _pip(*arguments: str) -> str:
    command = [sys.executable, "-m", "pip", *arguments, "--ignore-requires-python", "--disable-pip-version-check"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _number(version: str) -> Release:
    return tuple(map(int, version.split(".")))


def chosen(package: str, oldest: str, series: Callable[[Release], object]) -> list[str]:
    """The first release of each series from `oldest` on, and the newest of all."""
    listed = _pip("index", "versions", package).partition("Available versions:")[2].splitlines()[0]
    versions = sorted((each for each in listed.replace(",", " ").split() if re.fullmatch(r"[\d.]+", each)), key=_number)
    first: dict[object, str] = {}
    for version in versions:
        if _number(version) >= _number(oldest):
            first.setdefault(series(_number(version)), version)
    return list(dict.fromkeys([*first.values(), versions[-1]]))


def download(package: str, version: str, cache: Path) -> Path:
    folder = cache / f"{package}-{version}"
    if not any(folder.glob("*")):
        # Without isolation, since some source releases would install torch only to state their metadata.
        _pip("download", "--no-deps", "--no-build-isolation", "--dest", str(folder), f"{package}=={version}")
    return next(folder.iterdir())


def sources(archive: Path, wanted: str) -> dict[str, str]:
    """The text of the files whose path within the package matches."""

    def is_wanted(path: str) -> bool:
        return path.endswith(_READ) and bool(re.fullmatch(wanted, path))

    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            return {name: wheel.read(name).decode() for name in wheel.namelist() if is_wanted(name)}
    found = {}
    with tarfile.open(archive) as sdist:
        for member in sdist:
            name = member.name.partition("/")[2].removeprefix("src/")
            if is_wanted(name) and (file := sdist.extractfile(member)):
                found[name] = file.read().decode()
    return found


def _git(clone: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", clone, *arguments], check=True, capture_output=True, text=True).stdout


def day_of(clone: Path, commit: str) -> str:
    return _git(clone, "show", "--no-patch", "--format=%cd", "--date=format:%Y.%m.%d", commit).strip()


def committed(clone: Path, commit: str, wanted: str) -> dict[str, str]:
    """The same as `sources`, from a commit."""
    paths = _git(clone, "ls-tree", "-r", "--name-only", commit).splitlines()
    return {path: _git(clone, "show", f"{commit}:{path}") for path in paths if re.fullmatch(wanted, path)}
