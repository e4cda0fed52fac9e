"""One training job, before its config is interpreted."""

from collections.abc import Mapping
from typing import Any

from preflight.core.checkpoint import Checkpoint
from preflight.core.document import Document
from preflight.core.environment import Environment
from preflight.core.fact import Fact
from preflight.core.records import dataclass, field
from preflight.core.script import OwnParser, Script
from preflight.launch.context import Context, Launch
from preflight.launch.files import Files, Unread


@dataclass(frozen=True, eq=False)
class Job:
    config: Document | None  # as the trainer will see it: its files merged, and the flags laid over them
    env: Environment
    files: Files = field(default_factory=Files)
    # A script as written, a module, or a framework's command and its verbs: `trl dpo`. Empty for a config alone.
    program: str = ""
    # What starts the processes: torchrun, accelerate, deepspeed, srun, mpirun, or `python` for none. Empty if unknown.
    launcher: str = ""
    facts: Mapping[str, Fact[Any]] = field(default_factory=dict)  # what the launchers and the entry script state
    accelerate: Document | None = None  # accelerate's own file, with the flags of `accelerate launch` over it
    unread_launcher: bool = False  # whether a launcher's own settings, which we have not read, shape the run
    context: Context | None = None  # for a job that a command starts
    launch: Launch | None = None  # as `Context.alongside` knows it
    checkpoints: tuple[Checkpoint, ...] = ()  # one that is checked by itself
    script: Script | None = None  # on the first run of one, so that it is judged once
    own_parser: OwnParser | None = None
    unread_program: Unread | None = None  # the Python file that it starts, where that should be here
    doubt: str = ""  # why it may not run as we read it, so that no finding on it is an error
    unread_config: str = ""  # why any key that we do not see may be set after all
    unread_flags: str = ""  # the same, where there most likely is none
