"""Check, then dry-run: the steps that `preflight dry-run` and `preflight run` share."""

import os
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from preflight.core.document import Document
from preflight.core.machine import Machine
from preflight.core.records import dataclass, field, replace
from preflight.core.trial import Trial
from preflight.dryrun.planning import CannotDryRunError, Limits
from preflight.engine.discovery import Candidate
from preflight.engine.entry import Entry, make_entry
from preflight.engine.finding_runs import read_launches, with_script
from preflight.engine.judge import judge, judge_trial
from preflight.engine.result import Report
from preflight.engine.workspace import Options, Workspace
from preflight.launch.context import Context, Launch
from preflight.launch.follow import follow_command, follow_script
from preflight.launch.trace import Trace
from preflight.launch.words import command_line
from preflight.machine.packages import python_of
from preflight.resolve.jobs import Reading
from preflight.resolve.jobs.launched import without_config
from preflight.sources.load import format_of, load_required


@dataclass(eq=False)
class Gate:
    """One job on its way to a launch. Without a command, it is only a config on its way to a dry run."""

    options: Options
    argv: Sequence[str] = ()
    config: str | None = None
    report: Report = field(default_factory=Report)
    way_to_name: str = "see --config"  # a config that the command does not name

    def __post_init__(self) -> None:
        self._workspace = workspace = Workspace(self.options)
        # A .env among the arguments is taken to be one that the trainer loads.
        names = (word.rpartition("=")[2] for word in self.argv)
        own_files = [name for name in names if format_of(name) == "env" and os.path.isfile(name)]
        env, self._env_documents = workspace.environment([*self.options.env_files, *own_files], inherit=True)
        trace, innermost = self._follow(Context(env))
        self.report.notices += trace.notices
        # Which settings apply depends on the config, and which files are configs may depend on the settings' keys.
        path = Path(self.config) if self.config else None
        self._readings = read_launches(trace.launches, workspace, path, self.report.notices, is_gate=True)
        if not self._readings:
            self._readings = [without_config(innermost)]
            self.report.notices.append(
                f"{self.config} was not checked: it does not look like a training config"
                if self.config
                else "no training config was found in the command, so only the environment was checked; "
                + self.way_to_name
            )
        self._readings = with_script(self._readings, trace)
        first = _first_file(self._readings[0])
        self._name = self.config or (first.source.name if first else "the command")
        self._path = Path(self._name) if self.config or first else None

    def check(self) -> None:
        entries = [self._entry(number, self._machine(each)) for number, each in enumerate(self._readings, 1)]
        judge(entries, self.report, is_job=True)

    def dry_run(self, limits: Limits, progress: Callable[[str], None]) -> Trial:
        """Raises CannotDryRunError when no stand-in can be built."""
        from preflight.dryrun.trial import dry_run  # psutil is slow to import

        context = _context(self._readings[0])
        if not context.is_here:
            raise CannotDryRunError(f"{context.elsewhere or 'docker'} starts the job somewhere else")
        entry = self._first_run_here()
        if not entry.has_config:
            raise CannotDryRunError("there is no training config to build a stand-in from")
        trial = dry_run(entry.run, entry.machine, self._python_with_torch(context), limits, progress)
        return self._judged(entry, trial)

    def dry_run_command(self, limits: Limits, progress: Callable[[str], None], *, must_tell: bool = False) -> Trial:
        """Raises CannotDryRunError for a command that cannot be guarded.

        With `must_tell` it also raises where the dry run learnt nothing through no fault of the command's.
        """
        from preflight.dryrun.real.trial import dry_run_command

        entry = self._first_run_here()
        env = self._workspace.environment(self.options.env_files, inherit=True)[0].exported()
        trial = dry_run_command(self.argv, env, entry.run, entry.machine, limits, progress)
        if must_tell and (why := _why_silent(trial)):
            self.report.notices += [f"the dry run left {path} behind" for path in trial.left_behind]
            raise CannotDryRunError(why)
        return self._judged(entry, trial)

    def for_one_rank(self) -> tuple[Entry, str] | None:
        """The first run as it is on this host, and a Python with torch. None if the job starts somewhere else."""
        context = _context(self._readings[0])
        if not context.is_here:
            return None
        return self._first_run_here(), self._python_with_torch(context)

    def launch_environment(self) -> dict[str, str]:
        """The job gets the variables of `--env-file`, since it was checked with them."""
        env, _ = self._workspace.environment(self.options.env_files, inherit=True)
        for name in env.unknown_names():
            self.report.notices.append(f"{name} is not passed on from its file: only a shell can tell its value")
        return env.exported()

    def _first_run_here(self) -> Entry:
        return self._entry(1, self._workspace.machine("local"), final=True)

    def _judged(self, entry: Entry, trial: Trial) -> Trial:
        if len(self._readings) > 1:
            self.report.notices.append(f"of its {len(self._readings)} runs, only the first is dry-run")
        if entry.has_config and (estimate := entry.run.estimate).known:
            trial = replace(trial, estimated_bytes=estimate.value.device)
        judge_trial(entry, trial, self.report)
        return trial

    def _follow(self, context: Context) -> tuple[Trace, Context]:
        if self.config:
            document = load_required(self.config, Candidate(self.config, named=True).format)
            if document.format == "shell":
                return follow_script(document, context)
            context = replace(context, given_config=command_line([self.config])[0])
        trace, context = follow_command(command_line(self.argv), context) if self.argv else (Trace(), context)
        if (given := context.given_config) and not trace.launches:
            trace.add(Launch(given.cut(0, 0), (), replace(context, commands=(*context.commands, given.span))))
        return trace, context

    def _machine(self, reading: Reading) -> Machine:
        workspace = self._workspace
        if not _context(reading).elsewhere:  # the job starts here, whatever machine the settings plan for
            return workspace.machine(self.options.target or "local")
        machine = workspace.target(self._path, "none")
        return workspace.machine("none") if machine.local and not self.options.target else machine

    def _own_python(self, context: Context) -> str | None:
        return (
            python_of(context.python, self._workspace.environ) if context.python and not context.own_packages else None
        )

    def _python_with_torch(self, context: Context) -> str:
        """The job's. Where that is only our guess and lacks torch, the `torch` extra of our own install serves."""
        named = self._own_python(context)
        python = self._workspace.python(named) or sys.executable
        is_guess = not (self.options.python or named)
        if is_guess and self._workspace.packages(python).release("torch") is None and find_spec("torch"):
            self.report.notices.append(f"{python} has no torch, so the dry run used preflight's own; see --python")
            return sys.executable
        return python

    def _entry(self, number: int, machine: Machine, *, final: bool = False) -> Entry:
        reading, workspace = self._readings[number - 1], self._workspace
        context = _context(reading)
        is_known = self.options.python or (machine.local and not context.own_packages)
        return make_entry(
            workspace,
            self._name,
            self._path,
            reading,
            self._env_documents,
            machine,
            python=workspace.python(self._own_python(context)) if is_known else None,
            final=final or not machine.local or (bool(self.argv) and context.is_here),
            number=number,
        )


def _why_silent(trial: Trial) -> str:
    if trial.outcome == "stopped" and not trial.passed:
        return f"it was started, and stopped early: {trial.detail}"
    if trial.outcome in ("ended", "timed-out") and not trial.saw_torch:
        return "it was started, but did not import PyTorch, whose steps alone can be seen"
    return ""


def _context(reading: Reading) -> Context:
    return reading.job.context or Context()


def _first_file(reading: Reading) -> Document | None:
    """The script, or else the config."""
    documents = (*_context(reading).documents, *reading.job.files.read.values())
    return next((document for document in documents if document.format not in ("python", "env")), None)
