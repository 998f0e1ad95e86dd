"""What a planner returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from roomfor.core.placement.loads import Placement

Effort = Literal["fast", "best"]


@dataclass(frozen=True, slots=True)
class Limit:
    """What stops a launch that would help."""

    setting: Literal["max_workers", "type_max_workers", "max_usd_per_hour", "unavailable", "avoided", "paused"]
    type: str | None = None


@dataclass(frozen=True, slots=True)
class Unplaced:
    work: int  # its position in Snapshot.work
    count: int
    limit: Limit | None  # None: no launch would help


@dataclass(frozen=True, slots=True)
class Plan:
    """The whole target, however it is paced."""

    launch: Mapping[str, int] = field(default_factory=dict)
    usd_per_hour: float | None = 0.0  # of the launches; None when one of them has no price
    placements: tuple[Placement, ...] = ()
    unplaced: tuple[Unplaced, ...] = ()
    minimum: Mapping[str, int] = field(default_factory=dict)  # the part of `launch` that min_workers asks for
    for_floor: Mapping[str, int] = field(default_factory=dict)  # the part that only the floor asks for
    floor_nodes: Mapping[str, int] = field(default_factory=dict)  # existing nodes that make up the floor, by entry
    floor_unplaced: tuple[Unplaced, ...] = ()  # what no allowed fleet holds, by position in Snapshot.floor
    floor_mirrors: Mapping[int, int] = field(default_factory=dict)  # floor entries that repeat a gang that cannot start
    lower_bound: float | None = None  # no plan that places the same work costs fewer USD per hour

    @property
    def floor_unmet(self) -> int:
        return sum(each.count for each in self.floor_unplaced)
