"""A machine's or container's true limits and use. None means unknown, never zero."""

from typing import Annotated

from msgspec import Meta, Struct

from roomfor.model.record import NonNegative

_Bytes = Annotated[int, Meta(ge=0, le=2**62)]


class _Reading(Struct, frozen=True):
    """Every field is always written, and unknown fields are ignored, so agents and servers may differ in age."""


class Cpu(_Reading, frozen=True):
    limit: NonNegative | None = None  # cores
    used: NonNegative | None = None  # cores
    share: NonNegative | None = None  # used / limit
    limit_from: str | None = None  # "host", or the cgroup and its setting
    throttled_share: NonNegative | None = None  # of the scheduling periods in the sample
    throttled_periods: _Bytes | None = None  # since the cgroup was made


class Memory(_Reading, frozen=True):
    limit: _Bytes | None = None
    used: _Bytes | None = None  # the working set, as the kubelet counts it: all but inactive file cache
    share: NonNegative | None = None
    limit_from: str | None = None
    used_without_cache: _Bytes | None = None  # the figure that Ray's memory monitor acts on
    oom_kills: _Bytes | None = None


class Gpu(_Reading, frozen=True):
    index: int
    name: str | None = None
    utilization: NonNegative | None = None  # 0 to 1
    memory_total: _Bytes | None = None
    memory_used: _Bytes | None = None
    idle_seconds: NonNegative | None = None  # how long an agent has seen it do nothing


class Measurement(_Reading, frozen=True):
    cpu: Cpu = Cpu()
    memory: Memory = Memory()
    gpus: Annotated[tuple[Gpu, ...], Meta(max_length=1024)] = ()
    cgroups: str | None = None  # v1, v2 or hybrid; None where there are none
    notes: tuple[str, ...] = ()
    age_seconds: NonNegative | None = None  # set by the server that received it
    stale: bool = False


class AgentReport(_Reading, frozen=True):
    names: Annotated[tuple[Annotated[str, Meta(max_length=256)], ...], Meta(min_length=1, max_length=8)]  # best first
    interval_seconds: Annotated[float, Meta(gt=0, le=3600)]
    measurement: Measurement
    version: int = 1
