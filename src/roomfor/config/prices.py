"""Keeps the prices that a cloud sets up to date, in a process that runs for days."""

import threading
from collections.abc import Mapping
from dataclasses import replace

from msgspec import structs

from roomfor.core.scaling.policy import Offering
from roomfor.errors import RoomforError
from roomfor.providers import registry
from roomfor.providers.dialect import MarketPrices
from roomfor.providers.schema import Config

REFRESH_SECONDS = 300.0

_Product = tuple[str | None, str | None]  # an offering's hardware and market


class LivePrices:
    """The cloud is asked in another thread, so that a slow answer holds up no round."""

    def __init__(self) -> None:
        self._asked_at: float | None = None
        self._asking: threading.Thread | None = None
        self._latest: Mapping[_Product, float] = {}  # replaced whole, so that it is read without a lock
        self._problem: str | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        if self._problem is None:
            return ()
        return (f"Prices could not be refreshed, so the last known ones are used: {self._problem}.",)

    def applied_to(self, config: Config, now: float) -> Config:
        """The config with the latest prices that have come in. Asks for new ones when that is due."""
        if not config.policy.priced_by_market():
            self._problem = None
            return config
        if self._asked_at is None:
            self._asked_at = now  # loading the config has just asked
        elif abs(now - self._asked_at) >= REFRESH_SECONDS and not (self._asking and self._asking.is_alive()):
            self._asked_at, self._asking = now, threading.Thread(target=self._ask, args=(config,), daemon=True)
            self._asking.start()
        types = {name: replace(each, offering=self._repriced(each.offering)) for name, each in config.types.items()}
        offerings = {name: each.offering for name, each in types.items()}
        head = config.policy.head and self._repriced(config.policy.head)
        return replace(config, types=types, policy=replace(config.policy, offerings=offerings, head=head))

    def _repriced(self, offering: Offering) -> Offering:
        price = self._latest.get((offering.hardware, offering.market))
        if price is None or price == offering.node_type.price:
            return offering
        return replace(offering, node_type=structs.replace(offering.node_type, price=price))

    def _ask(self, config: Config) -> None:
        try:
            answer = registry.dialect(config.provider).market_prices(config)
        except RoomforError as error:
            answer = MarketPrices({}, str(error))
        latest = dict(self._latest)
        for offering in config.policy.priced_by_market():
            if offering.node_type.name in answer.prices:
                latest[offering.hardware, offering.market] = answer.prices[offering.node_type.name]
        self._latest, self._problem = latest, answer.problem
