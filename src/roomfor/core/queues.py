"""What waits in each queue, and who uses it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from roomfor.core.queue_room import lineage
from roomfor.core.usage import usage
from roomfor.documents import near_spelling
from roomfor.errors import InputError
from roomfor.model.demand import Demand, Work
from roomfor.model.holders import Job
from roomfor.model.queues import Queue
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot

DEFAULT_QUEUE = "default"


@dataclass(slots=True)
class Backlog:
    """Of a queue and all below it."""

    jobs: list[tuple[Job, list[int]]] = field(default_factory=list)  # each with its positions in Snapshot.work
    unlisted_jobs: int = 0  # those that the scheduler counts, where there is no list of jobs
    containers: int = 0
    asked: Counter[str] = field(default_factory=Counter)


def all_queues(snapshot: Snapshot) -> dict[str, Queue]:
    """Those listed and those that work names, by name. A source without any has one, which is the whole cluster."""
    queues = {queue.name: queue for queue in snapshot.queues}
    named = {each.queue for group in (snapshot.work, snapshot.jobs, snapshot.holders) for each in group}
    if not queues and not any(named):
        uses = usage([node for node in snapshot.nodes if node.usable], snapshot.reservations)
        return {DEFAULT_QUEUE: Queue(DEFAULT_QUEUE, used=Resources({name: use.used for name, use in uses.items()}))}
    if not all(work.queue for work in snapshot.work):
        named.add(DEFAULT_QUEUE)
    queues |= {name: Queue(name) for name in sorted(filter(None, named)) if name not in queues}
    held = defaultdict(list)
    for holder in snapshot.holders:
        held[holder.queue].append((holder.resources, holder.count))
    return {
        name: replace(queue, used=Resources({**Resources.total(held[name]), **queue.used}))
        for name, queue in queues.items()
    }


def find_queue(name: str, queues: Iterable[Queue]) -> Queue:
    """By its full path, or by the end of it."""
    known = {queue.name: queue for queue in queues}
    found = [name] if name in known else [each for each in known if each.endswith(f".{name}")]
    if len(found) > 1:
        raise InputError(f"Several queues are called '{name}'. Write one of: {', '.join(found)}.")
    if not found:
        advice = near_spelling(name, [*known, *(each.rpartition(".")[2] for each in known)])
        raise InputError(f"No queue is called '{name}'.{advice or ' `roomfor queues` lists them.'}")
    return known[found[0]]


def in_queue(work: Work, name: str | None, snapshot: Snapshot) -> Work:
    """The work as its queue would see it. With none named, only what holds for every queue is applied."""
    if name is None:
        roots = [queue for queue in snapshot.queues if queue.parent is None]
        if len(roots) != 1 or len(snapshot.queues) == 1 or not isinstance(work, Demand):
            return work
        return replace(work, resources=_counted(work.resources, roots[0]) or work.resources, quotas=roots[0].quotas)
    queue = find_queue(name, all_queues(snapshot).values())
    if not isinstance(work, Demand):
        raise InputError("A queue's limits cannot be checked for a gang. Ask about its members with --count.")
    asked = set(work.selector.terms)
    share = next((each for each in queue.shares if set(each.selector.terms) <= asked), next(iter(queue.shares), None))
    selectors = (share.selector,) if share else queue.selectors
    first, *others = [work.selector & selector for selector in selectors] or [work.selector]
    rounded = {key: max(-(-work.resources.of(key) // step), 1) * step for key, step in queue.step.items()}
    return replace(
        work,
        resources=_counted(Resources({**work.resources, **rounded}), queue),
        queue=queue.name,
        quotas=(share or queue).quotas,
        selector=first,
        fallbacks=tuple(others),
    )


def backlogs(snapshot: Snapshot, queues: dict[str, Queue]) -> dict[str, Backlog]:
    found = {name: Backlog() for name in queues}
    above = {name: [found[each.name] for each in lineage(queue, queues)] for name, queue in queues.items()}
    for work in snapshot.work:
        for backlog in above[work.queue or DEFAULT_QUEUE] if not _is_placed(work) else ():
            backlog.containers += work.count * (1 if isinstance(work, Demand) else len(work.bundles))
            for name, amount in work.resources.items():
                backlog.asked[name] += amount * work.count
    for job, positions in _waiting_jobs(snapshot):
        for backlog in above.get(job.queue or DEFAULT_QUEUE, ()):
            backlog.jobs.append((job, positions))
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
    return {user: total for user, parts in held.items() if (total := Resources.total(parts))}


def _counted(resources: Resources, queue: Queue) -> Resources:
    return Resources({name: amount for name, amount in resources.items() if name not in queue.ignored})


def _is_placed(work: Work) -> bool:
    return isinstance(work, Demand) and work.state == "starting"


def _waiting_jobs(snapshot: Snapshot) -> Iterator[tuple[Job, list[int]]]:
    """Nothing of the job runs, and it has asked for something. A YARN application needs no request to count."""
    asked = defaultdict(list)
    everything = snapshot.work
    for position, work in enumerate(everything):
        if work.count and work.job is not None:
            asked[work.job].append(position)
        elif work.count and (not snapshot.jobs or work.kind == "pod"):  # a pod with no owner is its own job
            yield Job(work.name, kind=work.kind, queue=work.queue, age_seconds=work.waiting_seconds), [position]
    jobs = {key: Job(key, queue=everything[positions[0]].queue) for key, positions in asked.items()}
    for job in (jobs | {job.id: job for job in snapshot.jobs}).values():
        if not job.running and (job.id in asked or job.master_only or job.kind == "application"):
            yield job, asked.get(job.id, [])
