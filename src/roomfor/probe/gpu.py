"""NVIDIA GPUs, through NVML."""

import os
from collections.abc import Callable
from typing import Any

import pynvml

from roomfor.model.measurement import Gpu


def read_gpus() -> tuple[tuple[Gpu, ...], str | None]:
    """The visible devices, and a note if NVML is there but failed."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        absent = error.value in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        return (), None if absent else f"GPUs are unknown: NVML failed ({error})."
    try:
        handles = [_ask(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(pynvml.nvmlDeviceGetCount())]
        return tuple(_read(index, handle) for index, handle in _visible(handles)), None
    except pynvml.NVMLError as error:
        return (), f"GPUs are unknown: NVML failed ({error})."
    finally:
        pynvml.nvmlShutdown()


def _visible(handles: list[Any]) -> list[tuple[int, Any]]:
    """Each device, or MIG instance, with its index.

    NVML ignores CUDA_VISIBLE_DEVICES, so its rule is applied here: the list ends at its first bad entry.
    """
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(enumerate(handles))
    visible: dict[str, Any] = {}
    for entry in map(str.strip, listed.split(",")):
        matches = _mig_instances(entry, handles) if entry.startswith("MIG-") else _cards(entry, handles)
        if len(matches) != 1 or matches.keys() <= visible.keys():
            break
        visible |= matches
    if "MIG-" in listed:  # instances may share a card, so they are numbered as CUDA does
        return list(enumerate(visible.values()))
    return [(int(index), handle) for index, handle in visible.items()]


def _cards(entry: str, handles: list[Any]) -> dict[str, Any]:
    return {
        str(index): handle
        for index, handle in enumerate(handles)
        if entry == str(index) or (entry.startswith("GPU-") and _uuid(handle).startswith(entry))
    }


def _mig_instances(entry: str, handles: list[Any]) -> dict[str, Any]:
    matches = {}
    for index, card in enumerate(handles):
        for slot in range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0):
            if (instance := _ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, slot)) is None:
                continue
            ids = (
                _ask(query, instance)
                for query in (pynvml.nvmlDeviceGetGpuInstanceId, pynvml.nvmlDeviceGetComputeInstanceId)
            )
            name_before_driver_470 = "MIG-{}/{}/{}".format(_uuid(card), *ids)
            if _uuid(instance).startswith(entry) or entry == name_before_driver_470:
                matches[f"{index}/{slot}"] = instance
    return matches


def _uuid(handle: Any) -> str:
    return _ask(pynvml.nvmlDeviceGetUUID, handle) or ""


def _read(index: int, handle: Any) -> Gpu:
    rates = _ask(pynvml.nvmlDeviceGetUtilizationRates, handle)
    # The first version of this query counts what the driver reserves as used. Drivers before 510 have no other.
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2) or _ask(
        pynvml.nvmlDeviceGetMemoryInfo, handle
    )
    return Gpu(
        index,
        _ask(pynvml.nvmlDeviceGetName, handle),
        None if rates is None else rates.gpu / 100,
        None if memory is None else memory.total,
        None if memory is None else memory.used,
    )


def _ask(query: Callable[..., Any], subject: Any, *arguments: object) -> Any:
    """A lost GPU, or one split by MIG, refuses some queries and answers others."""
    try:
        return None if subject is None else query(subject, *arguments)
    except pynvml.NVMLError:
        return None
