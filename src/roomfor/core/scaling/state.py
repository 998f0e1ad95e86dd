"""All that the autoscaler carries from one round to the next. The journal saves it under these field names."""

from typing import Any, Self

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from roomfor.core.scaling.fleet import Instance, Launch
from roomfor.core.scaling.machines import Event, Machine
from roomfor.model.constraints import NO_LABELS, Labels
from roomfor.model.controls import Control
from roomfor.model.nodes import Failure
from roomfor.model.record import Record
from roomfor.model.resources import Resources
from roomfor.model.stuck import Stuck

FIRST_BACKOFF_SECONDS = 60.0
LONGEST_BACKOFF_SECONDS = 1800.0
MOST_FAILURES = 20
STUCK = "it was closed to save money, but its work has not left, and it is paid for until that work ends"


class Intent(Record, frozen=True):
    """A launch whose outcome is not known yet."""

    launch: Launch
    first_sent: float
    last_sent: float
    attempts: int = 1
    last_error: str | None = None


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
    """A type that is not bought for some work, since that work did not start on the last node of it."""

    type: str
    work: Stuck
    backoff: Backoff
    machine: str | None = None  # the one that had room
    lifted: bool = False  # the work has moved on. The record stays, so that a repeat backs off for longer


class Move(Record, frozen=True):
    """A consolidation: first watched, then given room, and then its machine is closed."""

    machine: str
    seen_at: float
    began_at: float | None = None  # when room was sought
    closed_at: float | None = None
    left_at: float | None = None  # when the last of its work had left
    targets: tuple[str, ...] = ()  # the nodes that are to take its work, which stay although they are idle
    overdue: bool = False  # its work has not left the closed node in time, so no room is held for it any more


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


class Use(Record, frozen=True):
    """How the number of one type's nodes that work holds or waits for has moved."""

    levels: tuple[tuple[float, int], ...]  # from when it was what, over the last boot
    rose_at: float = 0
    rises: tuple[tuple[float, ...], ...] = ()  # by 1, 2, ... within a boot: how many, fading over each of some spans
    longest_calm: float = 0  # between two rises


class ScalerState(Struct, omit_defaults=True):
    """Functions that take one return a changed copy, and leave theirs as it was."""

    round_at: float | None = None  # the last round with a good read of both sides
    launches: int = 0
    intents: dict[str, Intent] = field(default_factory=dict)  # by token
    last_needs: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of each type's latest launch
    machines: dict[str, Machine] = field(default_factory=dict)  # by id
    stopped: tuple[Instance, ...] = ()  # as last listed, less those that are being started again
    backoffs: dict[str, dict[str, Backoff]] = field(default_factory=dict)  # by type, then pool
    avoidances: tuple[Avoidance, ...] = ()
    sizes: dict[str, Size] = field(default_factory=dict)  # by type
    boots: dict[str, tuple[float, ...]] = field(default_factory=dict)  # the latest, by type
    failures: tuple[tuple[float, Failure], ...] = ()
    backlogs: dict[str, Backlog] = field(default_factory=dict)  # by need
    lifetimes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # the latest, in seconds, by size
    started: dict[tuple[str, str], tuple[float, ...]] = field(default_factory=dict)  # by size and node; oldest first
    idle_spells: dict[str, tuple[int, ...]] = field(default_factory=dict)  # the latest, in seconds, by type
    idle_since: dict[str, tuple[str, float]] = field(default_factory=dict)  # by machine, with its type
    uses: dict[str, Use] = field(default_factory=dict)  # by type
    counted_as: dict[str, str] = field(default_factory=dict)  # by busy node: the type that its first work needed
    # By type, how much more its busy nodes cost than the cheapest that would hold their work.
    wasted_usd_per_hour: dict[str, float] = field(default_factory=dict)
    holds_spares: bool = True  # not while a cap keeps work waiting
    moves: tuple[Move, ...] = ()
    moved_at: dict[str, float] = field(default_factory=dict)  # when each holder and machine was last in a move
    rejected_at: dict[str, float] = field(default_factory=dict)  # by node and load: when no move was found for it
    reviewed_at: float | None = None  # when consolidations were last looked for
    controls: tuple[Control, ...] = ()  # a copy of Ray's, which a restart of the head loses

    def copy(self) -> "ScalerState":
        values: list[Any] = [value.copy() if isinstance(value, dict) else value for value in astuple(self)]
        return ScalerState(*values)

    @property
    def stuck_machines(self) -> set[str]:
        """Those whose move is overdue."""
        return {move.machine for move in self.moves if move.overdue and move.left_at is None}

    def change(self, machine_id: str, **changes: object) -> None:
        self.machines[machine_id] = replace(self.machines[machine_id], **changes)

    def note(self, machine_id: str, event: Event, **changes: object) -> None:
        self.machines[machine_id] = self.machines[machine_id].after(event, **changes)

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
