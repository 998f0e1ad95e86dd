"""Is there room for work that has not been submitted?"""

from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation
from roomfor.core.decide import Report, decide
from roomfor.core.explain import causes
from roomfor.core.placement.availability import as_pods, is_uncertain
from roomfor.core.placement.gangs import place
from roomfor.core.placement.room import Room
from roomfor.core.schedulers.kubernetes.preemption import Eviction
from roomfor.core.schedulers.kubernetes.vacating import without_holders
from roomfor.core.schedulers.kueue.admission import Line, Lines
from roomfor.core.schedulers.kueue.flavor_assigner import Offer, doubts_about, in_flavors
from roomfor.model.constraints import Toleration
from roomfor.model.queues import Queue
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import PODS
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Need, Ticket, Work

_MOST_PODS_TRIED = 100_000


@dataclass(frozen=True, slots=True)
class RoomFor:
    work: Work
    fits_now: int  # however many were asked for
    where: dict[str, int]  # requests or bundles on each node entry, for the copies asked for
    uncertain: bool  # shared GPUs may be laid out so that more or fewer fit
    ahead: int  # requests that already wait and fit, and so may take the room first
    report: Report  # of the cluster with only this work waiting
    evictions: tuple[Eviction, ...] = ()  # for each further copy that gets its room by preempting
    unknown: bool = False  # what decides cannot be seen, or is not modelled
    queue: Queue | None = None  # one that admits jobs whole
    offer: Offer | None = None  # if that queue admits it


def room_for(snapshot: Snapshot, work: Work) -> RoomFor:
    if isinstance(work, Gang) and work.ticket:
        return _through_its_queue(snapshot, work, work.ticket)
    allocation = Allocation(_alone(snapshot, work))
    allocation.keep_nominated_room(work)
    room = allocation.room
    work = as_pods(room, allocation.work.get(0, work))
    fits_now = allocation.quotas.admits(work, place(room.fork(), work, MAX_COUNT)[1]) if work.wants_a_node else 0
    rivals = (each for each in snapshot.demands if each.wants_a_node and each.resources.keys() & work.resources.keys())
    ahead = sum(each.count for each in rivals if room.copies(each.need).any())
    report = decide(_alone(snapshot, work), "fast")
    is_refused = not (work.wants_a_node and allocation.quotas.admits(work, 1))
    return RoomFor(
        work,
        fits_now,
        _where(room, work, min(work.count, fits_now)),
        is_uncertain(room, work),
        ahead,
        report,
        tuple(
            each
            for verdict in report.verdicts
            if isinstance(verdict.cause, causes.Preempting)
            for each in verdict.cause.evictions
        ),
        unknown=snapshot.partial and not is_refused and not _sees_every_node(snapshot),
    )


def _sees_every_node(snapshot: Snapshot) -> bool:
    """A reading of Ray can be partial in its work alone. One of Kubernetes or YARN then lacks nodes or pods."""
    return bool(snapshot.nodes) and not (
        snapshot.queues or snapshot.aliases or any(PODS in node.resources for node in snapshot.nodes)
    )


def _alone(snapshot: Snapshot, work: Work) -> Snapshot:
    """Other work is not explained, but is still ahead of it where it would be."""
    return replace(
        snapshot,
        demands=(work,) if isinstance(work, Demand) else (),
        gangs=(work,) if isinstance(work, Gang) else (),
        floor=(),
        unshown_demands=snapshot.demands + snapshot.unshown_demands,
        unshown_gangs=snapshot.gangs + snapshot.unshown_gangs,
    )


def _where(room: Room, work: Work, copies: int) -> dict[str, int]:
    where = Counter[str]()
    for load in place(room.fork(), work, copies, tag=0)[0].loads():
        where[load.entry.name] += load.nodes * sum(count for _, count in load.holds)
    return dict(where)


def _through_its_queue(snapshot: Snapshot, job: Gang, ticket: Ticket) -> RoomFor:
    """The queue must admit the whole job, and then the nodes of the flavors that it was given must hold it."""
    snapshot = _alone(snapshot, job)
    lines, room = Lines(snapshot), Allocation(snapshot).room
    queue, applicant = lines.target(ticket.queue), lines.applicants.get(0)
    offer = lines.line(applicant.queue).offers.get(0) if applicant else None
    in_doubt = bool(queue and offer and doubts_about(queue, offer))
    if queue and queue.policy and queue.policy.unmodelled and not offer:
        in_doubt = queue.policy.reclaim != "never" or queue.policy.within != "never"
    fits_now = _most_pods(lines, room, job, ticket) if applicant and not in_doubt else 0
    if offer is None or in_doubt:
        return RoomFor(job, fits_now, {}, False, 0, decide(snapshot, "fast"), unknown=in_doubt, queue=queue)
    preempted = {victim.job.job for victim in offer.victims} - {None}
    after = without_holders(snapshot, [holder for holder in snapshot.holders if holder.job in preempted])
    admitted = replace(in_flavors(job, offer), admitted_by=f"ClusterQueue {queue.name}" if queue else None)
    report = decide(replace(after, gangs=(admitted,)), "fast")
    where = _where(Allocation(after).room, admitted, 1)
    return RoomFor(job, fits_now, where, False, 0, report, unknown=snapshot.partial, queue=queue, offer=offer)


def _most_pods(lines: Lines, room: Room, job: Gang, ticket: Ticket) -> int:
    """Of the largest such job that would start now without preempting. One of unequal pods has only its own size."""
    applicant = lines.applicants[0]
    rivals = [each for each in lines.rivals(applicant.queue) if each is not applicant]

    def starts(count: int) -> bool:
        sized = job
        if count != len(job.bundles):
            pod_sets = (replace(ticket.pod_sets[0], count=count),)
            sized = replace(job, bundles=job.bundles[:1] * count, ticket=replace(ticket, pod_sets=pod_sets))
        assert sized.ticket is not None
        line = Line(lines.members(applicant.queue), [*rivals, applicant._replace(pod_sets=sized.ticket.pod_sets)])
        line.admit()
        offer = line.offers.get(0)
        return bool(offer and not offer.victims and place(room.fork(), in_flavors(sized, offer), 1)[1])

    asked = len(job.bundles)
    if len(ticket.pod_sets) > 1:
        return asked * starts(asked)
    low, high = (asked, _MOST_PODS_TRIED) if starts(asked) else (0, asked - 1)
    high = min(high, max(low, room.places(Need(job.bundles[0], tolerations=(Toleration(),)))))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if starts(middle) else (low, middle - 1)
    return low
