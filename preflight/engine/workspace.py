"""One invocation's options, and the settings, machines and packages that they lead to. Each is looked up once."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.errors import PreflightError
from preflight.core.fact import Fact
from preflight.core.machine import Machine, Packages, package_name
from preflight.core.records import dataclass, field, replace
from preflight.core.rule import Rule
from preflight.core.secrets import note_environment
from preflight.engine.given_facts import PACKAGE, given_fact
from preflight.engine.registry import expand, load_rules, load_usual_rules
from preflight.engine.settings import Project, Settings, find_settings_file
from preflight.machine.target import find_target
from preflight.sources.load import load_required
from preflight.sources.paths import forget_paths


@dataclass(frozen=True)
class Options:
    target: str | None = None
    env_files: Sequence[str] = ()
    facts: Mapping[str, object] = field(default_factory=dict)
    python: str | None = None
    settings_file: str | None = None
    isolated: bool = False
    select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    hook: bool = False
    more_rules: Sequence[Rule] = ()
    processes: int = 1  # above one, it may fork


class Workspace:
    def __init__(self, options: Options) -> None:
        if options.isolated and options.settings_file:
            raise PreflightError("--settings and --isolated exclude each other")
        if options.target == "":  # most likely a shell variable that was not set
            raise PreflightError("--target is empty")
        self.options = options
        self.environ = dict(os.environ)
        note_environment(self.environ)
        forget_paths()
        self._settings_files: dict[str, Path | None] = {}
        self._settings_file_of = lru_cache(maxsize=32)(self._find_settings_file)  # each file asks several times
        self._projects: dict[Path | None, Project] = {}
        self._flags: dict[Project, Settings] = {}
        self._machines: dict[tuple[str, Path], Machine] = {}
        self._packages: dict[str, Packages] = {}
        self._environments: dict[tuple[tuple[str, ...], bool], tuple[Environment, list[Document]]] = {}

    def project(self, path: Path | None = None) -> Project:
        """The project of a file, or of the working folder."""
        if (given := self.options.settings_file) or self.options.isolated:
            file = Path(given) if given else None
        else:
            file = self._settings_file_of(path)
        if file not in self._projects:
            project = _read_project(file)
            self._projects[file] = replace(project, rules=project.rules.with_more(self.options.more_rules))
        return self._projects[file]

    def _find_settings_file(self, path: Path | None) -> Path | None:
        return find_settings_file(os.path.abspath(os.path.dirname(path or "")), self._settings_files)

    def settings(self, path: Path | None = None) -> Settings:
        """Flags win over the file. Its target is left to `target`, since the two start from different folders."""
        project = self.project(path)
        if project not in self._flags:
            self._flags[project] = _settings_of_flags(self.options, project)
        return project.settings_for(path).then(self._flags[project])

    def ignores(self, path: Path | None) -> Callable[[str], frozenset[str]]:
        """For the runs of `path`, what overrides ignore in each file that they pull in. `--select` wins over that."""
        project = self.project(path)
        return lambda file: frozenset() if self.options.select else project.overridden(Settings(), file).ignore

    def with_files_unread(self) -> "Workspace":
        """For another check, after an edit. The machine is not probed again."""
        self._environments.clear()
        return self

    def target(self, path: Path | None, default: str) -> Machine:
        configured = self.project(path).settings_for(path).target
        if self.options.target or not configured:
            return self.machine(self.options.target or default)
        return self.machine(configured, self.project(path).folder)

    def machine(self, target: str, folder: Path = Path()) -> Machine:
        key = (target, Path() if target == "local" else folder)
        if key not in self._machines:
            self._machines[key] = find_target(target, folder, self.environ)
        return self._machines[key]

    def python(self, from_command: str | None = None) -> str | None:
        """The job's interpreter on this host."""
        return from_command if from_command and not self.options.python else self._usual_python

    @cached_property
    def _usual_python(self) -> str | None:
        from preflight.machine.interpreter import default_python
        from preflight.machine.packages import named_python

        return named_python(self.options.python, self.environ) if self.options.python else default_python(self.environ)

    def packages(self, python: str) -> Packages:
        from preflight.machine.packages import read_packages

        if python not in self._packages:
            self._packages[python] = read_packages(python, self.environ, meanwhile=load_usual_rules)
        return self._packages[python]

    def with_packages(self, machine: Machine, python: str | None, settings: Settings, *, final: bool) -> Machine:
        """The machine with the packages of `python`, if any, and with the versions that the user has given."""
        machine = machine.copy()
        if python is not None:
            machine.packages = self.packages(python)
        given = {
            package_name(name.removeprefix(PACKAGE)): Fact(str(fact.value), "set", fact.span, name)
            for name, fact in settings.facts.items()
            if name.startswith(PACKAGE)
        }
        is_guess = python is not None and not (final or self.options.python)
        doubt = "that of the Python at hand; --python names the job's" if is_guess else ""
        if given:
            machine.packages = replace(machine.packages, versions=machine.packages.versions | given)
        machine.packages = _doubted(machine.packages, doubt)
        return machine

    def environment(self, env_files: Sequence[str], *, inherit: bool) -> tuple[Environment, list[Document]]:
        key = (tuple(env_files), inherit)
        if key not in self._environments:
            env, documents = Environment(self.environ if inherit else {}), []
            for path in env_files:
                documents.append(load_required(path, "env", env.exported()))
                env = env.extended(documents[-1])
            self._environments[key] = env, documents
        return self._environments[key]


@lru_cache(maxsize=8)  # so that runs share what has been asked of it
def _doubted(packages: Packages, doubt: str) -> Packages:
    return replace(packages, doubt=doubt)


def _settings_of_flags(options: Options, project: Project) -> Settings:
    def names(selectors: Sequence[str]) -> frozenset[str]:
        return frozenset(name for selector in selectors for name in expand(selector, project.rules))

    try:
        facts = {name: given_fact(name, raw) for name, raw in options.facts.items()}
        return Settings(select=names(options.select) or None, ignore=names(options.ignore), facts=facts)
    except ValueError as error:
        raise PreflightError(str(error)) from None


def _read_project(file: Path | None) -> Project:
    if file is None:
        return Project(Path(), load_rules())
    from preflight.engine.settings_file import read_project

    return read_project(file)
