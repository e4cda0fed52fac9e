"""Finds the config among a command's arguments."""

from pathlib import Path

from preflight.core.document import Document
from preflight.engine.discovery import resembles_training_config
from preflight.engine.entry import dialect_of
from preflight.engine.workspace import Workspace
from preflight.launch.command import Command
from preflight.launch.overrides import shares_keys, with_file, with_flags
from preflight.sources.errors import UnreadableError
from preflight.sources.load import format_of, load, load_required


def find_configs(workspace: Workspace, command: Command, given: str | None, notices: list[str]) -> list[Document]:
    """The config, then the later files that override some of its keys."""
    if given is not None:
        return [_given_config(workspace, given, notices)]
    configs: list[Document] = []
    for file in command.files:
        if format_of(file.path) == "env":
            continue
        try:
            document = load(file.path)
        except UnreadableError as error:
            if file.as_config:
                notices.append(f"{file.path} was not checked: {error}")
            continue
        if document.broken:
            wanted = file.as_config or resembles_training_config(document)
        elif configs:
            wanted = shares_keys(configs[0], document)
        else:
            wanted = dialect_of(document, workspace.settings(Path(file.path))) is not None
        if wanted:
            configs.append(document)
    if not configs:
        notices.append("no training config was found in the command, so only the environment was checked; see --config")
    return configs


def merged(configs: list[Document], command: Command) -> Document | None:
    """The config as the trainer will see it."""
    if not configs or any(config.broken for config in configs):
        return None
    config, *later = configs
    for document in later:
        config = with_file(config, document)
    return with_flags(config, command.settings)


def _given_config(workspace: Workspace, path: str, notices: list[str]) -> Document:
    document = load_required(path)
    if not document.broken and dialect_of(document, workspace.settings(Path(path))) is None:
        notices.append(f"{path} was not checked: it does not look like a training config")
    return document
