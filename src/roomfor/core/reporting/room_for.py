"""Is there room for work that has not been submitted?"""

from dataclasses import dataclass

from msgspec.structs import replace

from roomfor.core.admission.queues import all_queues, find_queue
from roomfor.core.decide import Report, decide
from roomfor.core.schedulers.new_work import Capacity, renamed
from roomfor.core.schedulers.registry import scheduler_of
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Work


@dataclass(frozen=True, slots=True)
class RoomFor:
    report: Report  # what `why` says of the work once it is submitted, were nothing else to take the free room
    capacity: Capacity


def in_queue(work: Work, name: str | None, snapshot: Snapshot, priority: str | int | None = None) -> Work:
    """The request as the cluster would see it once submitted. `priority` is a number or a class's name."""
    queue = None if name is None else find_queue(name, all_queues(snapshot).values())
    return scheduler_of(snapshot).submit(renamed(work, dict(snapshot.aliases)), queue, priority)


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
    return RoomFor(report, report.scheduler.capacity(report.verdicts))
