"""Devices that are absent or broken."""

from preflight import Environment, Finding, Findings, Machine, Run, rule
from preflight.core.fact import UnknownFactError
from preflight.core.machine import best_device
from preflight.core.values import UNPROBED_DEVICES
from preflight.machine.visible import VISIBLE_DEVICES


@rule("error")
def gpu_driver_fault(_env: Environment, run: Run, machine: Machine) -> Findings:
    """With a broken or hanging driver, the job fails at start, hangs too, or trains on the CPU.

    The usual cause is a driver upgrade without a reboot. It is an error when the config asks for CUDA and the driver
    reports the fault itself, and a warning when the driver is merely slow or the device is left open.

    Example, bad (-) and good (+), as `preflight machine` records it:

    ```diff node.toml
      os = "linux"
    - driver_fault = "the NVIDIA library and kernel module are different versions"
    ```

    ```diff train.toml
      device = "cuda"
      lr = 3e-4
    ```

        preflight check train.toml --target node.toml

    Sources:
    - NVML, `nvml.h`: NVML_ERROR_LIB_RM_VERSION_MISMATCH, NVML_ERROR_GPU_IS_LOST, NVML_ERROR_RESET_REQUIRED.
    """
    fault, device = machine.driver_fault, run.hardware.device
    if fault.known and device.get("cuda") == "cuda":
        yield Finding(
            fault.value,
            at=[device, fault],
            help="see what `nvidia-smi` says; then reboot or reload the driver, or take another node",
            severity=None if device.known and "did not answer" not in fault.value else "warning",
        )


@rule("error")
def device_missing(run: Run, machine: Machine) -> Findings:
    """The run asks for a device that the machine lacks, so it dies at its first tensor or crawls on the CPU.

    A config is often checked far from its hardware. So this is judged only against a declared machine, or by
    `preflight run` on the host that is about to start the job. An NPU, XPU, HPU or TPU is not probed, so it is missing
    only from a declared machine of catalogued GPUs.

    Example, bad (-) and good (+):

    ```diff train.toml
    - device = "cuda"
    + device = "mps"
      lr = 3e-4
    ```

        preflight check train.toml --target 'M4 Max 64GB'

    Sources:
    - https://github.com/Bayi-Hu/BERT4ETH_PyTorch/issues/4
    - PyTorch, `torch/cuda/__init__.py`: "Torch not compiled with CUDA enabled", and `_parse_visible_devices`.
    """
    device = run.hardware.device
    if device.value == "cpu" or any(gpu.device == device.value for gpu in machine.gpus.value):
        return
    if device.value in UNPROBED_DEVICES:
        yield _other_accelerator(run, machine)
        return
    present = best_device(machine.gpus.value)
    advice = f"use a machine with a {device} device" + (f", or {device.set_to(present)}" if device.key else "")
    if present != "cpu":
        cause = f"this machine has only {present}"
    elif machine.gpus.key == VISIBLE_DEVICES:
        cause, advice = f"{VISIBLE_DEVICES} hides every GPU", f"unset {VISIBLE_DEVICES}, or list indices such as 0,1"
    elif machine.gpus.key:
        cause, advice = f"the job sees no GPU numbered {run.hardware.index}", device.set_to(device.value)
    else:
        cause = "this machine has no GPU"
    yield Finding(f"the run needs a {device} device, but {cause}", at=[device, machine.gpus], help=advice)


def _other_accelerator(run: Run, machine: Machine) -> Finding:
    """No probe sees one, so it is absent only from a declared machine whose cards are all known to be GPUs."""
    device, cards = run.hardware.device, machine.gpus.value
    if machine.local or not cards or not all(card.capability or card.vendor != "nvidia" for card in cards):
        raise UnknownFactError(f"a probe for {device} devices")
    may_fall_back = run.dialect == "generic" and not run.job.program.get("").startswith("verl")
    return Finding(
        f"the run is for {device.value.upper()}s, and the target has only the {cards[0].name}",
        at=[device, machine.gpus],
        help=f"check it with --target none, or {device.set_to(best_device(cards))}",
        severity="warning" if may_fall_back else None,
    )
