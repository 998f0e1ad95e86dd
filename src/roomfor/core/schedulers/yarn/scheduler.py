"""YARN's limits reach the core as quotas. What is left for here is its partitions, and how it counts a request."""

from collections.abc import Sequence
from heapq import nlargest

from roomfor.core.admission.headroom import NodeSet, QueueTree, Selectors, Share
from roomfor.core.explain.causes import Cause
from roomfor.core.explain.changes import Change, DropTerm
from roomfor.core.explain.explainer import Explainer
from roomfor.core.explain.funnel import NodeFilter
from roomfor.core.explain.remedies import Remedies
from roomfor.core.schedulers.base import Scheduler
from roomfor.core.schedulers.new_work import only_root, put_in, resized
from roomfor.lazy import Lazy, remembered
from roomfor.model.constraints import Term
from roomfor.model.holders import Holder, Reservation
from roomfor.model.queues import Queue
from roomfor.model.reasons import Group
from roomfor.model.resources import Amounts, Resources, ceil_div
from roomfor.model.work import Work
from roomfor.model.yarn import YarnQueue

_APPLICATIONS_NAMED = 10


class _YarnRemedies(Remedies):
    def by_editing_the_request(self, work: Work, nodes: NodeFilter, found: Sequence[Cause]) -> list[Change]:
        """A request that names no partition goes to its queue's default one, not to any."""
        changes = super().by_editing_the_request(work, nodes, found)
        return [change for change in changes if not (isinstance(change, DropTerm) and change.term in self._partitions)]

    @Lazy
    def _partitions(self) -> set[Term]:
        shares = (share for queue in self.cluster.snapshot.queues for share in queue.yarn.shares)
        return {term for share in shares for term in share.selector.terms}


class _YarnExplainer(Explainer):
    remedies_type = _YarnRemedies

    def in_the_way(self, work: Work, found: list[Cause], nodes: NodeFilter) -> tuple[Holder | Reservation, ...]:
        """Where no container was read, the applications that hold most of what it lacks, on no known node."""
        holders, miss = super().in_the_way(work, found, nodes), nodes.closest_miss()
        if holders or miss is None or Group.CROWDED not in found[0].reason.groups:
            return holders
        return tuple(holder for holder in self._largest_applications(min(miss.short)) if holder.job != work.job)

    @remembered
    def _largest_applications(self, resource: str) -> list[Holder]:
        jobs = (job for job in self.snapshot.jobs if resource in job.held)
        return [
            Holder(job.name or job.id, "", job.held, job.kind, job=job.id, queue=job.queue, age_seconds=job.age_seconds)
            for job in nlargest(_APPLICATIONS_NAMED, jobs, key=lambda job: job.held[resource])
        ]


class _YarnQueueTree(QueueTree):
    def shares(self, queue: Queue) -> dict[Selectors, Share]:
        by_partition: dict[Selectors, Share] = {
            (share.selector,): Share(share.guarantee, share.maximum, share.used, share.quotas)
            for share in queue.yarn.shares
        }
        return by_partition or super().shares(queue)

    def largest_requests(self, queue: Queue, nodes: NodeSet, bounds: Amounts) -> list[Resources]:
        # The cluster as a whole is none of the queues, and rounds as they all do.
        step = (queue if queue.name in self.queues else next(iter(self.queues.values()))).yarn.step
        return nodes.largest(Amounts({**bounds, **dict.fromkeys(queue.yarn.ignored, 0)}), step)


class YarnScheduler(Scheduler):
    explainer_type = _YarnExplainer

    def queue_tree(self) -> QueueTree:
        return _YarnQueueTree(self.snapshot)

    def submit(self, work: Work, queue: Queue | None, priority: str | int | None) -> Work:
        if queue is None or priority is not None:
            if root := only_root(self.snapshot.queues):
                work = resized(work, lambda size: _counted(size, root.yarn) or size)
            return super().submit(work, None, priority)
        rules, asked = queue.yarn, set(work.selector.terms)
        work = resized(work, lambda size: _counted(_rounded(size, rules), rules))
        if not rules.shares:
            return put_in(queue, work, queue.selectors, queue.quotas)
        share = next((share for share in rules.shares if asked.issuperset(share.selector.terms)), rules.shares[0])
        return put_in(queue, work, (share.selector,), share.quotas)


def _rounded(size: Resources, rules: YarnQueue) -> Resources:
    rounded = {name: max(ceil_div(size.of(name), step), 1) * step for name, step in rules.step.items()}
    return Resources({**size, **rounded})


def _counted(size: Resources, rules: YarnQueue) -> Resources:
    return size.only(lambda name: name not in rules.ignored)
