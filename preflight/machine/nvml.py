"""NVIDIA GPUs, through NVML. Each field may fail alone, and is then unknown."""

from collections.abc import Callable
from typing import Any

import pynvml

from preflight.catalog.gpus import find_gpu, is_unified
from preflight.core.machine import Gpu
from preflight.core.records import dataclass, replace
from preflight.machine.deadline import call_within

# Without persistence mode, a healthy eight-GPU node can take a few seconds to wake.
PATIENCE_SECONDS = 8.0

_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
_FAULTS = {
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "the NVIDIA library and kernel module are different versions",
    pynvml.NVML_ERROR_GPU_IS_LOST: "a GPU has fallen off the bus",
    pynvml.NVML_ERROR_RESET_REQUIRED: "a GPU needs a reset",
}


@dataclass(frozen=True)
class Reading:
    gpus: tuple[Gpu, ...] | None  # None when the driver would not say
    fault: str | None = None


def probe_nvml(patience: float = PATIENCE_SECONDS) -> Reading:
    try:
        return call_within(patience, _read)
    except TimeoutError:
        return Reading(None, f"the NVIDIA driver did not answer within {patience:g} s")
    except pynvml.NVMLError as error:
        if error.value in _NO_DRIVER:
            return Reading(())
        if error.value == pynvml.NVML_ERROR_FUNCTION_NOT_FOUND:  # a driver older than the binding; it may work well
            return Reading(None)
        return Reading(None, _FAULTS.get(error.value, f"NVML failed with error {error.value}"))


def _read() -> Reading:
    pynvml.nvmlInit()
    try:
        driver = _ask(pynvml.nvmlSystemGetDriverVersion)
        gpus: list[Gpu] = []
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            except pynvml.NVMLError as error:
                if error.value == pynvml.NVML_ERROR_NO_PERMISSION:  # another job's, hidden by a device cgroup
                    continue
                raise
            card = _describe(handle, driver)
            gpus += _mig_instances(handle, card) or [card]
        return Reading(tuple(gpus))
    finally:
        _ask(pynvml.nvmlShutdown)


def _ask(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        answer = query(*arguments)
    except pynvml.NVMLError as error:
        if error.value in _FAULTS:
            raise
        return None
    except UnicodeDecodeError:
        return None
    return answer.decode(errors="replace") if isinstance(answer, bytes) else answer


def _describe(handle: Any, driver: str | None) -> Gpu:
    name = _ask(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU"
    listed = find_gpu(name)
    unified = is_unified(name)
    memory = None if unified else _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
    capability = _ask(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    return Gpu(
        name,
        memory=memory.total if memory else None,
        # Judged by free memory, never by the process list, which is empty or foreign inside a container.
        used=memory.total - memory.free if memory else 0,
        capability=capability or (listed.capability if listed else None),
        driver=driver,
        unified=unified,
        uuid=_ask(pynvml.nvmlDeviceGetUUID, handle),
    )


def _mig_instances(handle: Any, card: Gpu) -> list[Gpu]:
    """A process on a partitioned card gets one instance, and only that instance's memory."""
    mode = _ask(pynvml.nvmlDeviceGetMigMode, handle)
    if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
        return []
    instances = []
    for index in range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0):
        if (instance := _ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, index)) is not None:
            part = _describe(instance, card.driver)
            name = part.name if "MIG" in part.name else f"{card.name} MIG"
            instances.append(replace(part, name=name, capability=card.capability))
    return instances
