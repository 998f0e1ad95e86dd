"""What differs between the providers that are configured in Ray's cluster YAML."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from roomfor.errors import InputError
from roomfor.providers.schema import Config, Draft, Settings

DEFAULT_HEAD = "ray.head.default"


@dataclass(frozen=True, slots=True)
class PartlyRead:
    """A file whose common part has been read."""

    path: str
    written: Mapping[str, Any]
    settings: Settings
    drafts: list[Draft]  # every node type, with the head's
    workers: list[Draft]
    warnings: list[str]
    head: Draft | None


class MarketPrices(NamedTuple):
    prices: Mapping[str, float]  # USD per hour, by node type
    problem: str | None = None  # why a price that was known could not be refreshed


class DefaultTypes(NamedTuple):
    head_name: str
    head: Mapping[str, Any]
    worker_name: str
    worker: Mapping[str, Any]


class Dialect(ABC):
    boot_seconds: ClassVar[float] = 180.0
    join_minutes: ClassVar[float] = 20.0
    listing_lag_seconds: ClassVar[float] = 0.0
    has_machines: ClassVar[bool] = True  # which are set up over SSH, beside a head that has a node type
    # Under `provider`, besides roomfor's settings:
    used_keys: ClassVar[frozenset[str] | None] = frozenset()  # None: any key may be of use
    ignored_keys: ClassVar[Mapping[str, str]] = {}  # with the reason

    def prepare(self, written: dict[str, Any], path: str) -> dict[str, Any]:
        """The file, with what `ray up` derives from it before anything else."""
        return written

    def default_types(self, path: str) -> DefaultTypes:
        """Those that Ray gives a file that lists none."""
        raise InputError(f"{path}: available_node_types is missing. List at least one type of worker.")

    @abstractmethod
    def complete(self, file: PartlyRead) -> list[Draft]:
        """The workers that can be launched, with their sizes and prices filled in."""

    def market_prices(self, config: Config) -> MarketPrices:
        """The present prices of the types that have a `market`. It may be slow, and is called from another thread."""
        return MarketPrices({})

    def location(self, provider: Mapping[str, Any]) -> str | None:
        """With the cluster's name, this identifies the fleet. None: only Ray's address does."""
        return None
