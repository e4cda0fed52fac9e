"""Which files to look at."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from preflight.core.document import Document
from preflight.core.errors import PreflightError
from preflight.sources.load import format_of

_SKIPPED_FOLDERS = re.compile(r"\..+|node_modules|__pycache__|site-packages|wandb|mlruns|lightning_logs|checkpoint-\d+")

# A file that does not parse has no keys, so its lines must tell whether it is meant to be a training config.
_TRAINING_WORDS = (
    r"\w*(\blr|_lr|learning_rate)",
    r"\w*(batch_size|micro_bs|max_tokens)\w*",
    r"\w*warmup\w*",
    r"\w*(epochs|(max|total|train)_steps)",
    r"optim(izer)?",
    r"(name_model|model_name_or_path|base_model)",
)


@dataclass(frozen=True)
class Candidate:
    path: str
    named: bool  # given by name, rather than found in a folder


def candidates(paths: Iterable[str]) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise PreflightError(f"{path}: there is no such file or folder")
        if os.path.isdir(path):
            for file in _walk(path):
                found.setdefault(os.path.abspath(file), Candidate(file, named=False))
        else:
            found[os.path.abspath(path)] = Candidate(path, named=True)
    return list(found.values())


def resembles_training_config(document: Document) -> bool:
    text = document.source.text
    keys = "\n".join(re.findall(r"""(?m)(?:^|[{,])[ \t]*["']?([\w.-]{1,64})["']?[ \t]*[:=]""", text))
    is_template = re.search(r"(?m)^[ \t]*\{[{%]|[:=][ \t]*\{\{", text)
    return not is_template and sum(bool(re.search(f"(?mi)^{words}$", keys)) for words in _TRAINING_WORDS) >= 2


def _walk(top: str) -> Iterator[str]:
    for folder, subfolders, files in os.walk(top):
        if "pyvenv.cfg" in files and folder != top:
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not _SKIPPED_FOLDERS.fullmatch(name))
        readable = (name for name in sorted(files) if format_of(name))
        yield from (os.path.normpath(os.path.join(folder, name)) for name in readable)
