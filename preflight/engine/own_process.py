"""The check of a trainer from inside it. The launcher has gone by then, so its variables speak for it."""

import os
import re
import sys
from collections.abc import Mapping

from preflight.core.fact import Fact
from preflight.core.records import replace
from preflight.core.secrets import hidden
from preflight.core.span import Source, Span
from preflight.engine.gate import Gate
from preflight.engine.result import Report
from preflight.engine.workspace import Options
from preflight.launch.context import Context
from preflight.launch.trace import Trace

_SIZES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_SIZES_A_NODE = ("LOCAL_WORLD_SIZE", "LOCAL_SIZE")  # of torchrun, and of deepspeed


def check_own_process(options: Options, config: str | None) -> Report:
    argv, way = [sys.executable, *sys.orig_argv[1:]], "name it, as in check(PATH, this_process=True)"
    gate = _Started(replace(options, python=sys.executable), argv, config, way_to_name=way)
    gate.check()
    gate.report.notices[:] = map(hidden, gate.report.notices)
    return gate.report


class _Started(Gate):
    def _follow(self, context: Context) -> tuple[Trace, Context]:
        return super()._follow(_as_launched(context, os.environ))


def _as_launched(context: Context, environ: Mapping[str, str]) -> Context:
    total, each = _count(environ, _SIZES), _count(environ, _SIZES_A_NODE)
    is_accelerate = any(name.startswith("ACCELERATE_") for name in environ)
    if total is None and not is_accelerate:
        return context
    # Of the launchers, only torchrun is known to leave sharding and precision to the trainer.
    is_torchrun = "TORCHELASTIC_RUN_ID" in environ and not is_accelerate
    context = replace(context, launcher="torchrun" if is_torchrun else "", unread_launcher=not is_torchrun)
    if total is None:
        return context
    if each is not None:
        if is_torchrun:  # another launcher may show each process only its own GPU
            stated = Source("<command>", f"{each.key}={each.value}", is_file=False)
            each = replace(each, span=Span(stated, 0, len(stated.text)))
        nodes = Fact(max(1, total.value // each.value), "measured", key=total.key)
        return context.stating({"parallel.processes": each, "parallel.nodes": nodes})
    # A single task may still start a process for each GPU, as Lightning does.
    return context.stating({"parallel.gpus": total}) if total.value > 1 else context


def _count(environ: Mapping[str, str], names: tuple[str, ...]) -> Fact[int] | None:
    name = next((name for name in names if re.fullmatch(r"[1-9][0-9]{0,8}", environ.get(name, ""))), None)
    return Fact(int(environ[name]), "measured", key=name) if name else None
