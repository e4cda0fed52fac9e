"""`--target`: local, none, a spec or a file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from preflight.catalog.gpus import find_gpu, gpu_names, size_in
from preflight.core.errors import PreflightError, did_you_mean
from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.machine import Gpu, Machine

GPUS_A_NODE = 8
_SPEC = regex(r"(?:(\d{1,6})\s*[x*\N{MULTIPLICATION SIGN}]\s*)?(.*)", re.IGNORECASE | re.DOTALL)


def find_target(target: str, folder: Path, environ: Mapping[str, str]) -> Machine:
    """`folder` is where the path of a machine file starts."""
    if target == "none":
        return Machine("none")
    if target == "local":
        from preflight.machine.local import probe_local

        return probe_local(environ)
    path = folder / os.path.expanduser(target)
    if os.path.isfile(path) or target.endswith(".toml") or "/" in target:
        from preflight.machine.read_file import read_machine_file  # pydantic is slow to import

        return read_machine_file(path)
    return _from_spec(target)


def declared_gpu(name: str) -> Gpu:
    """Raises ValueError for a name that says too little."""
    gpu = find_gpu(name)
    if gpu is None:
        hint = did_you_mean(name.upper(), gpu_names() + [known.split()[0] for known in gpu_names()])
        raise ValueError(f"unknown GPU `{name}`{hint}; for one that preflight lacks, add its size: `{name} 48GB`")
    return gpu


def _from_spec(spec: str) -> Machine:
    match = _SPEC.fullmatch(spec.strip())
    assert match, "the pattern takes any text"
    total, name = int(match[1] or 1), match[2]
    try:
        if total == 0 or name.lower() in ("", "cpu"):
            raise ValueError("it names no GPU; a machine without one is a file with `gpus = []`")
        gpu = declared_gpu(name)
    except ValueError as error:
        forms = "A target is local, none, a machine file, or a spec such as 4xH100 or 'M4 Max 64GB'."
        raise PreflightError(f"target `{spec}`: {error}\n{forms}") from None
    is_mac = gpu.vendor == "apple"
    a_node = 1 if is_mac else next(count for count in range(GPUS_A_NODE, 0, -1) if total % count == 0)
    machine = Machine(spec)
    machine.nodes = Fact(total // a_node, "set")
    machine.gpus = Fact((gpu,) * a_node, "set")
    if is_mac:
        machine.os = Fact("macos", "derived")
    if gpu.unified and (pool := size_in(name) or gpu.memory):
        machine.memory = Fact(pool, "set")
    return machine
