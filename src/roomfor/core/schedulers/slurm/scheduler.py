"""Slurm behind the protocol that every scheduler has."""

from collections.abc import Sequence

from roomfor.core.admission.allocation import Allocation
from roomfor.core.admission.headroom import QueueTree
from roomfor.core.explain.causes import Cause
from roomfor.core.explain.explainer import Evidence, wants_evidence
from roomfor.core.explain.verdict import Verdict
from roomfor.core.plan.result import Plan
from roomfor.core.schedulers.base import Scheduler
from roomfor.core.schedulers.new_work import Capacity
from roomfor.core.schedulers.slurm.causes import KeptForAnother, Offer
from roomfor.core.schedulers.slurm.cluster import Cluster
from roomfor.core.schedulers.slurm.copies import copies_that_start, largest_that_starts
from roomfor.core.schedulers.slurm.explain import SlurmExplainer
from roomfor.core.schedulers.slurm.situation import Situation
from roomfor.core.schedulers.slurm.submission import submitted
from roomfor.errors import InputError
from roomfor.lazy import Lazy
from roomfor.model.queues import Queue
from roomfor.model.reasons import Group, Reason
from roomfor.model.slurm import WaitingJob
from roomfor.model.work import Work


class _SlurmQueueTree(QueueTree):
    def is_leaf(self, queue: Queue) -> bool:
        """Accounts and QOS count the same jobs again."""
        return queue.kind == "partition"


class SlurmScheduler(Scheduler):
    def allocate(self) -> Allocation:
        """It has no work: who gets room depends on time here, which `explain` reckons with, and nothing is bought."""
        if self.snapshot.node_types:
            raise InputError("roomfor explains Slurm, and does not scale it. Leave out --config.")
        return Allocation(self.snapshot.with_work(()))

    def explain(
        self, allocation: Allocation, plan: Plan, evidence: Evidence, about: frozenset[int] | None = None
    ) -> list[Verdict]:
        everything = self.snapshot.work
        if not everything:
            return []
        explainer, verdicts = SlurmExplainer(self._situation), list[Verdict]()
        for index in range(len(everything)) if about is None else sorted(about):
            work = everything[index]
            verdicts += explainer.verdicts(index, _job_of(work), work.count, wants_evidence(evidence, index))
        return verdicts

    def queue_tree(self) -> QueueTree:
        return _SlurmQueueTree(self.snapshot)

    def submit(self, work: Work, queue: Queue | None, priority: str | int | None) -> Work:
        return submitted(Cluster(self.snapshot), work, queue, priority)

    def capacity(self, verdicts: Sequence[Verdict]) -> Capacity:
        situation, slurm, work = self._situation, self.snapshot.slurm, self.snapshot.work[0]
        job, reason = _job_of(work), verdicts[0].reason
        partition, has_room = job.partitions[0], reason is Reason.FITS
        close_calls = situation.breaches(job, partition, at_worst=True) if has_room else ()
        doubts = (*job.unmodelled, *slurm.unread, *dict.fromkeys(each.bound.limit.setting for each in close_calls))
        is_in_doubt = bool(doubts) or self.snapshot.partial
        if has_room:
            unknown = is_in_doubt or not situation.starts(job)
        else:
            may_preempt = slurm.preempts and (Group.CROWDED in reason.groups or reason is Reason.QUEUED)
            unknown = may_preempt or self._may_get_the_room(job, verdicts[0].cause)
        where = copies_that_start(situation, job, partition)[0] if has_room else {}
        largest, node = largest_that_starts(situation, job, partition) or (None, None)
        offer = Offer(
            largest, node, doubts, verdicts[0].remedies[0].change if unknown and verdicts[0].remedies else None
        )
        return Capacity(work, sum(where.values()), _first(where, work.count), unknown=unknown, terms=offer)

    def _may_get_the_room(self, job: WaitingJob, cause: Cause) -> bool:
        """Whether room that seems to be kept for another job may not be."""
        if not isinstance(cause, KeptForAnother):
            return False
        if not cause.is_planned:
            return True  # Slurm may have booked other nodes for it, or a later time
        # A new job's priority is not known until it is submitted, but a better QOS often puts it ahead.
        priorities = {qos.name: qos.priority for qos in self.snapshot.slurm.qos}
        has_a_better_qos = priorities.get(job.submitter.qos, 0) > priorities.get(cause.other.submitter.qos, 0)
        return has_a_better_qos and not job.priority

    @Lazy
    def _situation(self) -> Situation:
        return Situation(Cluster(self.snapshot))


def _job_of(work: Work) -> WaitingJob:
    if work.slurm is None or not work.slurm.partitions:
        raise InputError(f"The snapshot is of Slurm, but {work.name} has no `slurm` field with its partitions.")
    return work.slurm


def _first(where: dict[str, int], copies: int) -> dict[str, int]:
    first = {}
    for node, count in where.items():
        if copies > 0:
            first[node] = min(count, copies)
            copies -= count
    return first
