"""A checkpoint on disk, as far as its headers tell."""

import os
from typing import Any, Literal

from preflight.core.fact import Fact
from preflight.core.records import dataclass

NEWEST = "latest"  # as `checkpoint.source`: the newest checkpoint in the run's own folder

# The program whose layout it has. `weights` is a model's alone, and `other` a layout that we do not know.
Layout = Literal["trainer", "deepspeed", "distributed", "lightning", "yolo", "weights", "other"]
Fault = Literal["cut", "corrupt", "missing", "pointer", "page"]
Use = Literal["named", "resumed", "initial"]


@dataclass(frozen=True)
class Damage:
    file: str
    fault: Fault
    problem: str  # completes a sentence that starts with the file's name
    certain: bool = True  # whether the file is certainly needed, and is not simply on another node


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """None is what the headers do not tell."""

    path: str
    layout: Layout = "other"
    files: tuple[str, ...] = ()  # those that were read
    damage: tuple[Damage, ...] = ()
    optimizer: bool | None = None  # whether it holds the optimizer's state
    step: int | None = None  # the steps done
    epoch: int | None = None  # the epochs done
    planned_epochs: int | None = None
    zero_ranks: int | None = None  # the processes over which ZeRO has split the optimizer's state
    newest_inside: str | None = None  # for a folder of checkpoints, which is none itself
    use: Use = "named"  # checked by itself, resumed from, or loaded as the first weights
    at: tuple[Fact[Any], ...] = ()  # the keys that name it

    def facts(self) -> list[Fact[Any]]:
        """What was read, for `preflight show`."""
        prefix = "initial" if self.use == "initial" else "saved"
        read = {name: getattr(self, name) for name in _SHOWN}
        read |= {
            "files": tuple(map(os.path.basename, self.files)) or None,
            "whole": not self.damage if self.files or self.damage else None,
        }
        return [Fact(value, "measured", name=f"{prefix}.{name}") for name, value in read.items() if value is not None]


_SHOWN = ("path", "layout", "optimizer", "step", "epoch", "planned_epochs", "zero_ranks")
