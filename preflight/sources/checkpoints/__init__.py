"""Checkpoints, read by their headers: at any size, without torch and without unpickling."""

import os
import re

from preflight.core.lazy import regex

SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".pth.tar")
TRAINER_STATE = "trainer_state.json"
TRAINER_FOLDER = regex(r"checkpoint-(\d+)")
# Each in the order in which transformers prefers them.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "adapter_model.safetensors",
    "adapter_model.bin",
)
_MARKS = regex(rf"{TRAINER_STATE}|global_step\d+|.*_model_states\.pt|.*\.distcp|(model|pytorch_model)-\d+-of-.*")


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def is_checkpoint(path: str) -> bool:
    """By names alone."""
    if not os.path.isdir(path):
        return path.endswith((*SUFFIXES, ".safetensors.index.json", ".bin.index.json"))
    return any(name in WEIGHTS or name == "lit_model.pth" or _MARKS.fullmatch(name) for name in names_in(path))


def newest_in(folder: str, pattern: re.Pattern[str] = TRAINER_FOLDER) -> str | None:
    """The subfolder with the highest step, which is the pattern's first group."""
    steps = {int(match[1]): name for name in names_in(folder) if (match := pattern.fullmatch(name))}
    paths = (os.path.join(folder, steps[step]) for step in sorted(steps, reverse=True))
    return next(filter(os.path.isdir, paths), None)
