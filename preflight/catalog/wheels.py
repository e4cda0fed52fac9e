"""PyTorch's published builds: the drivers that they need and the GPUs that they have kernels for."""

import re

from preflight.core.machine import release
from preflight.core.records import dataclass

Version = tuple[int, int]

# By CUDA's major version, within which NVIDIA keeps drivers compatible.
LEAST_DRIVER = {10: 410, 11: 450, 12: 525, 13: 580}
# From this release of torch on, PyPI's Linux wheel has this CUDA.
_ON_PYPI = {(2, 11): (13, 0), (2, 8): (12, 8), (2, 7): (12, 6), (2, 5): (12, 4), (2, 1): (12, 1), (1, 13): (11, 7)}
# Before this CUDA, the newest kernels are of this major compute capability.
_NEWEST_KERNELS = {(11, 0): 7, (11, 8): 8, (12, 8): 9}


@dataclass(frozen=True)
class Build:
    torch: tuple[int, ...]
    kind: str  # cuda, rocm or cpu
    cuda: Version = (0, 0)
    tagged: bool = True  # without a tag it is taken to be PyPI's, though conda's look the same

    @property
    def newest_major(self) -> int | None:
        return next((major for before, major in _NEWEST_KERNELS.items() if self.cuda < before), None)

    @property
    def oldest_capability(self) -> Version:
        if self.cuda >= (13, 0) or (self.cuda >= (12, 8) and self.torch >= (2, 11)):
            return 7, 5
        if self.cuda >= (12, 8):
            return 7, 0
        return (5, 0) if self.cuda >= (12, 0) else (3, 5)


def build_of(version: str, system: str | None) -> Build | None:
    """None for a build that we know nothing of, such as a container's own."""
    torch, tag = release(version), version.partition("+")[2]
    if cuda := re.fullmatch(r"cu(\d{1,2})(\d)", tag):
        return Build(torch, "cuda", (int(cuda[1]), int(cuda[2])))
    if tag == "cpu" or tag.startswith("rocm"):
        return Build(torch, tag[:4])
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version) or system == "macos":
        return None
    if system == "windows":
        return Build(torch, "cpu", tagged=False)
    usual = next((cuda for since, cuda in _ON_PYPI.items() if torch >= since), None)
    return Build(torch, "cuda", usual, tagged=False) if usual else None
