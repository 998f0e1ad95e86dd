"""Against a stand-in for NVML: the test machines have no GPU."""

from types import SimpleNamespace

import pynvml
import pytest

from roomfor.probe.gpu import read_gpus

RESERVED = 5
MIG = {(2, 0): 7, (2, 3): 8}  # by card and slot


@pytest.fixture
def three_gpus(monkeypatch):
    def utilization(handle):
        if handle >= 2:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return SimpleNamespace(gpu=50 * handle)

    def memory(handle, version=None):
        if handle == 2 and version:  # an old driver
            raise pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
        if handle in MIG.values():
            return SimpleNamespace(total=10, used=3)
        return SimpleNamespace(total=80, used=handle if version == pynvml.nvmlMemory_v2 else handle + RESERVED)

    def mig_instance(handle, slot):
        if (handle, slot) not in MIG:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return MIG[handle, slot]

    calls = {
        "nvmlDeviceGetMaxMigDeviceCount": lambda handle: 7,
        "nvmlDeviceGetMigDeviceHandleByIndex": mig_instance,
        "nvmlDeviceGetGpuInstanceId": lambda handle: handle,
        "nvmlDeviceGetComputeInstanceId": lambda handle: 0,
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 3,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetUUID": lambda handle: f"{'MIG' if handle in MIG.values() else 'GPU'}-{handle}abc",
        "nvmlDeviceGetName": lambda handle: "A100",
        "nvmlDeviceGetUtilizationRates": utilization,
        "nvmlDeviceGetMemoryInfo": memory,
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, name, call)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_a_query_that_a_device_refuses_is_unknown_and_reserved_memory_is_not_use_where_the_driver_can_tell(three_gpus):
    assert [(gpu.utilization, gpu.memory_used) for gpu in read_gpus()[0]] == [(0, 0), (0.5, 1), (None, 2 + RESERVED)]


@pytest.mark.parametrize(
    ("listed", "visible"), [("2,0", [2, 0]), ("", []), ("-1", []), ("GPU-1a", [1]), ("0,7,1", [0])]
)
def test_only_visible_devices_are_reported(three_gpus, monkeypatch, listed, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert [gpu.index for gpu in read_gpus()[0]] == visible


@pytest.mark.parametrize(
    ("listed", "count"), [("MIG-8abc", 1), ("MIG-GPU-2abc/7/0", 1), ("MIG-7a,MIG-8a", 2), ("MIG-9", 0)]
)
def test_a_mig_instance_is_a_device_with_its_own_memory(three_gpus, monkeypatch, listed, count):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert [(gpu.index, gpu.memory_used, gpu.memory_total) for gpu in read_gpus()[0]] == [
        (n, 3, 10) for n in range(count)
    ]
