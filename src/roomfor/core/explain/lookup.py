"""Finding what a user means by a name, an id or the start of an id."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from roomfor.model.holders import Holder, Job, Reservation
from roomfor.model.host_lists import number_ranges
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work

_SHORTEST_PREFIX = 2
_SHORTEST_PART = 4
_ARRAY_TASK = re.compile(r"[0-9]+_[0-9]{1,10}")
_ID = re.compile(r"[0-9a-f][0-9a-f-]{7,}|raysubmit_\w+|(application|container)_\w+")


@dataclass(frozen=True, slots=True)
class Found:
    work: frozenset[int]  # positions in Snapshot.work
    jobs: tuple[Job, ...]
    running: tuple[Holder | Reservation, ...]
    exact: bool = True  # False: only a part of a name matched, so this may be someone else's work

    def __bool__(self) -> bool:
        return bool(self.work or self.jobs or self.running)


def look_up(snapshot: Snapshot, who: str) -> Found:
    """An exact match wins over one in another letter case, that over a prefix, and that over any other part."""
    folded = who.lower()
    if found := _matching(snapshot, who.__eq__, exactly=who):
        return found
    if found := _matching(snapshot, lambda name: name.lower() == folded):
        return found
    if _ARRAY_TASK.fullmatch(who) and (found := _matching(snapshot, lambda name: _has_task(name, who))):
        return found
    if len(who) >= _SHORTEST_PREFIX and (found := _matching(snapshot, lambda name: name.lower().startswith(folded))):
        by_id = _matching(snapshot, lambda name: name.lower().startswith(folded) and bool(_ID.fullmatch(name)))
        return replace(found, exact=by_id == found)
    return replace(_matching(snapshot, lambda name: len(who) >= _SHORTEST_PART and folded in name.lower()), exact=False)


def _has_task(name: str, task: str) -> bool:
    """The waiting tasks of an array have one id between them, such as 812_[2-9]."""
    array, _, number = task.partition("_")
    with suppress(ValueError):
        listed = number_ranges(name[len(array) + 2 : -1]) if name.startswith(f"{array}_[") else []
        return any(int(number) in numbers for numbers in listed)
    return False


def _matching(snapshot: Snapshot, matches: Callable[[str], bool], exactly: str = "") -> Found:
    """`exactly` is the only name that matches, if there is just one. That is quicker on a large cluster."""

    def named(*names: str | None) -> bool:
        return exactly in names if exactly else any(map(matches, filter(None, names)))

    def owned(each: Work | Holder | Reservation) -> bool:
        return each.owner is not None and matches(each.owner.name)

    jobs = tuple(job for job in snapshot.jobs if named(job.id, job.name, *job.ids))
    job_ids = {job.id for job in jobs}
    work = {
        index: entry
        for index, entry in enumerate(snapshot.work)
        if entry.job in job_ids or named(entry.name, entry.job, *entry.ids) or owned(entry)
    }
    # Work that is stuck on its node holds resources too, but it is not running.
    stuck = {key for entry in work.values() if entry.state == "starting" for key in entry.ids}
    holders = [
        holder
        for holder in snapshot.holders
        if matches(holder.name)
        or ((holder.id or holder.ids or holder.owner) and (named(holder.id, *holder.ids) or owned(holder)))
        if holder.id not in stuck
    ]
    shown_by_a_member = {holder.group for holder in holders if holder.owner}
    reservations = [
        reservation
        for reservation in snapshot.reservations
        if (named(reservation.name, reservation.id) or owned(reservation)) and reservation.id not in shown_by_a_member
    ]
    return Found(frozenset(work), jobs, (*holders, *reservations))
