"""Against a stand-in for NVML: the test machines have no GPU."""

from types import SimpleNamespace

import pynvml
import pytest

from roomfor.probe.gpu import read_gpus


@pytest.fixture
def three_gpus(monkeypatch):
    def utilization(handle):
        if handle == 2:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return SimpleNamespace(gpu=50 * handle)

    calls = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 3,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetUUID": lambda handle: f"GPU-{handle}abc",
        "nvmlDeviceGetName": lambda handle: "A100",
        "nvmlDeviceGetUtilizationRates": utilization,
        "nvmlDeviceGetMemoryInfo": lambda handle: SimpleNamespace(total=80, used=handle),
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, name, call)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_a_query_that_a_device_refuses_is_unknown(three_gpus):
    assert [(gpu.utilization, gpu.memory_used) for gpu in read_gpus()[0]] == [(0, 0), (0.5, 1), (None, 2)]


@pytest.mark.parametrize(
    ("listed", "visible"), [("2,0", [2, 0]), ("", []), ("-1", []), ("GPU-1a", [1]), ("0,7,1", [0])]
)
def test_only_visible_devices_are_reported(three_gpus, monkeypatch, listed, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert [gpu.index for gpu in read_gpus()[0]] == visible
