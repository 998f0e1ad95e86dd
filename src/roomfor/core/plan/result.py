"""What a planner returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from roomfor.model.resources import Resources

Effort = Literal["fast", "best"]


@dataclass(frozen=True, slots=True)
class Hold:
    """`count` requests, or bundles of a gang, on one node."""

    work: int  # its position in Snapshot.work
    resources: Resources
    count: int


@dataclass(frozen=True, slots=True)
class Placement:
    """`count` equal nodes that each take `holds`: new ones of `type`, or existing ones of the entry `node`."""

    count: int
    holds: tuple[Hold, ...]
    type: str | None = None
    node: str | None = None


@dataclass(frozen=True, slots=True)
class Limit:
    """What stops a launch that would help."""

    setting: Literal["max_workers", "type_max_workers", "max_usd_per_hour", "unavailable", "avoided"]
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
    floor_unmet: int = 0  # the floor's requests that no allowed fleet holds
    lower_bound: float | None = None  # no plan that places the same work costs fewer USD per hour
