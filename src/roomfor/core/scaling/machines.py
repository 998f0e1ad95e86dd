"""A machine's life, from the launch to its leaving the provider's listing."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from msgspec.structs import replace

from roomfor.core.scaling.fleet import Instance
from roomfor.model.nodes import Node
from roomfor.model.record import Record
from roomfor.model.resources import Resources

Matches = Mapping[str, Sequence[Node]]  # the live nodes on each machine that has any


class Phase(StrEnum):
    FOUND = "found"  # the provider lists it, though we did not launch it, and we have yet to see what it does
    STARTING = "starting"
    RUNNING = "running"
    DRAINING = "draining"  # the scheduler has been asked to give up its idle node, and may refuse
    CLOSED = "closed"  # its node takes no new work, and leaves once it is empty
    FAILED = "failed"  # it has no node, and none is expected
    TERMINATING = "terminating"


class Event(StrEnum):
    SEEN_BOOTING = "seen booting"
    JOINED = "joined"  # it has a node that takes work
    GIVEN_UP = "given up"
    DRAIN_ASKED = "drain asked"
    DRAIN_REFUSED = "drain refused"
    CLOSE_ASKED = "close asked"
    TERMINATION_ASKED = "termination asked"


# Every way in which a phase changes. A machine that the provider no longer lists is forgotten, from any phase.
TRANSITIONS: dict[Event, tuple[set[Phase], Phase]] = {
    Event.SEEN_BOOTING: ({Phase.FOUND}, Phase.STARTING),
    Event.JOINED: ({Phase.FOUND, Phase.STARTING, Phase.FAILED, Phase.TERMINATING}, Phase.RUNNING),
    Event.GIVEN_UP: ({Phase.FOUND, Phase.STARTING, Phase.RUNNING}, Phase.FAILED),
    Event.DRAIN_ASKED: ({Phase.RUNNING, Phase.DRAINING}, Phase.DRAINING),
    Event.DRAIN_REFUSED: ({Phase.DRAINING, Phase.CLOSED}, Phase.RUNNING),
    Event.CLOSE_ASKED: ({Phase.RUNNING, Phase.DRAINING, Phase.CLOSED}, Phase.CLOSED),
    Event.TERMINATION_ASKED: (set(Phase), Phase.TERMINATING),  # from any: a host goes with the rest of its group
}


class Machine(Record, frozen=True):
    instance: Instance  # as last listed
    since: float  # when it was launched
    phase: Phase = Phase.FOUND
    asked_at: float | None = None  # the latest request to drain, close or terminate it
    price: float | None = None  # USD per hour. It follows the provider's price, but not an edit of the config
    pool: str | None = None  # None: adopted
    promised: Resources | None = None  # its type's predicted size when we launched it
    bought_for: tuple[str, ...] = ()  # the needs that have kept waiting since its launch
    joined_at: float | None = None
    boot_was_seen: bool = False  # else it was running already when we first saw it
    overdue_seconds: float = 0.0  # how long good reads have shown it without the node that it should have
    fault: str | None = None  # why it was given up
    consolidating: bool = False  # it was closed to save money, and so uses up the disruption budget
    was_listed: bool = True  # else only the reply to its launch has named it
    repriced_at: float | None = None  # when its price last changed
    usd_before: float = 0.0  # what it had cost by then

    def after(self, event: Event, **changes: Any) -> "Machine":
        sources, target = TRANSITIONS[event]
        if self.phase not in sources:
            raise ValueError(f"{self.instance.id} cannot be {event} while it is {self.phase}")
        return replace(self, phase=target, **changes)

    def usd_until(self, now: float) -> float | None:
        """What it has cost since its launch."""
        if self.price is None:
            return None
        seconds = max(now - (self.repriced_at or self.since), 0.0)
        return self.usd_before + self.price * seconds / 3600

    def at_price(self, price: float, now: float) -> "Machine":
        if (usd := self.usd_until(now)) is None:
            return replace(self, price=price)
        return replace(self, price=price, repriced_at=now, usd_before=usd)

    def can(self, event: Event) -> bool:
        return self.phase in TRANSITIONS[event][0]

    @property
    def is_leaving(self) -> bool:
        """We have asked for its node or for it to go, so their going is no failure."""
        return self.phase in (Phase.DRAINING, Phase.CLOSED, Phase.TERMINATING)

    @property
    def is_ending(self) -> bool:
        return self.phase is Phase.TERMINATING or self.instance.state == "terminating"

    @property
    def is_stranger(self) -> bool:
        """It runs, but we neither launched it nor ever saw it join."""
        return self.pool is None and self.joined_at is None and self.instance.state == "up"
