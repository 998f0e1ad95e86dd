"""What schedulers share in answering `fit`: submitting a request, and counting the room for it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation
from roomfor.core.explain.causes import Cause, Preempting
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.availability import is_uncertain
from roomfor.core.placement.gangs import place
from roomfor.core.placement.room import Room
from roomfor.model.constraints import Selector
from roomfor.model.facts import Fact
from roomfor.model.queues import Queue
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import Resources
from roomfor.model.work import Demand, Work


class Capacity(Struct, frozen=True):
    """What `fit` adds to the verdicts on a new request."""

    work: Work
    fits_now: int  # without preempting, however many were asked for
    where: dict[str, int]  # requests or bundles on each node entry, for the copies asked for
    ahead: int = 0  # requests that already wait and fit, and so may take the room first
    behind: bool = False  # they do take it, so the figures here are of what they leave
    backlog: int = 0  # requests that already wait for any of the same resources, at its priority or a higher one
    uncertain: bool = False  # shared GPUs may be laid out so that more or fewer fit
    unknown: bool = False  # what decides cannot be seen, or is not modelled
    terms: Cause | None = None  # how it gets its room or its quota, where that is worth telling
    victims: tuple[str, ...] = ()  # the names of what it would preempt
    as_one_job: bool = False  # its queue admits all of it or none
    admitted: bool | None = None  # by such a queue


def only_root(queues: Sequence[Queue]) -> Queue | None:
    roots = [queue for queue in queues if queue.parent is None]
    return roots[0] if len(roots) == 1 and len(queues) > 1 else None


def put_in(queue: Queue, work: Work, selectors: Sequence[Selector], quotas: tuple[str, ...]) -> Work:
    first, *others = [work.selector & selector for selector in selectors] or [work.selector]
    work = replace(work, queue=queue.name, quotas=quotas, selector=first, fallbacks=tuple(others))
    return work.held(Fact("queue_closed", cause=queue.closed)) if queue.closed else work


def capacity_on_nodes(unused: Allocation, verdicts: Sequence[Verdict]) -> Capacity:
    """`unused` has given out no room yet."""
    room, snapshot = unused.room, unused.snapshot
    work = unused.work.get(0, snapshot.work[0])  # the first has the maxima of its queues among its quotas
    unused.before_turn(work)
    is_refused = not (work.wants_a_node and unused.quotas.admits(work, 1))
    fits_now = 0 if is_refused else unused.quotas.admits(work, place(room.fork(), work, MAX_COUNT)[1])
    preempting = next((verdict.cause for verdict in verdicts if isinstance(verdict.cause, Preempting)), None)
    evictions = preempting.evictions if preempting else ()
    return Capacity(
        work,
        fits_now,
        places_of(room, work, min(work.count, fits_now)),
        ahead=count_ahead(unused, work, snapshot.unshown_demands + snapshot.unshown_gangs),
        uncertain=is_uncertain(room, work),
        unknown=snapshot.partial and not is_refused,
        terms=preempting,
        victims=tuple(victim.name for eviction in evictions for victim in eviction.victims),
    )


def count_ahead(unused: Allocation, work: Work, waiting: Sequence[Work]) -> int:
    """The waiting requests that could take room that the work needs: free room, or by preempting."""
    emptied, count = Room(unused.room.table, empty=True), 0
    for other in waiting:
        if other.wants_a_node and other.resources.keys() & work.resources.keys():
            room = emptied if other.priority >= work.priority and unused.may_preempt(other) else unused.room
            if all(room.has_room(need) for need, _ in other.members):
                count += other.count
    return count


def places_of(room: Room, work: Work, copies: int) -> dict[str, int]:
    where = Counter[str]()
    for load in place(room.fork(), work, copies, tag=0)[0].loads():
        where[load.entry.name] += load.nodes * sum(count for _, count in load.holds)
    return dict(where)


def resized(work: Work, resize: Callable[[Resources], Resources]) -> Work:
    if isinstance(work, Demand):
        return replace(work, resources=resize(work.resources))
    new_sizes = {bundle: resize(bundle) for bundle in set(work.bundles)}
    return replace(work, bundles=tuple(new_sizes[bundle] for bundle in work.bundles))


def renamed(work: Work, aliases: Mapping[str, str]) -> Work:
    def rename(size: Resources) -> Resources:
        return Resources.total((Resources({aliases.get(name, name): amount}), 1) for name, amount in size.items())

    return resized(work, rename)
