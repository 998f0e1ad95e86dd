"""Successive readings of one machine or container."""

import time
from pathlib import Path

from msgspec.structs import replace

from roomfor.model.measurement import Cpu, Gpu, Measurement
from roomfor.probe.cgroup import CpuCounters, read_cpu, read_memory
from roomfor.probe.gpu import read_gpus
from roomfor.probe.host import read_host
from roomfor.probe.mounts import Cgroups, NodeCgroups


class Probe:
    """CPU use is a rate, so each reading covers the time since the one before, or since the probe was made."""

    def __init__(self, root: Path = Path("/"), pid: str = "self", node_cgroups: Path | None = None) -> None:
        self._root, self._pid, self._node_cgroups = root, pid, node_cgroups
        self._counters, self._at = read_cpu(self._cgroups(), read_host(root)), time.monotonic()
        self._gpu_idle_since: dict[int, float] = {}

    def read(self) -> Measurement:
        cgroups, host = self._cgroups(), read_host(self._root)
        counters, now = read_cpu(cgroups, host), time.monotonic()
        cpu = _cpu(self._counters, counters, now - self._at)
        self._counters, self._at = counters, now
        gpus, gpu_note = read_gpus()
        notes = [] if cgroups.layout else ["No cgroups were found, so these are the host's figures."]
        return Measurement(
            cpu,
            read_memory(cgroups, host),
            tuple(self._with_idleness(gpu, now) for gpu in gpus),
            cgroups.layout,
            (*notes, gpu_note) if gpu_note else tuple(notes),
        )

    def _cgroups(self) -> Cgroups:
        return NodeCgroups(self._node_cgroups) if self._node_cgroups else Cgroups(self._root, self._pid)

    def _with_idleness(self, gpu: Gpu, now: float) -> Gpu:
        if gpu.utilization != 0:
            self._gpu_idle_since.pop(gpu.index, None)
            return gpu
        return replace(gpu, idle_seconds=round(now - self._gpu_idle_since.setdefault(gpu.index, now), 1))


def _cpu(before: CpuCounters, after: CpuCounters, seconds: float) -> Cpu:
    spent = _growth(before.seconds, after.seconds) if before.limit == after.limit else None
    used = None if spent is None or seconds <= 0 else round(spent / seconds, 3)
    periods, throttled = (
        _growth(before.periods, after.periods),
        _growth(before.throttled_periods, after.throttled_periods),
    )
    limit = after.limit
    return Cpu(
        limit.amount if limit else None,
        used,
        round(used / limit.amount, 4) if limit and used is not None else None,
        limit.origin if limit else None,
        None if periods is None or throttled is None else round(throttled / (periods or 1), 4),
        after.throttled_periods,
    )


def _growth(before: float | None, after: float | None) -> float | None:
    """A counter that fell belongs to a cgroup that was made anew."""
    return None if before is None or after is None or after < before else after - before
