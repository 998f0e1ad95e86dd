"""Limits and use from cgroups. Use is read at the group that sets the limit, since its siblings share it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roomfor.model.measurement import Memory
from roomfor.probe import files
from roomfor.probe.host import Host
from roomfor.probe.mounts import Cgroups, Group

HOST = "host"
_UNLIMITED = 2**60  # v1 writes "no limit" as the largest page-aligned 64-bit number
_DEFAULT_PERIOD = "100000"
_NOT_A_CONTAINER = re.compile(r"^/(user\.slice/.*session-[^/]*|.*\.service|init\.scope)")


class Bound(NamedTuple):
    amount: float
    origin: str
    group: Group | None = None


class CpuCounters(NamedTuple):
    limit: Bound | None
    seconds: float | None
    periods: int | None
    throttled_periods: int | None


def read_memory(cgroups: Cgroups, host: Host) -> Memory:
    chain = cgroups.chain("memory")
    bound = _smallest([*_memory_bounds(chain), *([Bound(host.memory, HOST)] if host.memory else [])])
    group = _measured_at(chain, bound, host.memory_used is not None, "memory.current", "memory.usage_in_bytes")
    if cgroups.is_whole_node and chain:
        group = chain[0]
    used, without_cache = (host.memory_used, host.memory_used) if group is None else _memory_use(group)
    # v1 counts a kill only in the victim's own group, whichever limit it ran into.
    counts = (_oom_kills(each) for each in (*chain[:1], group) if each)
    kills = max((count for count in counts if count is not None), default=None)
    if bound is None:
        return Memory(used=used, used_without_cache=without_cache, oom_kills=kills)
    share = None if used is None or not bound.amount else round(used / bound.amount, 4)
    return Memory(int(bound.amount), used, share, bound.origin, without_cache, kills)


def read_cpu(cgroups: Cgroups, host: Host) -> CpuCounters:
    chain = cgroups.chain("cpu")
    quotas = list(_quotas(chain))
    # The host comes before the cpuset so that, where they are equal, it is the one named.
    bound = _smallest([*quotas, *([Bound(host.cpus, HOST)] if host.cpus else []), *_cpusets(cgroups.chain("cpuset"))])
    group = _measured_at(cgroups.chain("cpuacct"), bound, host.cpu_seconds is not None, "cpu.stat", "cpuacct.usage")
    if group is None:
        seconds = host.cpu_seconds
    elif group.v2:
        seconds = _scaled(files.table(group.folder / "cpu.stat").get("usage_usec"), 1e-6)
    else:
        seconds = _scaled(files.integer(files.text(group.folder / "cpuacct.usage")), 1e-9)
    throttling = (tightest.group if (tightest := _smallest(quotas)) else None) or next(iter(chain), None)
    stat = files.table(throttling.folder / "cpu.stat") if throttling else {}
    return CpuCounters(bound, seconds, stat.get("nr_periods"), stat.get("nr_throttled"))


def _smallest(bounds: Sequence[Bound]) -> Bound | None:
    return min(bounds, key=lambda bound: bound.amount, default=None)


def _measured_at(chain: Sequence[Group], bound: Bound | None, host_known: bool, *usage: str) -> Group | None:
    """None for the whole machine: with no limit, a login session or a service is no container."""
    if not chain:
        return None
    counted = [group for group in chain if files.text(group.folder / usage[not group.v2]) is not None]
    if bound and bound.group:
        return next((group for group in counted if group.name == bound.group.name), chain[0])
    own = chain[0]
    is_machine = _NOT_A_CONTAINER.match(own.name) or (own.name == "/" and own not in counted)
    return None if host_known and is_machine else own


def _memory_bounds(chain: Sequence[Group]) -> Iterator[Bound]:
    for group in chain:
        setting = "memory.max" if group.v2 else "memory.limit_in_bytes"
        if (limit := files.integer(files.text(group.folder / setting))) is not None and limit < _UNLIMITED:
            yield Bound(limit, f"{group.name} ({setting})", group)
    # Inside a container its ancestors are out of sight, but v1 still reports the smallest of their limits.
    inherited = files.table(chain[-1].folder / "memory.stat").get("hierarchical_memory_limit") if chain else None
    if inherited is not None and inherited < _UNLIMITED:
        yield Bound(inherited, f"a parent of {chain[-1].name} (hierarchical_memory_limit)", chain[-1])


def _oom_kills(group: Group) -> int | None:
    return files.table(group.folder / ("memory.events" if group.v2 else "memory.oom_control")).get("oom_kill")


def _memory_use(group: Group) -> tuple[int | None, int | None]:
    usage = files.integer(files.text(group.folder / ("memory.current" if group.v2 else "memory.usage_in_bytes")))
    stat = files.table(group.folder / "memory.stat")
    if usage is None and group.name == "/" and "anon" in stat and "file" in stat:  # v2's root has no total
        usage = stat["anon"] + stat["file"]
    inactive, active = (stat.get(f"total_{name}", stat.get(name)) for name in ("inactive_file", "active_file"))
    if usage is None or inactive is None:
        return None, None
    return max(usage - inactive, 0), None if active is None else max(usage - inactive - active, 0)


def _quotas(chain: Sequence[Group]) -> Iterator[Bound]:
    for group in chain:
        if group.v2:
            setting = "cpu.max"
            quota, period, *_ = [*((files.text(group.folder / setting) or "").split() or ["max"]), _DEFAULT_PERIOD]
        else:
            setting = "cpu.cfs_quota_us"
            quota, period = (files.text(group.folder / name) or "" for name in (setting, "cpu.cfs_period_us"))
        if (allowed := files.integer(quota)) and (every := files.integer(period)):
            yield Bound(allowed / every, f"{group.name} ({setting})", group)


def _cpusets(chain: Sequence[Group]) -> Iterator[Bound]:
    for group in chain:
        for setting in ("cpuset.cpus.effective", "cpuset.effective_cpus", "cpuset.cpus"):
            if count := files.cpu_count(files.text(group.folder / setting)):
                yield Bound(count, f"{group.name} ({setting})", group)
                break


def _scaled(count: int | None, seconds_each: float) -> float | None:
    return None if count is None else count * seconds_each
