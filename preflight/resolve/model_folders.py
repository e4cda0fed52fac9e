"""Where a model's files may be on this host: a folder, or the Hugging Face cache. The network is never asked."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from preflight.core.environment import Environment
from preflight.core.lazy import regex
from preflight.core.span import Span
from preflight.launch.job import Job
from preflight.sources.paths import is_folder

# As huggingface_hub reads them: the first that is set wins, with this path below it.
_CACHE_VARIABLES = (
    ("HF_HUB_CACHE", ""),
    ("HUGGINGFACE_HUB_CACHE", ""),
    ("HF_HOME", "hub"),
    ("XDG_CACHE_HOME", "huggingface/hub"),
    ("HOME", ".cache/huggingface/hub"),
)
_HUB_ID = regex(r"(\w[\w.-]*/)?\w[\w.-]*")
_COMMIT_LENGTH = 40


def model_folders(name: str, near: Span | None, job: Job) -> Iterator[Path]:
    """The folders that the name may stand for, the likeliest first."""
    yield from job.files.folder.places(name.removesuffix("/config.json"), near, is_folder)
    if not _HUB_ID.fullmatch(name):
        return
    caches = [job.files.folder.on_host(cache) for cache in _caches(job.env)]
    # A Hub id is the same model everywhere, so our own cache serves a job that runs elsewhere.
    for cache in dict.fromkeys([*caches, *map(os.path.expanduser, _caches(Environment(os.environ)))]):
        repository = os.path.join(cache or "", "models--" + name.replace("/", "--"))
        if cache and is_folder(repository) and (snapshot := _snapshot(Path(repository))):
            yield snapshot


def _caches(env: Environment) -> Iterator[str]:
    def value_of(variable: str) -> str:
        return env.get(variable).get(None) or ""

    hub = next(
        (os.path.join(value_of(variable), below) for variable, below in _CACHE_VARIABLES if value_of(variable)),
        "~/.cache/huggingface/hub",
    )
    for cache in (value_of("TRANSFORMERS_CACHE"), hub):  # transformers 4 prefers its own variable
        if cache and "\0" not in cache:
            yield re.sub(r"\$\{?(\w+)\}?", lambda match: value_of(match[1]) or match[0], cache)


def _snapshot(repository: Path) -> Path | None:
    """That of the main branch, or else the only one: a download by commit leaves no ref."""
    with suppress(OSError, ValueError):
        snapshots = os.listdir(repository / "snapshots")
        if os.path.isfile(ref := repository / "refs" / "main"):
            with open(ref, encoding="ascii") as file:
                if (commit := file.read(_COMMIT_LENGTH).strip()) in snapshots:
                    return repository / "snapshots" / commit
        if len(snapshots) == 1:
            return repository / "snapshots" / snapshots[0]
    return None
