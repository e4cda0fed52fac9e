"""The installed build of PyTorch, against the driver and the cards."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.catalog.wheels import LEAST_DRIVER, Build, build_of
from preflight.core.machine import Gpu, release
from preflight_rules.environment import value_of
from preflight_rules.software import cuda_cards, described, dotted

_VENDORS = {"cuda": "nvidia", "rocm": "amd"}


def _build(machine: Machine) -> Build | None:
    return build_of(machine.packages.get("torch").value, machine.os.get(None))


def _title(build: Build, machine: Machine) -> str:
    version = machine.packages.get("torch")
    return f"torch {version}" if build.tagged else f"torch {version}, if it came from PyPI,"


def _is_certain(build: Build, machine: Machine) -> bool:
    """Where a config is only checked, the Python at hand may not be the job's."""
    return build.tagged and machine.packages.get("torch").firm


def _asks_for_cuda(run: Run) -> bool:
    """Other runs fall back to the CPU when PyTorch finds no GPU."""
    parallel = run.parallel.processes
    return run.hardware.device.origin != "derived" or (
        parallel.firm and parallel.value > 1 and run.dialect != "generic"
    )


@rule("error")
def driver_too_old(run: Run, machine: Machine) -> Findings:
    """This build of PyTorch needs a newer driver, so CUDA does not start and the run fails or takes the CPU.

    CUDA 11 needs driver 450, CUDA 12 needs 525 and CUDA 13 needs 580; the minor version does not matter. PyPI's wheel
    has CUDA 13 from torch 2.11. It is a warning where the version has no tag such as `+cu128`, or where
    LD_LIBRARY_PATH has NVIDIA's forward-compatibility libraries.

    Example, bad (-) and good (+):

    ```diff node.toml
      gpus = [{ name = "A100 80GB", driver = "570.124" }]
    - packages = { torch = "2.11.0+cu130" }
    + packages = { torch = "2.11.0+cu128" }
    ```

    ```diff train.toml
      device = "cuda"
      lr = 3e-4
    ```

        preflight check train.toml --target node.toml

    Sources:
    - https://github.com/IEIT-Yuan/Yuan-2.0/issues/65
    - https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html
    """
    card = next((card for card in cuda_cards(run, machine) if card.vendor == "nvidia" and card.driver), None)
    if card is None or (build := _build(machine)) is None or build.kind != "cuda":
        return
    driver, least = release(card.driver or "")[0], LEAST_DRIVER.get(build.cuda[0], 0)
    if 0 < driver < least:
        fitting = max((major for major, needed in LEAST_DRIVER.items() if needed <= driver), default=None)
        is_bridged = "compat" in (value_of(run.env.get("LD_LIBRARY_PATH")) or "")
        yield Finding(
            f"{_title(build, machine)} is built for CUDA {dotted(build.cuda)}, which needs driver {least}, "
            f"and the machine has {card.driver}",
            at=[machine.packages.get("torch"), card.driver_span, run.hardware.device],
            help="upgrade the driver" + (f", or install a build of torch for CUDA {fitting}" if fitting else ""),
            severity=None if _is_certain(build, machine) and not is_bridged else "warning",
        )


def _lacks_kernels(build: Build, card: Gpu) -> str | None:
    """The build to take instead."""
    if card.capability is None:
        return None
    if build.newest_major is not None and card.capability[0] > build.newest_major:
        return "CUDA 12.8 or later" if card.capability[0] > 9 else "CUDA 11.8 or later"
    if card.capability < build.oldest_capability:
        return "CUDA 12.6" if card.capability >= (5, 0) else "CUDA 11.8"
    return None


@rule("error")
def wheel_lacks_kernels(run: Run, machine: Machine) -> Findings:
    """This build of PyTorch has no code for the GPU, so the first kernel fails with "no kernel image is available".

    | build                      | compute capability           |
    |----------------------------|------------------------------|
    | CUDA 11.0 to 11.7          | up to 8.9: no H100           |
    | CUDA 11.8 to 12.6          | up to 9.0: no Blackwell      |
    | CUDA 12.8, torch to 2.10   | from 7.0: no P100 or GTX 10  |
    | CUDA 12.8 from 2.11; 13    | from 7.5: no V100            |

    `torch.cuda.is_available()` is true all the same, so nothing falls back to the CPU.

    Example, bad (-) and good (+):

    ```diff train.toml
      device = "cuda"
      lr = 3e-4
    ```

    ```diff node.toml
      gpus = [{ name = "V100 32GB" }]
    - packages = { torch = "2.11.0+cu128" }
    + packages = { torch = "2.11.0+cu126" }
    ```

        preflight check train.toml --target node.toml

    Sources:
    - PyTorch, `torch/cuda/__init__.py`: `PYTORCH_RELEASES_CODE_CC` and `DEVICE_REQUIREMENT`.
    - https://github.com/HybridRobotics/berkeley-humanoid-lite/issues/49
    """
    cards = cuda_cards(run, machine)
    if not cards or (build := _build(machine)) is None or build.kind != "cuda":
        return
    unserved = [(card, other) for card in cards if (other := _lacks_kernels(build, card))]
    if unserved:
        card, other = unserved[0]
        is_charted = build.cuda < (12, 8) or build.torch >= (2, 8)  # 2.7's CUDA 12.8 builds differ by system
        is_certain = _is_certain(build, machine) and is_charted and len(unserved) == len(cards)
        yield Finding(
            f"{_title(build, machine)} has no kernels for this GPU: {described(card)}",
            at=[machine.packages.get("torch"), card.span, run.hardware.device],
            help=f"install a build of torch for {other}",
            severity=None if is_certain else "warning",
        )


@rule("error")
def wheel_for_other_hardware(run: Run, machine: Machine) -> Findings:
    """This build of PyTorch cannot see the machine's GPUs, so the run fails or quietly trains on the CPU.

    The usual causes are a `+cpu` wheel, which is what PyPI gives on Windows, and a CUDA wheel on AMD cards. It is an
    error when the run asks for the GPU, and a warning when it would fall back.

    Example, bad (-) and good (+):

    ```diff train.toml
      device = "cuda"
      lr = 3e-4
    ```

    ```diff node.toml
      gpus = [{ name = "RTX 4090" }]
    - packages = { torch = "2.9.1+cpu" }
    + packages = { torch = "2.9.1+cu128" }
    ```

        preflight check train.toml --target node.toml

    Sources:
    - PyTorch, `torch/cuda/__init__.py`: "Torch not compiled with CUDA enabled".
    """
    cards = cuda_cards(run, machine)
    if not cards or (build := _build(machine)) is None:
        return
    card = cards[0]
    is_unnamed = card.vendor == "nvidia" and card.capability is None  # a card that the catalogue lacks may be anyone's
    if _VENDORS.get(build.kind) == card.vendor or (is_unnamed and build.kind != "cpu"):
        return
    target = {"cpu": "the CPU alone", "cuda": "NVIDIA GPUs", "rocm": "AMD GPUs"}[build.kind]
    yield Finding(
        f"{_title(build, machine)} is built for {target}, and cannot use the {card.name}",
        at=[machine.packages.get("torch"), card.span, run.hardware.device],
        help=f"install a {'ROCm' if card.vendor == 'amd' else 'CUDA'} build of torch, from download.pytorch.org",
        severity=None if _is_certain(build, machine) and _asks_for_cuda(run) else "warning",
    )
