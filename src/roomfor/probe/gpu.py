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
        return tuple(_read(index, handles[index]) for index in _visible(handles)), None
    except pynvml.NVMLError as error:
        return (), f"GPUs are unknown: NVML failed ({error})."
    finally:
        pynvml.nvmlShutdown()


def _visible(handles: list[Any]) -> list[int]:
    """NVML ignores CUDA_VISIBLE_DEVICES, so its rule is applied here: the list ends at its first bad entry."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(range(len(handles)))
    uuids = [_ask(pynvml.nvmlDeviceGetUUID, handle) or "" for handle in handles]
    visible: list[int] = []
    for entry in map(str.strip, listed.split(",")):
        matches = [
            n for n, uuid in enumerate(uuids) if entry == str(n) or (entry[:4] == "GPU-" and uuid.startswith(entry))
        ]
        if len(matches) != 1 or matches[0] in visible:
            break
        visible += matches
    return visible


def _read(index: int, handle: Any) -> Gpu:
    rates, memory = (
        _ask(query, handle) for query in (pynvml.nvmlDeviceGetUtilizationRates, pynvml.nvmlDeviceGetMemoryInfo)
    )
    return Gpu(
        index,
        _ask(pynvml.nvmlDeviceGetName, handle),
        None if rates is None else rates.gpu / 100,
        None if memory is None else memory.total,
        None if memory is None else memory.used,
    )


def _ask(query: Callable[[Any], Any], subject: Any) -> Any:
    """A lost GPU, or one split by MIG, refuses some queries and answers others."""
    try:
        return None if subject is None else query(subject)
    except pynvml.NVMLError:
        return None
