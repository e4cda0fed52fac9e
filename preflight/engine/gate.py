"""Check, then dry-run: the steps that `preflight dry-run` and `preflight run` share."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from preflight.core.machine import Machine
from preflight.core.trial import Trial
from preflight.dryrun.planning import CannotDryRunError, Limits
from preflight.engine.command_job import find_configs, merged
from preflight.engine.entry import Entry, dialect_of, make_entry
from preflight.engine.judge import judge, judge_trial
from preflight.engine.result import Report
from preflight.engine.workspace import Options, Workspace
from preflight.launch.command import Command, read_command
from preflight.launch.job import Job
from preflight.sources.load import format_of


@dataclass(eq=False)
class Gate:
    """One job on its way to a launch. Without a command, it is only a config on its way to a dry run."""

    options: Options
    argv: Sequence[str] = ()
    config: str | None = None
    report: Report = field(default_factory=Report)

    def __post_init__(self) -> None:
        self._workspace = workspace = Workspace(self.options)
        self._command = command = read_command(self.argv, workspace.environ) if self.argv else Command()
        configs = find_configs(workspace, command, self.config, self.report.notices)
        self._path = Path(configs[0].source.name) if configs else None
        self._name = self.config or (configs[0].source.name if configs else "the command")

        own_files = [file.path for file in command.files if format_of(file.path) == "env" and os.path.isfile(file.path)]
        env, env_documents = workspace.environment([*self.options.env_files, *own_files], inherit=not command.elsewhere)
        if command.variables:
            env = env.extended(command.variables)
        self._documents = [*configs, *env_documents]
        config = merged(configs, command)
        self._dialect = dialect_of(config, workspace.settings(self._path)) if config else None
        self._job = Job(
            config,
            env,
            facts={"parallel.processes": command.processes, "parallel.nodes": command.nodes},
            unread_launcher=command.unread_launcher,
        )

    def check(self) -> None:
        workspace, elsewhere = self._workspace, self._command.elsewhere
        if elsewhere:
            machine = workspace.target(self._path, "none")
            machine = workspace.machine("none") if machine.local and not self.options.target else machine
        else:  # the job starts here, whatever machine the settings plan for
            machine = workspace.machine(self.options.target or "local")
        final = not machine.local or (bool(self.argv) and not elsewhere)
        judge(self._entry(machine, final=final), self.report, is_job=True)

    def dry_run(self, limits: Limits, progress: Callable[[str], None]) -> Trial:
        """Raises CannotDryRunError when no stand-in can be built."""
        from preflight.dryrun.trial import dry_run  # psutil is slow to import

        if program := self._command.elsewhere:
            raise CannotDryRunError(f"{program} starts the job somewhere else")
        entry = self._entry(self._workspace.machine("local"), final=True)
        if not entry.has_config:
            raise CannotDryRunError("there is no training config to build a stand-in from")
        trial = dry_run(entry.run, entry.machine, self._python_with_torch(), limits, progress)
        judge_trial(entry, trial, self.report)
        return trial

    def launch_environment(self) -> dict[str, str]:
        """The job gets the variables of `--env-file`, since it was checked with them."""
        env, _ = self._workspace.environment(self.options.env_files, inherit=True)
        for name in env.unknown_names():
            self.report.notices.append(f"{name} is not passed on from its file: only a shell can tell its value")
        return env.exported()

    def _python_with_torch(self) -> str:
        """The job's. Where that is only our guess and lacks torch, the `torch` extra of our own install serves."""
        python = self._workspace.python(self._command.python) or sys.executable
        is_guess = not (self.options.python or self._command.python)
        if is_guess and self._workspace.packages(python).release("torch") is None and find_spec("torch"):
            self.report.notices.append(f"{python} has no torch, so the dry run used preflight's own; see --python")
            return sys.executable
        return python

    def _entry(self, machine: Machine, *, final: bool) -> Entry:
        command, workspace = self._command, self._workspace
        is_known = self.options.python or (machine.local and not command.python_manager)
        python = workspace.python(command.python) if is_known else None
        return make_entry(
            workspace,
            self._name,
            self._path,
            self._job,
            self._dialect,
            self._documents,
            machine,
            python=python,
            final=final,
        )
