"""All that the autoscaler carries from one round to the next. The journal saves it under these field names."""

from copy import copy
from typing import Self

from msgspec import Struct, field
from msgspec.structs import fields, replace

from roomfor.core.scaling.fleet import Instance, Launch
from roomfor.model.constraints import NO_LABELS, Labels
from roomfor.model.nodes import Failure
from roomfor.model.record import Record
from roomfor.model.resources import Resources

FIRST_BACKOFF_SECONDS = 60.0
LONGEST_BACKOFF_SECONDS = 1800.0
MOST_FAILURES = 20


class Intent(Record, frozen=True):
    """A launch whose outcome is not known yet."""

    launch: Launch
    first_sent: float
    last_sent: float
    attempts: int = 1


class Machine(Record, frozen=True):
    instance: Instance  # as last listed
    since: float
    pool: str | None = None  # None: adopted
    promised: Resources | None = None  # its type's predicted size when we launched it
    shapes: tuple[Resources, ...] = ()  # what it was bought for, until it has run something
    booting: bool = False  # it has been seen without a node, so its joining can be timed
    joined_at: float | None = None
    overdue_seconds: float = 0.0  # how long good reads have shown it without the node that it should have
    fault: str | None = None  # why it has been given up
    drain_asked_at: float | None = None
    drain_refused_at: float | None = None
    terminated_at: float | None = None  # the latest request

    @property
    def stranger(self) -> bool:
        """It runs, but we neither launched it nor ever saw it join."""
        return self.pool is None and self.joined_at is None and self.instance.state == "up"

    @property
    def ending(self) -> bool:
        return self.terminated_at is not None or self.instance.state == "terminating"


class Backoff(Record, frozen=True):
    reason: str
    until: float
    seconds: float

    @classmethod
    def after(cls, earlier: "Backoff | None", reason: str, now: float, first: float = FIRST_BACKOFF_SECONDS) -> Self:
        """Doubles with each failure in a row. Failures that come together count once."""
        if earlier is not None and now < earlier.until:
            return cls(reason, earlier.until, earlier.seconds)
        seconds = first if earlier is None else min(2 * earlier.seconds, LONGEST_BACKOFF_SECONDS)
        return cls(reason, now + seconds, seconds)


class Avoidance(Record, frozen=True):
    type: str
    shape: Resources
    backoff: Backoff
    machine: str | None = None  # the one that stood empty


class Size(Record, frozen=True):
    """What nodes of a type really advertised, valid while the config still predicts the same."""

    predicted: Resources
    real: Resources
    labels: Labels = NO_LABELS


class Backlog(Record, frozen=True):
    """How one shape's waiting count has moved."""

    since: float
    count: int
    slots: int  # copies that the ready nodes run at once
    counted_at: float  # the start of the present measurement
    excess: int  # the count then, less the copies that had room to start
    drains_per_slot: float | None = None  # copies a second
    fits_since: float | None = None


class ScalerState(Struct, omit_defaults=True):
    """Functions that take one return a changed copy, and leave theirs as it was."""

    round_at: float | None = None  # the last round with a good read of both sides
    launches: int = 0
    intents: dict[str, Intent] = field(default_factory=dict)  # by token
    last_shapes: dict[str, tuple[Resources, ...]] = field(default_factory=dict)  # of each type's latest launch
    machines: dict[str, Machine] = field(default_factory=dict)  # by id
    backoffs: dict[str, dict[str, Backoff]] = field(default_factory=dict)  # by type, then pool
    avoidances: tuple[Avoidance, ...] = ()
    sizes: dict[str, Size] = field(default_factory=dict)  # by type
    boots: dict[str, tuple[float, ...]] = field(default_factory=dict)  # the latest, by type
    failures: tuple[tuple[float, Failure], ...] = ()
    backlogs: dict[str, Backlog] = field(default_factory=dict)  # by shape

    def copy(self) -> "ScalerState":
        return ScalerState(**{name: copy(getattr(self, name)) for name in _FIELDS})

    def change(self, machine_id: str, **changes: object) -> None:
        self.machines[machine_id] = replace(self.machines[machine_id], **changes)

    def fail(self, failure: Failure, now: float) -> None:
        self.failures = (*self.failures, (now, failure))[-MOST_FAILURES:]

    def back_off(self, type_name: str, pools: tuple[str, ...], reason: str, now: float) -> float:
        """Returns the seconds until the first of `pools` is tried again."""
        earlier = self.backoffs.get(type_name, {})
        later = {pool: Backoff.after(earlier.get(pool), reason, now) for pool in pools}
        self.backoffs[type_name] = earlier | later
        return min(backoff.until for backoff in later.values()) - now

    def open_pools(self, type_name: str, pools: tuple[str, ...], now: float) -> list[str]:
        backoffs = self.backoffs.get(type_name, {})
        return [pool for pool in pools if pool not in backoffs or backoffs[pool].until <= now]


_FIELDS = tuple(each.name for each in fields(ScalerState))
