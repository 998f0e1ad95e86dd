"""Is there room for work that has not been submitted?"""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from roomfor.core.admission.queues import all_queues, find_queue
from roomfor.core.decide import Report, decide
from roomfor.core.explain.causes import Preempting
from roomfor.core.explain.verdict import Verdict
from roomfor.core.reporting.gpu_request import with_model_chosen
from roomfor.core.schedulers.new_work import Capacity, renamed
from roomfor.core.schedulers.registry import check_terms, scheduler_of
from roomfor.model.reasons import Reason
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Work

_A_MOMENT = 0.001  # seconds


@dataclass(frozen=True, slots=True)
class RoomFor:
    report: Report
    verdicts: tuple[Verdict, ...]  # what `why` says of the work once it is submitted
    capacity: Capacity


def in_queue(work: Work, name: str | None, snapshot: Snapshot, priority: str | int | None = None) -> Work:
    """The request as the cluster would see it once submitted. `priority` is a number or a class's name."""
    check_terms(work, snapshot)
    queue = None if name is None else find_queue(name, all_queues(snapshot).values())
    scheduler = scheduler_of(snapshot)
    work = with_model_chosen(renamed(work, dict(snapshot.aliases)), scheduler.possible_nodes())
    return scheduler.submit(work, queue, priority)


def room_for(snapshot: Snapshot, work: Work) -> RoomFor:
    """Other waiting work is not explained, but is still ahead of this where a queue or a remedy counts that."""
    alone = replace(
        snapshot,
        demands=(work,) if isinstance(work, Demand) else (),
        gangs=(work,) if isinstance(work, Gang) else (),
        floor=(),
        unshown_demands=snapshot.demands + snapshot.unshown_demands,
        unshown_gangs=snapshot.gangs + snapshot.unshown_gangs,
    )
    report = decide(alone, "fast")
    room = RoomFor(report, report.verdicts, report.scheduler.capacity(report.verdicts))
    if room.capacity.admitted is not False and (refused := report.scheduler.refused_after_admission(work)):
        return room_for(snapshot, refused)
    now, on_booting_nodes = _starting(room.verdicts)
    if on_booting_nodes or (now and room.capacity.ahead):
        room = _behind_waiting_work(snapshot, work, room)
    waiting: list[Work] = [*alone.unshown_demands, *alone.unshown_gangs]
    backlog = sum(
        other.count
        for other in waiting
        if other.wants_a_node and other.priority >= work.priority and other.resources.keys() & work.resources.keys()
    )
    capacity = replace(room.capacity, backlog=backlog, unknown=room.capacity.unknown or snapshot.stale)
    return RoomFor(room.report, room.verdicts, capacity)


def _behind_waiting_work(snapshot: Snapshot, work: Work, alone: RoomFor) -> RoomFor:
    """With the waiting work served first. That changes the answer only if fewer copies then start."""
    # Of equally old work, the first that is listed goes first. Work of unknown age is still older than this.
    others = [
        replace(other, waiting_seconds=other.waiting_seconds or _A_MOMENT)
        for other in (*snapshot.work, *snapshot.unshown_demands, *snapshot.unshown_gangs)
    ]
    together = replace(snapshot.with_work([*others, work]), floor=(), unshown_demands=(), unshown_gangs=())
    index = (len(together.demands) if isinstance(work, Demand) else len(together.work)) - 1
    report = dataclasses.replace(decide(together, "fast", evidence=frozenset({index})), about=frozenset({index}))
    verdicts = tuple(verdict for verdict in report.verdicts if verdict.work == index)
    if _starting(verdicts) >= _starting(alone.verdicts):
        return alone
    fitting = sum(verdict.count for verdict in verdicts if verdict.reason is Reason.FITS)
    evicting = next((verdict.cause for verdict in verdicts if isinstance(verdict.cause, Preempting)), None)
    victims = tuple(victim.name for eviction in evicting.evictions for victim in eviction.victims) if evicting else ()
    behind = bool(alone.capacity.ahead)
    capacity = replace(alone.capacity, fits_now=fitting, where={}, behind=behind, terms=evicting, victims=victims)
    return RoomFor(report, verdicts, capacity)


def _starting(verdicts: Iterable[Verdict]) -> tuple[int, int]:
    """The copies that start now, and those that start on a node that is booting."""
    counts = Counter[Reason]()
    for verdict in verdicts:
        counts[verdict.reason] += verdict.count
    return counts[Reason.FITS] + counts[Reason.PREEMPTING], counts[Reason.LAUNCHING]
