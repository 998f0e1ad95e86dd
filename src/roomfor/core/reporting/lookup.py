"""Finding what a user means by a name, an id or the start of an id."""

from collections.abc import Callable
from dataclasses import dataclass

from roomfor.model.holders import Holder, Job, Reservation
from roomfor.model.snapshot import Snapshot

_SHORTEST_PREFIX = 2
_SHORTEST_PART = 4


@dataclass(frozen=True, slots=True)
class Found:
    work: frozenset[int]  # positions in Snapshot.work
    jobs: tuple[Job, ...]
    running: tuple[Holder | Reservation, ...]

    def __bool__(self) -> bool:
        return bool(self.work or self.jobs or self.running)


def look_up(snapshot: Snapshot, who: str) -> Found:
    """An exact match wins over one in another letter case, that over a prefix, and that over any other part."""
    folded = who.lower()
    return (
        _matching(snapshot, lambda name: name == who)
        or _matching(snapshot, lambda name: name.lower() == folded)
        or _matching(snapshot, lambda name: len(who) >= _SHORTEST_PREFIX and name.lower().startswith(folded))
        or _matching(snapshot, lambda name: len(who) >= _SHORTEST_PART and folded in name.lower())
    )


def _matching(snapshot: Snapshot, matches: Callable[[str], bool]) -> Found:
    def named(*names: str | None) -> bool:
        return any(name is not None and matches(name) for name in names)

    jobs = tuple(job for job in snapshot.jobs if named(job.id, job.name, *job.ids))
    job_ids = {job.id for job in jobs}
    work = frozenset(
        index
        for index, each in enumerate(snapshot.work)
        if each.job in job_ids or named(each.name, each.job, *each.ids)
    )
    running: tuple[Holder | Reservation, ...] = (
        *(holder for holder in snapshot.holders if named(holder.name, holder.id, *holder.ids)),
        *(reservation for reservation in snapshot.reservations if named(reservation.name, reservation.id)),
    )
    return Found(work, jobs, running)
