"""From a program that a command starts to its job."""

from collections.abc import Collection, Iterator
from typing import Any

from preflight.core.document import Document
from preflight.core.fact import Fact
from preflight.core.records import replace
from preflight.dialects import dialect_named, dialect_of_program
from preflight.dialects.dialect import Dialect
from preflight.launch.accelerate import Accelerate, read_accelerate
from preflight.launch.context import Context, Launch
from preflight.launch.entry_code import EntryCode
from preflight.launch.files import Files
from preflight.launch.flags import read_flags
from preflight.launch.job import Job
from preflight.launch.launchers.slurm import in_another_job
from preflight.launch.own_parser import own_parser
from preflight.machine.visible import VISIBLE_DEVICES
from preflight.resolve.jobs import Reading, dialect_of, interpolated, unread_reason
from preflight.resolve.jobs.entry_file import entry_code, stated_by, unread_program, with_code
from preflight.resolve.jobs.layers import Layer, laid
from preflight.resolve.jobs.named_files import config_layers
from preflight.resolve.jobs.purpose import may_train, only_evaluates, submits_itself, surely_trains


def read_launch(launch: Launch, own_keys: Collection[str], *, here: bool, is_gated: bool) -> Iterator[Reading]:
    """Nothing for a program that does not train. `is_gated` says that the user has called it a training command."""
    context, program = launch.context, launch.program.shown
    flags = list(read_flags(launch.arguments))
    dialect = dialect_of_program(program)
    if not (dialect or is_gated or context.given_config or may_train(launch, flags)):
        return
    files = Files(context.folder, written=context.written, edited=context.edited)
    code = entry_code(launch, files)
    if code and code.yolo_runs:
        yield from (each._replace(job=replace(each.job, launch=launch)) for each in read_code(code, context, files))
        return
    layers = config_layers(flags, files, context.given_config, code, lambda each: dialect_of(each, own_keys))
    unread_config = unread_reason(files)
    is_broken = any(document.broken for document in files.read.values())
    if dialect is None:
        dialect = _recognised(layers, context, own_keys)
    if not is_broken and dialect is None and not surely_trains(launch, flags, code):
        return
    dialect = dialect or dialect_named("generic")
    config = laid(layers, dialect, context.commands[-1])
    if only_evaluates(config) and not is_gated:
        return
    if submits_itself(launch, flags, files):
        context = in_another_job(context, "submitit")
    job = _job(context, files, code, program, here=here)
    further = next((flag.values[0] for flag in flags if not flag.key and not flag.values[0].known), None)
    job = replace(
        job,
        config=None if is_broken else interpolated(config, dialect, job.env),
        launch=launch,
        own_parser=own_parser(code, launch) if code else None,
        unread_program=None if code else unread_program(launch, files),
        unread_config=unread_config,
        unread_flags=f"{further.shown} may set it" if further else "",
    )
    yield Reading(job, None if is_broken else dialect.name)


def read_code(code: EntryCode, context: Context, files: Files) -> Iterator[Reading]:
    """The runs whose config is the arguments of a call."""
    for config in code.yolo_runs:
        job = _job(
            replace(context, commands=(*context.commands, config.root.span)), files, code, "yolo train", here=False
        )
        rest = config.find("**")
        yield Reading(
            replace(job, config=config, unread_config=f"**{rest.span.text} was not read" if rest else ""), "ultralytics"
        )


def without_config(context: Context) -> Reading:
    """For a script or a command in which no training was found: its environment is still judged."""
    return Reading(Job(None, context.environment(), context=context), None)


def _job(context: Context, files: Files, code: EntryCode | None, program: str, *, here: bool) -> Job:
    context = context.among_others() if context.alongside else context
    is_accelerated = context.launcher == "accelerate"
    accelerate = read_accelerate(context, files, here=here) if is_accelerated else Accelerate()
    if accelerate.gpu_ids:
        context = context.exporting({VISIBLE_DEVICES: accelerate.gpu_ids})
    launcher = context.launcher or ("" if context.unread_launcher or " " in program or not program else "python")
    facts: dict[str, Fact[Any]] = {**context.facts, **accelerate.facts}
    place = context.commands[-1]
    facts |= {
        name: Fact(text, "derived", place)
        for name, text in (("job.program", program), ("job.launcher", launcher))
        if text
    }
    if code:
        facts, context = facts | stated_by(code), with_code(context, code)
    # A framework's own command is read as its config alone would be, unless it names a file for accelerate.
    is_unread = accelerate.unread and (" " not in program or bool(files.unread))
    return Job(
        None,
        context.environment(),
        files,
        program,
        launcher,
        facts,
        accelerate.settings,
        unread_launcher=context.unread_launcher or is_unread,
        context=context,
        doubt=context.doubt or files.doubt,
    )


def _recognised(layers: list[Layer], context: Context, own_keys: Collection[str]) -> Dialect | None:
    """The files tell first, since a flag or two can look like any framework's."""
    documents: list[Layer] = [layer for layer in layers if isinstance(layer, Document)]
    views = [documents, layers] if 0 < len(documents) < len(layers) else [layers]
    found = [dialect_of(laid(view, None, context.commands[-1]), own_keys) for view in views]
    trainers = [dialect for dialect in found if dialect and not dialect.companion]
    return next((dialect for dialect in trainers if dialect.name != "generic"), trainers[0] if trainers else None)
