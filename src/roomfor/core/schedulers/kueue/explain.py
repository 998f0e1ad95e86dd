"""Why Kueue has not admitted a Workload."""

from collections.abc import Iterable, Iterator

from roomfor.core.admission.allocation import Allocation
from roomfor.core.explain.causes import Cause
from roomfor.core.explain.explainer import Evidence, wants_evidence
from roomfor.core.explain.verdict import Verdict
from roomfor.core.schedulers.kueue import causes
from roomfor.core.schedulers.kueue.admission import Admission, Outcomes
from roomfor.core.schedulers.kueue.cohort import PendingWorkload
from roomfor.core.schedulers.kueue.flavor_assigner import Assignment, Inadmissible
from roomfor.core.schedulers.kueue.quota_tree import FlavorResource, QuotaNode
from roomfor.core.schedulers.kueue.remedies import WorkloadRemedies
from roomfor.lazy import remembered
from roomfor.model.holders import Holder
from roomfor.model.kueue import Workload
from roomfor.model.resources import Resources
from roomfor.spelling import nearest

ADMITTED_JOB = "admitted job"  # the kind of a holder of quota. Its `node` is its ClusterQueue

_HOLDERS_LISTED = 5
_BORROWERS_NAMED = 3


class WorkloadExplainer:
    def __init__(self, admission: Admission, allocation: Allocation) -> None:
        self._admission, self._outcomes, self._work = admission, Outcomes(admission), allocation.snapshot.work
        self._remedies = WorkloadRemedies(self._outcomes, allocation)

    def verdicts(self, indexes: Iterable[int], evidence: Evidence) -> Iterator[Verdict]:
        """Of these pending Workloads. Remedies are costly, so those that have waited longest get theirs first."""
        for index in sorted(indexes, key=lambda index: -(self._work[index].waiting_seconds or 0)):
            work = self._work[index]
            assert work.kueue.workload is not None
            cause, *blockers = self._causes(index, work.kueue.workload)
            has_evidence = wants_evidence(evidence, index) and not isinstance(cause, causes.Admissible)
            is_skipped = has_evidence and self._remedies.is_exhausted
            yield Verdict(
                index,
                work.count,
                cause,
                tuple(blockers),
                holders=self._in_the_way(cause) if has_evidence else (),
                remedies=self._remedies.of(index, work, cause) if has_evidence and not is_skipped else (),
                remedies_skipped=is_skipped,
            )

    def _causes(self, index: int, workload: Workload) -> list[Cause]:
        admission = self._admission
        if (pending := admission.pending.get(index)) is None:
            if workload.queue not in admission.queues:
                return [causes.NotConsidered(missing=True, near=self._near_spelling(workload.queue))]
            closed = admission.closed(workload.queue) if workload.active else []
            return [causes.NotConsidered(closed[0] if closed else None)]
        cohort = self._outcomes.cohort_of(pending.cluster_queue)
        node = cohort.nodes[pending.cluster_queue]
        place = node.queue, self._positions(node.name)[index], len(cohort.pending[node.name])
        if doubts := self._outcomes.doubts_about(pending):
            return [causes.AdmissionInDoubt(*place, doubts)]
        if assignment := cohort.assignments.get(index):
            return [(causes.AdmissibleByPreempting if assignment.targets else causes.Admissible)(*place, assignment)]

        answer, head = cohort.assign(pending), self._head(node.name)
        behind = []
        if node.policy.strict_fifo and head is not pending:
            behind = [causes.BehindHead(*place, head.work)]
        if isinstance(answer, Assignment):
            if not behind and (blocker := cohort.blocked_by.get(index)):
                behind = [causes.BehindHead(*place, blocker.work, elsewhere=blocker.cluster_queue != node.name)]
            # With nothing ahead of it, it would be admitted and then preempted at once.
            return [*behind] or [causes.PreemptedAtOnce(*place, answer)]
        misfit, lacks = answer.misfit, list[Cause]()
        if answer.is_lasting:
            return [causes.ExceedsDomains(*place, misfit) if misfit else causes.ExceedsQuota(*place, answer), *behind]
        if answer.shortfalls or not misfit:
            lacks.append(causes.InsufficientQuota(*place, answer, self._borrowers(node, _passing_keys(answer))))
        if misfit:
            lacks.append((causes.ScatteredDomains if misfit.in_all >= misfit.pods else causes.NoDomain)(*place, misfit))
        return [*behind, *lacks]

    def _in_the_way(self, cause: Cause) -> tuple[Holder, ...]:
        if not isinstance(cause, causes.InsufficientQuota) or cause.inadmissible.is_lasting:
            return ()
        keys = _passing_keys(cause.inadmissible)
        return self._largest_holders(cause.queue.name, keys[0]) if keys else ()

    @remembered
    def _borrowers(self, own: QuotaNode, keys: tuple[FlavorResource, ...]) -> tuple[tuple[str, Resources], ...]:
        found = []
        for queue in own.root.subtree():
            if queue.is_cluster_queue and queue is not own and any(map(queue.borrowed, keys)):
                parts = ((Resources({key[1]: queue.borrowed(key)}), 1) for key in keys)
                found.append((queue.name, Resources.total(parts)))
        return tuple(sorted(found, key=lambda borrower: -sum(borrower[1].values()))[:_BORROWERS_NAMED])

    @remembered
    def _largest_holders(self, cluster_queue: str, key: FlavorResource) -> tuple[Holder, ...]:
        """In its own queue, and in those that borrow."""
        own = self._outcomes.cohort_of(cluster_queue).nodes[cluster_queue]
        queues = (queue for queue in own.root.subtree() if queue is own or queue.borrowed(key))
        holding = [(usage[key], job, queue.name) for queue in queues for job, usage in queue.admitted if key in usage]
        holding.sort(key=lambda entry: -entry[0])
        return tuple(
            Holder(
                job.name, name, Resources({key[1]: held}), ADMITTED_JOB, job=job.job, age_seconds=job.admitted_seconds
            )
            for held, job, name in holding[:_HOLDERS_LISTED]
        )

    @remembered
    def _head(self, cluster_queue: str) -> PendingWorkload:
        return self._outcomes.cohort_of(cluster_queue).unadmitted(cluster_queue)[0]

    @remembered
    def _positions(self, cluster_queue: str) -> dict[int, int]:
        pending = self._outcomes.cohort_of(cluster_queue).pending[cluster_queue]
        return {workload.number: position for position, workload in enumerate(pending, start=1)}

    @remembered
    def _near_spelling(self, local_queue: str) -> str | None:
        namespace, _, name = local_queue.partition("/")
        beside = [other.partition("/")[2] for other in self._admission.queues if other.startswith(f"{namespace}/")]
        near = nearest(name, beside) or (beside[0] if len(beside) == 1 else None)
        return near and f"{namespace}/{near}"


def _passing_keys(inadmissible: Inadmissible) -> tuple[FlavorResource, ...]:
    """What it lacks only while other Workloads run."""
    return tuple(shortfall.key for shortfall in inadmissible.shortfalls if not shortfall.is_lasting)
