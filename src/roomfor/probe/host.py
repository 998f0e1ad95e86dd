"""The whole machine's figures: from files under a root, or from psutil where there is no /proc."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from roomfor.probe import files

_TICKS_PER_SECOND = 100  # USER_HZ, which the kernel fixes for user space
_IDLE_COLUMNS = (3, 4)  # idle and iowait


class Host(NamedTuple):
    cpus: int | None
    cpu_seconds: float | None
    memory: int | None
    memory_used: int | None


def read_host(root: Path) -> Host:
    if root == Path("/") and not os.access("/proc/meminfo", os.R_OK):
        return _without_proc()
    stat = files.text(root / "proc/stat") or ""
    cpus = (
        files.cpu_count(files.text(root / "sys/devices/system/cpu/online"))
        or len(re.findall(r"^cpu\d", stat, re.MULTILINE))
        or len(re.findall(r"^processor\s", files.text(root / "proc/cpuinfo") or "", re.MULTILINE))
    )
    ticks = [files.integer(field) or 0 for field in stat.partition("\n")[0].split()[1:9]]
    busy = sum(value for column, value in enumerate(ticks) if column not in _IDLE_COLUMNS)
    kibibytes = files.table(root / "proc/meminfo")
    total, available = kibibytes.get("MemTotal"), kibibytes.get("MemAvailable")
    return Host(
        cpus or None,
        busy / _TICKS_PER_SECOND if ticks else None,
        total * 1024 if total else None,
        max(total - available, 0) * 1024 if total and available is not None else None,
    )


def _without_proc() -> Host:
    import psutil

    times, memory = psutil.cpu_times(), psutil.virtual_memory()
    return Host(psutil.cpu_count(), sum(times) - times.idle, memory.total, memory.total - memory.available)
