"""Facts that follow from others in every framework."""

import math
import os
import posixpath
import re

from preflight.core.fact import Fact, assume, derive
from preflight.core.machine import Machine
from preflight.core.run import Run


def derive_facts(run: Run, machine: Machine) -> None:
    _batch(run)
    schedule = run.schedule
    if schedule.warmup_ratio.known:
        steps = derive(lambda ratio, steps: math.ceil(ratio * steps), schedule.warmup_ratio, schedule.steps)
        run.sheet.fill("schedule.warmup_steps", steps)
    run.sheet.fill("attention.cudnn", assume(True, "PyTorch's default; the trainer's code is not read"))
    run.sheet.fill("checkpoint.location", _location(run, machine))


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


def _location(run: Run, machine: Machine) -> Fact[str]:
    folder = run.checkpoint.dir
    path = folder.get("")
    if not path or re.match(r"\w+://", path):
        return derive(str, folder)
    if machine.local:
        return derive(lambda _: os.path.realpath(os.path.expanduser(path.replace("\0", ""))), folder)
    if path.startswith("~"):
        return Fact.unknown("checkpoint.dir", reason="the target's home folder is unknown")
    start = Fact("/", "default") if path.startswith("/") else machine.workdir
    return derive(lambda path, start: posixpath.normpath(posixpath.join(start, path)), folder, start)
