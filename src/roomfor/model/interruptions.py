"""Running work that has been made to give up its place."""

from typing import Literal

from msgspec.structs import asdict, replace

from roomfor.model.record import NonNegative, Record

SAME_INTERRUPTION_SECONDS = 10  # a pod's condition and the event of one interruption differ a little in their times


class Interruption(Record, frozen=True):
    name: str
    kind: Literal["preempted", "evicted", "drained", "moved"]
    at: NonNegative | None = None  # seconds since the epoch
    job: str | None = None
    ids: tuple[str, ...] = ()  # other names by which users ask for it
    node: str | None = None
    priority: int | None = None
    by: str | None = None  # the work that got its place, or the program that removed it
    by_priority: int | None = None
    note: str | None = None  # the system's own words


def with_details_of(earlier: Interruption, later: Interruption) -> Interruption:
    """The pod tells its priority until it has gone, and the event, which comes later, tells who took its place."""
    return replace(later, **{name: value for name, value in asdict(earlier).items() if value is not None})
