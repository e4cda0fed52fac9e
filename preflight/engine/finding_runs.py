"""The runs that one file describes."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.machine import Machine
from preflight.core.records import dataclass, field, replace
from preflight.engine.discovery import Candidate
from preflight.engine.workspace import Workspace
from preflight.launch.context import Context, Launch
from preflight.launch.files import Files
from preflight.launch.job import Job
from preflight.launch.trace import Trace
from preflight.resolve.jobs import Reading, read_file
from preflight.sources.errors import OtherKindError
from preflight.sources.load import load
from preflight.sources.paths import real_path
from preflight.sources.resemblance import is_json_lines, is_long_json_list, resembles_training_config

MOST_RUNS = 64  # of one script


@dataclass(eq=False)
class Found:
    item: Candidate
    machine: Machine
    env_documents: Sequence[Document]
    readings: list[Reading] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    is_idle_script: bool = False  # a script in which no training was found

    def pulled_in(self) -> set[str]:
        """The real paths of the other files of these runs. Dialects open some, so ask once they have read."""
        jobs = [reading.job for reading in self.readings]
        scripts = {document.source.name for job in jobs if job.context for document in job.context.documents}
        paths = {*map(real_path, scripts), *(path for job in jobs for path in job.files.read)}
        return paths - {self.item.real_path} if len(paths) > 1 else set()


def find_runs(workspace: Workspace, item: Candidate, env_files: Sequence[str]) -> Found:
    """Raises UnreadableError, which is an OtherKindError for a file that is none of ours."""
    path, format = Path(item.path), item.format
    if path.name in ("preflight.toml", "pyproject.toml"):  # their `facts` would pass for a config's keys
        raise OtherKindError("it holds settings, not a training config")
    if format == "checkpoint":
        return _read_checkpoint(item, workspace)
    if format == "json" and not item.named and is_long_json_list(item.path):
        raise OtherKindError("it holds data")
    document = load(item.path, format)
    if format == "python" and "ultralytics" not in document.source.text:
        raise OtherKindError(_NOT_A_CALL)
    machine = workspace.target(path, "none" if workspace.options.hook else "local")
    env_files = [item.path, *workspace.options.env_files] if format == "env" else env_files
    env, env_documents = workspace.environment(env_files, inherit=machine.local)
    found = Found(item, machine, env_documents)
    if format == "env":
        found.readings = [Reading(Job(None, _env_alone(found, env, workspace)), None)]
    elif format == "shell":
        _read_script(found, document, env, workspace)
    elif format == "python":
        found.readings = _read_python(document, env)
    else:
        found.readings = [_read_config(item, document, env, workspace)]
    return found


_NOT_A_CALL = "a Python file is read only for Ultralytics' .train(...), or through a command that starts it"


def read_launches(
    launches: Sequence[Launch], workspace: Workspace, path: Path | None, notices: list[str], *, is_gate: bool
) -> list[Reading]:
    from preflight.resolve.jobs.launched import read_launch

    keys = workspace.settings(path).keys
    readings: list[Reading] = []
    for launch in launches:
        context = launch.context
        if len(readings) >= MOST_RUNS:
            notices.append(f"{path or 'the command'} starts more than {MOST_RUNS} runs; the rest were not checked")
            break
        is_gated = is_gate and not any(document.format == "shell" for document in context.documents)
        readings += read_launch(launch, keys, here=is_gate and context.is_here, is_gated=is_gated)
    for job in (reading.job for reading in readings):
        # An absolute path is often a cluster's, and is missed only where the job is about to start.
        if job.unread_program and job.launch and (is_gate or not job.launch.program.text.startswith(("/", "~"))):
            source, file = job.launch.program.span.source, job.unread_program
            name = source.name if source.is_file else "the command"
            notice = f"{name} starts {file.name}, which was not read: {file.cause}"
            notices += [] if notice in notices else [notice]
    return readings


def with_script(readings: list[Reading], trace: Trace) -> list[Reading]:
    first, *rest = readings
    script = trace.script(each.job.context for each in readings if each.job.context and each.job.launch)
    return [first._replace(job=replace(first.job, script=script)), *rest]


def _read_config(item: Candidate, document: Document, env: Environment, workspace: Workspace) -> Reading:
    if not document.broken:
        if reading := read_file(document, env, workspace.settings(Path(item.path)).keys):
            return reading
    elif (item.named and not workspace.options.hook and not is_json_lines(document)) or resembles_training_config(
        document
    ):
        files = Files()
        files.add(document)
        return Reading(Job(None, env, files), None)
    raise OtherKindError("it does not look like a training config")


def _env_alone(found: Found, env: Environment, workspace: Workspace) -> Environment:
    """One that holds shell code can only be sourced, so it is followed as a script is."""
    from preflight.sources.env import is_template

    document, *others = found.env_documents
    if not document.root.doubt or document.problems or is_template(document.source):
        return env
    from preflight.launch.follow import follow_env_file

    at_end = follow_env_file(document, Context(workspace.environment((), inherit=found.machine.local)[0]))
    return reduce(Environment.extended, others, at_end.environment()) if at_end else env


def _read_checkpoint(item: Candidate, workspace: Workspace) -> Found:
    from preflight.sources.checkpoints.folders import read_checkpoint

    if workspace.options.hook:  # what is committed is often a pointer, by design
        raise OtherKindError("a checkpoint is no config")
    checkpoint = read_checkpoint(item.path)
    if not (checkpoint.files or checkpoint.damage):
        raise OtherKindError("it holds no checkpoint that could be read")
    job = Job(None, Environment(), checkpoints=(checkpoint,))
    return Found(item, workspace.machine("none"), (), [Reading(job, None)])


def _read_script(found: Found, document: Document, env: Environment, workspace: Workspace) -> None:
    from preflight.launch.follow import follow_script
    from preflight.launch.refusals import mentions_training
    from preflight.resolve.jobs.launched import without_config

    trace, at_end = follow_script(document, Context(env))
    found.notices = trace.notices
    found.readings = read_launches(trace.launches, workspace, Path(found.item.path), found.notices, is_gate=False)
    if not found.readings:
        found.readings, found.is_idle_script = [without_config(at_end)], True
    found.readings = with_script(found.readings, trace)
    script = found.readings[0].job.script
    if script and (script.glued or any(mentions_training(fault.span.source.text) for fault in script.faults)):
        found.is_idle_script = False  # the fault may be why none was found
    elif trace.is_switched_off:
        found.is_idle_script = False  # its notice is due in a folder too
    elif found.is_idle_script:
        found.notices.append(f"no training command was found in {found.item.path}, so only what it exports was checked")


def _read_python(document: Document, env: Environment) -> list[Reading]:
    from preflight.launch.entry_code import read_entry_code
    from preflight.resolve.jobs.launched import read_code

    files = Files()
    if readings := list(read_code(read_entry_code(files.add(document)), Context(env), files)):
        return readings
    raise OtherKindError(_NOT_A_CALL)
