"""What waits in each queue, and who uses it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from roomfor.core.admission.queues import DEFAULT_QUEUE, lineage
from roomfor.model.holders import Job
from roomfor.model.queues import Queue
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Work


@dataclass(slots=True)
class Backlog:
    """Of a queue and all below it."""

    jobs: list[tuple[Job, list[int]]] = field(default_factory=list)  # each with its positions in Snapshot.work
    partly_waiting: list[tuple[Job, list[int]]] = field(default_factory=list)  # likewise, but some of each runs
    unlisted_jobs: int = 0  # those that the scheduler counts, where there is no list of jobs
    containers: int = 0
    asked: Counter[str] = field(default_factory=Counter)


def backlogs(snapshot: Snapshot, queues: dict[str, Queue]) -> dict[str, Backlog]:
    found = {name: Backlog() for name in queues}
    above = {name: [found[each.name] for each in lineage(queue, queues)] for name, queue in queues.items()}
    other_queues = {job.id: job.other_queues for job in snapshot.jobs if job.other_queues}

    def counting(queue: str | None, job: str | None) -> list[Backlog]:
        names = (queue or DEFAULT_QUEUE, *other_queues.get(job or "", ()))
        return [backlog for name in names for backlog in above.get(name, ())]

    for work in snapshot.work:
        for backlog in counting(work.queue, work.job) if not _is_placed(work) else ():
            backlog.containers += work.count * (1 if isinstance(work, Demand) else len(work.bundles))
            for name, amount in work.resources.items():
                backlog.asked[name] += amount * work.count
    for job, positions in _waiting_jobs(snapshot):
        for backlog in counting(job.queue, job.id):
            (backlog.partly_waiting if job.running else backlog.jobs).append((job, positions))
    for name, queue in queues.items():
        found[name].containers = max(found[name].containers, queue.pending_containers or 0)
        if not snapshot.jobs:
            found[name].unlisted_jobs = max((queue.pending_jobs or 0) - len(found[name].jobs), 0)
    return found


def users(snapshot: Snapshot, queues: dict[str, Queue], name: str) -> dict[str, Resources]:
    """What each holds in the queue and below it. Where nobody is named, a job stands for its user."""
    below = [each for each in queues.values() if any(above.name == name for above in lineage(each, queues))]
    held: defaultdict[str, list[tuple[Resources, int]]] = defaultdict(list)
    for user in (user for queue in below for user in queue.users):
        held[user.name].append((user.used, 1))
    by_holders = {queue.name for queue in below if not queue.users}
    owners = {job.id: job.user or job.name or job.id for job in snapshot.jobs}
    for holder in snapshot.holders:
        if (holder.queue or DEFAULT_QUEUE) in by_holders:
            held[owners.get(holder.job or "") or holder.job or holder.name].append((holder.resources, holder.count))
    for user in (user for queue in below for user in queue.waiting_users):
        held[user.name].append((user.used, 1))
    return {user: total for user, parts in held.items() if (total := Resources.total(parts))}


def _is_placed(work: Work) -> bool:
    return work.state == "starting"


def _waiting_jobs(snapshot: Snapshot) -> Iterator[tuple[Job, list[int]]]:
    """Those that have asked for something. A YARN application of which nothing runs needs no request to count."""
    asked = defaultdict(list)
    everything = snapshot.work
    for position, work in enumerate(everything):
        if work.count and work.job is not None:
            asked[work.job].append(position)
        elif work.count and (not snapshot.jobs or work.kind == "pod"):  # a pod with no owner is its own job
            yield Job(work.name, kind=work.kind, queue=work.queue, age_seconds=work.waiting_seconds), [position]
    jobs = {key: Job(key, queue=everything[positions[0]].queue) for key, positions in asked.items()}
    for job in (jobs | {job.id: job for job in snapshot.jobs}).values():
        if job.id in asked or (not job.running and (job.master_only or job.kind == "application")):
            yield job, asked.get(job.id, [])
