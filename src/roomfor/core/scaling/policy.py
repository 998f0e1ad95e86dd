"""What a config says about scaling, whichever provider it is for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from roomfor.core.plan.result import Effort
from roomfor.model.nodes import NodeType

Market = Literal["on-demand", "spot"]


@dataclass(frozen=True, slots=True)
class Offering:
    """A node type as predicted, before any node of it has joined."""

    node_type: NodeType
    boot_seconds: float  # expected, until a launch has been timed
    written: frozenset[str] = frozenset()  # the resources that the user stated
    hardware: str | None = None  # types on the same hardware share an observed size
    pools: tuple[str, ...] = ("",)  # places that refuse independently, such as zones, in order of preference
    market: Market | None = None  # where the provider looks its price up. None: the price is written, or unknown


@dataclass(frozen=True, slots=True)
class Policy:
    offerings: Mapping[str, Offering]
    max_workers: int | None = None
    max_usd_per_hour: float | None = None
    idle_timeout_minutes: float = 5.0
    upscaling_speed: float | None = None  # nodes that may be starting for each that runs; None: no limit
    join_timeout_seconds: float = 600.0
    listing_lag_seconds: float = 0.0  # how long the provider's listing may leave out a new machine
    effort: Effort = "fast"
    prefer: Literal["cost", "speed"] = "cost"  # speed: keep spare room for work that has yet to come
    learns_idle_timeout: bool = False  # `idle_timeout_minutes` is then only the longest
    idle_timeout_is_written: bool = True  # else it is Ray's default, which a spare node may outstay
    default_idle_timeout_minutes: float = 5.0  # Ray's, for this kind of config
    waiting_usd_per_hour: float | None = None  # what it is worth that one task waits an hour less
    consolidate: bool = False
    disruption_budget: float = 0.1  # the share of workers that may be closing at once; one always may
    head: Offering | None = None  # only for its price

    @property
    def watches_idle_nodes(self) -> bool:
        return self.learns_idle_timeout or bool(self.waiting_usd_per_hour)

    def priced_by_market(self) -> list[Offering]:
        return [offering for offering in (*self.offerings.values(), self.head) if offering and offering.market]
