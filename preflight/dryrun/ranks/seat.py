"""Whether this process is one rank of several, and where they meet, as torchrun's or srun's variables say."""

import os
import re
from collections.abc import Mapping

from preflight.core.records import dataclass
from preflight.dryrun.planning import CannotDryRunError

_USUAL_PORT = 29500  # torchrun's
# SLURM numbers the batch script, salloc's shell and the like from here up. Steps that srun starts count from 0.
_SPECIAL_STEPS = 0xFFFFFFF0
_JOB_PORTS = range(20_000, 29_000)  # below those that Linux hands out by itself


@dataclass(frozen=True)
class Seat:
    rank: int
    world_size: int
    local_rank: int | None
    host: str
    port: int
    store_is_up: bool = False  # torchrun's agent holds it. Otherwise rank 0 does

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"


def find_seat(environ: Mapping[str, str]) -> Seat | None:
    """None for a process that is alone. Raises CannotDryRunError when the variables make no sense."""
    in_step = _number(environ, "SLURM_STEP_ID", _SPECIAL_STEPS) < _SPECIAL_STEPS
    # A batch script often exports RANK and WORLD_SIZE for the steps that it is about to start.
    in_batch_script = "SLURM_JOB_ID" in environ and not in_step and "LOCAL_RANK" not in environ
    if in_batch_script or _number(environ, "WORLD_SIZE", 2) < 2:
        return None
    local_rank = _number(environ, "LOCAL_RANK", -1)
    is_shell = "SLURM_PTY_PORT" in environ and os.isatty(0)  # of `srun --pty bash`
    if in_step and "TORCHELASTIC_RUN_ID" not in environ and not _ranked_within_step(environ):
        if is_shell:
            return None
        rank, world_size = _number(environ, "SLURM_PROCID", -1), _number(environ, "SLURM_STEP_NUM_TASKS", 1)
        local_rank = _number(environ, "SLURM_LOCALID", -1)
        host = environ.get("MASTER_ADDR") or first_host(environ.get("SLURM_STEP_NODELIST", ""))
        step = _number(environ, "SLURM_JOB_ID", 0) * 10 + _number(environ, "SLURM_STEP_ID", 0)
        port = _number(environ, "MASTER_PORT", _JOB_PORTS[step % len(_JOB_PORTS)])
    else:
        rank, world_size = _number(environ, "RANK", -1), _number(environ, "WORLD_SIZE", 1)
        host, port = environ.get("MASTER_ADDR", ""), _number(environ, "MASTER_PORT", _USUAL_PORT)
    if rank < 0 or world_size < 2 or not host:
        return None
    if rank >= world_size:
        raise CannotDryRunError(f"this process is rank {rank} of only {world_size}; look at RANK and WORLD_SIZE")
    if not 0 < port < 2**16:
        raise CannotDryRunError(f"MASTER_PORT is {port}, which is no port that ranks could meet on")
    store_is_up = environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    return Seat(rank, world_size, local_rank if local_rank >= 0 else None, host, port, store_is_up)


def first_host(nodes: str) -> str:
    """Of a SLURM list: `gpu[07-09,12],cpu1` begins with gpu07."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodes).partition(",")[0]


def _ranked_within_step(environ: Mapping[str, str]) -> bool:
    """Whether a launcher inside the step has numbered its own processes. If not, a RANK is the batch script's."""
    world_size = _number(environ, "WORLD_SIZE", 0)
    return "RANK" in environ and "LOCAL_RANK" in environ and world_size > _number(environ, "SLURM_STEP_NUM_TASKS", 1)


def _number(environ: Mapping[str, str], name: str, default: int) -> int:
    text = environ.get(name, "").strip()
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else default
