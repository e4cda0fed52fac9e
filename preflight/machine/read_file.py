"""Reads a machine file. Every key is optional, and a missing one is unknown."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from preflight.catalog.gpus import find_gpu, is_unified, size_in
from preflight.core.document import Node
from preflight.core.errors import PreflightError
from preflight.core.fact import Fact
from preflight.core.machine import Gpu, Machine, Mount, Packages, package_name
from preflight.core.records import replace
from preflight.core.span import Span
from preflight.core.units import parse_size
from preflight.machine.target import declared_gpu
from preflight.sources.load import load_own
from preflight.sources.validate import Schema, validate

Size = Annotated[int, BeforeValidator(parse_size)]
Room = Annotated[int, BeforeValidator(parse_size), Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(min_length=1)]


class GpuEntry(Schema):
    name: Name
    count: Annotated[int, Field(ge=1, le=1024)] = 1
    memory: Room | None = None
    used: Size = 0
    capability: Annotated[str, Field(pattern=r"^\d{1,3}\.\d$")] | None = None
    driver: str | None = None


class MountEntry(Schema):
    path: Name
    type: str | None = None
    free: Size | None = None


class MachineFile(Schema):
    nodes: Count | None = None
    os: Literal["linux", "macos", "windows"] | None = None
    os_version: str | None = None
    cpus: Count | None = None
    memory: Room | None = None
    memory_used: Size | None = None
    working_set: Room | None = None
    other_trainers: Annotated[int, Field(ge=0)] | None = None
    shm: Size | None = None
    network: str | None = None
    workdir: str | None = None
    driver_fault: str | None = None
    gpus: list[GpuEntry] | None = None
    packages: dict[str, str] = Field(default_factory=dict)
    mounts: list[MountEntry] | None = None


def read_machine_file(path: Path) -> Machine:
    document = load_own(path)
    stated = validate(MachineFile, document.root)
    nodes = document.root.children
    machine = Machine(document.source.name)
    for key in nodes.keys() - {"gpus", "packages", "mounts"}:
        machine.sheet[f"machine.{key}"] = Fact(getattr(stated, key), "written", nodes[key].span, key)
    if stated.gpus is not None:
        gpus: list[Gpu] = []
        for entry, node in zip(stated.gpus, nodes["gpus"].value, strict=True):
            gpus += [_gpu(entry, node)] * entry.count
        machine.gpus = Fact(tuple(gpus), "written", gpus[0].span if gpus else nodes["gpus"].span)
        if stated.gpus and gpus[0].unified and (pool := size_in(stated.gpus[0].name) or gpus[0].memory):
            machine.sheet.fill("machine.memory", Fact(pool, "derived", gpus[0].span))
    if stated.mounts is not None:
        pairs = zip(stated.mounts, nodes["mounts"].value, strict=True)
        mounts = (Mount(entry.path, entry.type, entry.free, _span_of(node, "type", "path")) for entry, node in pairs)
        machine.mounts = Fact(tuple(mounts), "written")
    versions = nodes["packages"].children if stated.packages else {}
    machine.packages = Packages(
        {package_name(name): Fact(node.value, "written", node.span, name) for name, node in versions.items()}
    )
    return machine


def _span_of(table: Node, *keys: str) -> Span:
    return next(table.children[key].span for key in keys if key in table.children)


def _gpu(entry: GpuEntry, node: Node) -> Gpu:
    # The name need not settle anything when the entry describes the card itself.
    described = entry.memory is not None or entry.capability is not None or entry.driver is not None
    look_up: Callable[[str], Gpu | None] = find_gpu if described else declared_gpu
    try:
        gpu = look_up(entry.name) or Gpu(entry.name, unified=is_unified(entry.name))
    except ValueError as error:
        raise PreflightError(f"{_span_of(node, 'name')}: {error}") from None
    major, _, minor = (entry.capability or "").partition(".")
    return replace(
        gpu,
        memory=entry.memory or gpu.memory,
        used=entry.used,
        capability=(int(major), int(minor)) if major else gpu.capability,
        driver=entry.driver,
        driver_span=_span_of(node, "driver", "name"),
        span=_span_of(node, "used", "name") if entry.used else _span_of(node, "name"),
    )
