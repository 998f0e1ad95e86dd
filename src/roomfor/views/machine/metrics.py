"""Measured limits and use as Prometheus metrics, the same on an agent and on a server."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from roomfor.model.measurement import Gpu, Measurement

_OF_A_NODE: dict[str, tuple[str, Callable[[Measurement], float | None]]] = {
    "cpu_limit_cores": ("The container's CPU limit.", lambda it: it.cpu.limit),
    "cpu_used_cores": ("CPU in use.", lambda it: it.cpu.used),
    "cpu_throttled_ratio": ("Share of scheduling periods that were throttled.", lambda it: it.cpu.throttled_share),
    "memory_limit_bytes": ("The container's memory limit.", lambda it: it.memory.limit),
    "memory_used_bytes": ("The working set.", lambda it: it.memory.used),
    "oom_kills_total": ("Out-of-memory kills.", lambda it: it.memory.oom_kills),
}
_OF_A_GPU: dict[str, tuple[str, Callable[[Gpu], float | None]]] = {
    "gpu_utilization_ratio": ("Share of the time that the GPU was busy.", lambda gpu: gpu.utilization),
    "gpu_memory_used_bytes": ("GPU memory in use.", lambda gpu: gpu.memory_used),
}


def machine_metrics(readings: Mapping[str, Measurement]) -> Iterator[Metric]:
    """An unknown figure has no sample."""
    for name, (meaning, read) in _OF_A_NODE.items():
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"roomfor_container_{name}", meaning, labels=["node"])
        for node, reading in readings.items():
            if (value := read(reading)) is not None:
                family.add_metric([node], value)
        yield family
    for name, (meaning, read_gpu) in _OF_A_GPU.items():
        family = GaugeMetricFamily(f"roomfor_container_{name}", meaning, labels=["node", "gpu"])
        for node, gpu in ((node, gpu) for node, reading in readings.items() for gpu in reading.gpus):
            if (value := read_gpu(gpu)) is not None:
                family.add_metric([node, str(gpu.index)], value)
        yield family
