"""Finds and reads the checkpoints that a run starts from. What is not on this host is passed over."""

import os
from typing import Any

from preflight.core.checkpoint import NEWEST, Checkpoint, Use
from preflight.core.fact import Fact, derive
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.launch.files import Folder, Unread
from preflight.launch.job import Job
from preflight.sources.checkpoints import SUFFIXES, TRAINER_FOLDER, names_in, newest_in
from preflight.sources.errors import UnreadableError

_STEP_FOLDER = regex(r"step-(\d+)")


def find_checkpoints(run: Run, job: Job) -> None:
    folder, checkpoint, model = job.files.folder, run.checkpoint, run.model
    output = _locate(folder, checkpoint.dir, exactly=True)
    newest = _newest(run, output) if output else None
    if newest:
        checkpoint.newest = derive(lambda _: newest, checkpoint.dir)
    is_newest = checkpoint.source.get(None) == NEWEST
    if resumed := newest if is_newest else _locate(folder, checkpoint.source):
        _read(run, job, resumed, "resumed", (checkpoint.source, checkpoint.dir if is_newest else checkpoint.resume))
    initial = _locate(folder, model.name) if model.pretrained.get(False) else None
    if initial and initial != resumed and (os.path.isdir(initial) or initial.endswith(SUFFIXES)):
        _read(run, job, initial, "initial", (model.name,))


def _locate(folder: Folder, name: Fact[Any], *, exactly: bool = False) -> str | None:
    """An output folder is looked for only where the job would write it: a namesake elsewhere is another run's."""
    places = folder.places(name.get("") or "", None if exactly else name.span, os.path.exists)
    return next(map(str, places), None)


def _newest(run: Run, output: str) -> str | None:
    if run.dialect not in ("torchtitan", "litgpt"):
        return newest_in(output, TRAINER_FOLDER)
    newest = newest_in(output, _STEP_FOLDER)
    # torchtitan passes over a save that never finished.
    return newest if newest and (run.dialect == "litgpt" or ".metadata" in names_in(newest)) else None


def _read(run: Run, job: Job, path: str, use: Use, keys: tuple[Fact[Any], ...]) -> None:
    from preflight.sources.checkpoints.folders import read_checkpoint, read_weights

    try:
        found: Checkpoint = read_weights(path) if use == "initial" and os.path.isdir(path) else read_checkpoint(path)
    except UnreadableError as error:
        job.files.unread.append(Unread(path, str(error)))
        return
    if use == "resumed" or found.files or found.damage:
        run.checkpoints.append(replace(found, use=use, at=keys))
