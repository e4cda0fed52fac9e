"""Facts that follow from others in every framework."""

import math
import os
import posixpath
import re
from pathlib import Path

from preflight.core.fact import Fact, assume, derive
from preflight.core.machine import Machine
from preflight.core.records import replace
from preflight.core.run import Run
from preflight.launch.files import Folder
from preflight.sources.paths import real_path


def derive_facts(run: Run, machine: Machine, start: Folder) -> None:
    _row_length(run)
    _batch(run)
    schedule = run.schedule
    if schedule.warmup_ratio.known:
        steps = derive(lambda ratio, steps: math.ceil(ratio * steps), schedule.warmup_ratio, schedule.steps)
        run.sheet.fill("schedule.warmup_steps", steps)
    run.sheet.fill("attention.cudnn", assume(True, "PyTorch's default; no code that was read switches it off"))
    run.sheet.fill("checkpoint.location", absolute_path(run.checkpoint.dir, machine, start))


def _row_length(run: Run) -> None:
    """A decoder takes the source and the target as one row."""
    source, target = run.data.seq_len, run.data.target_len
    if target.known and source.known and "source" in (source.key or "") and run.model.kind.get("") == "decoder":
        why = f"{source.spelling} plus {target.spelling}"
        run.data.seq_len = derive(int.__add__, source, target).assumed(why)


def _batch(run: Run) -> None:
    batch, parallel, fill = run.batch, run.parallel, run.sheet.fill
    replicas = derive(lambda gpus, split: max(1, gpus // split), parallel.gpus, parallel.model_split)
    if batch.per_node.known:
        fill("batch.total", derive(int.__mul__, batch.per_node, parallel.nodes))
    if batch.total.known:
        passes = derive(
            lambda total, micro, replicas: max(1, total // (micro * replicas)), batch.total, batch.micro, replicas
        )
        fill("batch.accumulation", passes)
        if passes.known and not (written := batch.accumulation).known:
            why = f"{written.spelling} was not read, so it is taken to make up the total"
            batch.accumulation = replace(passes.assumed(why), span=written.span, key=written.key)
        if run.dialect == "yolov5":  # with no device named, the machine says how many share the batch
            shares = derive(_product, batch.accumulation, replicas)
            fill("batch.micro", derive(lambda total, shares: max(1, total // shares), batch.total, shares))
    elif batch.token_budget.get(None):
        fill("batch.step_tokens", derive(_product, batch.token_budget, batch.accumulation, replicas))
    elif batch.size.known and not batch.micro.known:
        most = derive(_product, batch.size, batch.accumulation, replicas, run.data.seq_len)
        fill("batch.step_tokens", most.assumed(f"{batch.size.spelling} is taken to be one device's"))
    else:
        fill("batch.total", derive(_product, batch.micro, batch.accumulation, replicas))
    if not batch.token_budget.get(None):
        fill("batch.step_tokens", derive(_product, batch.total, run.data.seq_len))


def _product(*factors: int) -> int:
    return math.prod(factors)


def absolute_path(folder: Fact[str], machine: Machine, start: Folder) -> Fact[str]:
    written = folder.get("").replace("\0", "")
    if not written or re.match(r"\w+://", written):
        return derive(str, folder)
    if not (path := start.entered(written).path or ""):
        return Fact.unknown("checkpoint.location", reason="only running could tell the job's folder")
    if machine.local and start.volumes is None:
        return derive(lambda _: real_path(os.path.expanduser(path)), folder)
    if path.startswith("~"):
        return Fact.unknown("checkpoint.dir", reason="the target's home folder is unknown")
    is_built = folder.span is not None and path not in folder.span.text
    if is_built and start.volumes is None and Path(path).is_relative_to(os.getcwd()):
        path = os.path.relpath(path)  # on `$PWD` or `$0`, which were taken from this host
    workdir = Fact("/", "default") if path.startswith("/") else machine.workdir
    return derive(lambda _, workdir: posixpath.normpath(posixpath.join(workdir, path)), folder, workdir)
