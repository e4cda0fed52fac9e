"""The machine that a run will use, measured or declared."""

import re
from functools import lru_cache
from pathlib import PurePosixPath

from preflight.core.fact import Fact
from preflight.core.records import dataclass, field
from preflight.core.sheet import Group, Sheet, Slot, computed
from preflight.core.span import Span
from preflight.core.units import parse_size
from preflight.core.values import count, one_of, text, whole


@dataclass(frozen=True)
class Gpu:
    """None stands for unknown."""

    name: str
    vendor: str = "nvidia"  # nvidia, amd or apple
    memory: int | None = None
    used: int = 0  # held by other processes
    capability: tuple[int, int] | None = None
    driver: str | None = None
    unified: bool = False  # shares one pool with the host
    uuid: str | None = None
    span: Span | None = field(default=None, compare=False)
    driver_span: Span | None = field(default=None, compare=False)

    @property
    def device(self) -> str:
        """PyTorch's name for it. ROCm builds say `cuda` too."""
        return "mps" if self.vendor == "apple" else "cuda"


@dataclass(frozen=True)
class Mount:
    path: str
    type: str | None = None
    free: int | None = None
    span: Span | None = field(default=None, compare=False)


def best_device(gpus: tuple[Gpu, ...]) -> str:
    return gpus[0].device if gpus else "cpu"


@lru_cache(maxsize=1024)
def package_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@lru_cache(maxsize=1024)
def release(version: str) -> tuple[int, ...]:
    """`2.11.0+cu128` is (2, 11, 0). Always three parts."""
    match = re.match(r"\d{1,9}(\.\d{1,9})*", version)
    parts = [int(part) for part in match[0].split(".")] if match else []
    return tuple([*parts, 0, 0, 0][:3])


@dataclass(frozen=True, eq=False)
class Packages:
    """Versions in the job's Python. The empty string is known to be absent."""

    versions: dict[str, Fact[str]] = field(default_factory=dict)
    complete: bool = False  # whether a package that is not listed is absent, rather than unknown
    doubt: str = ""  # why the Python that was looked into may not be the job's
    _asked: dict[str, Fact[str]] = field(default_factory=dict, init=False, repr=False)

    def get(self, name: str) -> Fact[str]:
        name = package_name(name)
        if name not in self._asked:
            fact = self.versions.get(name, Fact("", "measured" if self.complete else None))
            fact = fact.assumed(self.doubt) if self.doubt and fact.origin == "measured" else fact
            self._asked[name] = fact.named(f"packages.{name}", f"the version of {name}")
        return self._asked[name]

    def release(self, name: str) -> tuple[int, ...] | None:
        """None when the version is unknown, or the package is not installed yet."""
        version = self.get(name).get("")
        return release(version) if version else None


class Machine(Group):
    """Sizes are bytes. Sizes and counts are those of one node."""

    __slots__ = ("__weakref__", "all_gpus", "final", "label", "local", "packages")  # `__dict__` is the sheet's
    prefix = "machine"
    nodes = Slot(count, "the number of nodes")
    os = Slot(one_of("linux", "macos", "windows"), "the operating system")
    os_version = Slot(text, "its version")
    cpus = Slot(count, "the usable CPUs")
    memory = Slot(parse_size, "the usable RAM")
    memory_used = Slot(parse_size, "the RAM that others hold")
    working_set = Slot(parse_size, "Metal's share of the RAM")
    other_trainers = Slot(whole, "the training processes already running")
    shm = Slot(parse_size, "the size of /dev/shm")
    network = Slot(text, "the speed between nodes")
    workdir = Slot(text, "the job's folder")
    driver_fault = Slot(text, "what is wrong with the GPU driver")
    gpus = Slot[tuple[Gpu, ...]](computed, "the GPUs that the job can see")
    mounts = Slot[tuple[Mount, ...]](computed, "the mounted file systems")

    def __init__(self, label: str, *, local: bool = False, sheet: Sheet | None = None) -> None:
        super().__init__(sheet or Sheet())
        self.label = label
        self.local = local  # this very host, so its paths can be looked up
        self.packages = Packages()
        self.final = not local  # whether the job will certainly run here, rather than only being checked here
        self.all_gpus: Fact[tuple[Gpu, ...]] = Fact.unknown("machine.gpus")  # before CUDA_VISIBLE_DEVICES hides any

    def copy(self) -> "Machine":
        twin = Machine(self.label, local=self.local, sheet=self.sheet.copy())
        twin.packages, twin.final, twin.all_gpus = self.packages, self.final, self.all_gpus
        return twin

    def mount_of(self, path: str) -> Mount | None:
        """The mount that holds an absolute path. Of two at one point, the later is on top."""
        holders = [
            mount for mount in self.mounts.value if _parts(path)[: len(_parts(mount.path))] == _parts(mount.path)
        ]
        return max(reversed(holders), key=lambda mount: len(_parts(mount.path)), default=None)


@lru_cache(maxsize=1024)
def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(path).parts
