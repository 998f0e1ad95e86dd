"""A Workload starts in two steps: Kueue gives it quota, and then kube-scheduler gives its pods nodes."""

from bisect import bisect_left
from collections.abc import Sequence

from msgspec.structs import replace

from roomfor.core.admission.allocation import Allocation
from roomfor.core.admission.headroom import QueueTree
from roomfor.core.explain.causes import Doubt, InDoubt
from roomfor.core.explain.explainer import Evidence
from roomfor.core.explain.outlook import with_outlook
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.gangs import place
from roomfor.core.placement.room import Room
from roomfor.core.plan import plan_capacity
from roomfor.core.plan.result import Plan
from roomfor.core.schedulers.kubernetes.preemption import KubeAllocation
from roomfor.core.schedulers.kubernetes.scheduler import KubeScheduler, under_quota_names
from roomfor.core.schedulers.kueue import causes
from roomfor.core.schedulers.kueue.admission import Admission, Outcomes
from roomfor.core.schedulers.kueue.cohort import Cohort, PendingWorkload
from roomfor.core.schedulers.kueue.explain import WorkloadExplainer
from roomfor.core.schedulers.kueue.pods import admitted_pods, without_pods_of
from roomfor.core.schedulers.kueue.preemption import Target
from roomfor.core.schedulers.kueue.queues import KueueQueueTree
from roomfor.core.schedulers.kueue.remedies import with_pod_count
from roomfor.core.schedulers.new_work import Capacity, count_ahead, places_of
from roomfor.errors import InputError
from roomfor.lazy import Lazy
from roomfor.model.constraints import Selector, Toleration
from roomfor.model.facts import Fact
from roomfor.model.kubernetes import NO_PENDING_POD
from roomfor.model.kueue import COHORT, LOCAL_QUEUE, KueueWork, PodSet, TopologyRequest, Workload
from roomfor.model.queues import Queue
from roomfor.model.reasons import Reason
from roomfor.model.work import Gang, Need, Work

_MOST_PODS = 100_000  # of a job that is given to `fit`
_REQUIRED, _PREFERRED = (f"kueue.x-k8s.io/podset-{kind}-topology" for kind in ("required", "preferred"))


class KueueScheduler(KubeScheduler):
    @Lazy
    def admission(self) -> Admission:
        return Admission(self.snapshot)

    def explain(
        self, allocation: Allocation, plan: Plan, evidence: Evidence, about: frozenset[int] | None = None
    ) -> list[Verdict]:
        planned = allocation.after(plan.placements)
        queued = {
            index
            for index, work in enumerate(self.snapshot.work)
            if work.kueue.workload and work.count and work.state == "held"
        }
        verdicts = [
            verdict for verdict in self.explainer_type(planned).verdicts(evidence, about) if verdict.work not in queued
        ]
        verdicts += WorkloadExplainer(self.admission, planned).verdicts(
            sorted(queued if about is None else queued & about), evidence
        )
        verdicts = self._with_admitted_on_nodes(list(with_outlook(verdicts, planned, plan)), evidence)
        return sorted(map(self._beside_kueues_own, verdicts), key=lambda verdict: verdict.work)

    def queue_tree(self) -> QueueTree:
        return KueueQueueTree(self.snapshot, self.admission)

    def submit(self, work: Work, queue: Queue | None, priority: str | int | None) -> Work:
        """In one of Kueue's queues, all copies are the pods of one job."""
        if queue and queue.kind == COHORT:
            names = ", ".join(member.name for member in self.snapshot.queues if member.parent == queue.name)
            raise InputError(
                f"'{queue.name}' is a cohort, to which no job is submitted. Name one of its queues: {names}."
            )
        if not (queue and (queue.kueue.policy or queue.kind == LOCAL_QUEUE)):
            return super().submit(work, queue, priority)
        work, topology = _without_topology_terms(self.as_pod(work, 0 if priority is None else priority))
        members = [(need, count * work.count) for need, count in work.members]
        if sum(count for _, count in members) > _MOST_PODS:
            raise InputError(f"A job for {queue.name} may have at most {_MOST_PODS:,} pods here.")
        settings = (self.admission.cluster_queue_of(queue.name) or queue).kueue
        covered = {resource for flavor in settings.flavors for resource in flavor.nominal}
        derived = sorted(covered.intersection(settings.policy.configuration.converted) if settings.policy else ())
        pod_sets = tuple(
            PodSet(under_quota_names(need.resources, covered), count, None, need.selectors, need.tolerations, topology)
            for need, count in members
        )
        if not isinstance(work, Gang):
            work = Gang(
                work.name,
                (work.resources,),
                selector=work.selector,
                tolerations=work.tolerations,
                priority=work.priority,
            )
        return replace(
            work,
            bundles=tuple(need.resources for need, count in members for _ in range(count)),
            count=1,
            kind="workload",
            state="held",
            queue=queue.name,
            unmodelled=(Fact("converted", resources=tuple(derived)),) if derived else (),
            kubernetes=NO_PENDING_POD,
            kueue=KueueWork(Workload(queue.name, pod_sets)),
        )

    def capacity(self, verdicts: Sequence[Verdict]) -> Capacity:
        snapshot, (job,) = self.snapshot, self.snapshot.work
        if job.kueue.workload is None:
            return super().capacity(verdicts)
        if (pending := self.admission.pending.get(0)) is None:
            return Capacity(job, 0, {}, as_one_job=True, admitted=False)
        queue, cohort = self.admission.queues[pending.cluster_queue], self._scheduled(pending)
        policy, assignment = cohort.nodes[queue.name].policy, cohort.assignments.get(0)
        may_preempt_by_other_rules = bool(policy.unmodelled) and not policy.never_preempts
        if Outcomes(self.admission).doubts_about(pending) or (may_preempt_by_other_rules and not assignment):
            return Capacity(job, 0, {}, unknown=True, as_one_job=True)
        unused = KubeAllocation(snapshot)
        fits_now = self._most_pods(pending, unused.room)
        if assignment is None:
            return Capacity(job, fits_now, {}, as_one_job=True, admitted=False)
        pods, preempted = admitted_pods(job, assignment, queue.name), [target.workload for target in assignment.targets]
        if preempted:
            unused = KubeAllocation(without_pods_of(snapshot, preempted))
        terms = causes.Admissible(queue, 1, 1, assignment)
        where = {} if terms.checks else places_of(unused.room, pods, 1)
        others: list[Work] = [*snapshot.unshown_demands, *snapshot.unshown_gangs]
        others += [other for number, other in self._admitted_pods().items() if number != pending.number]
        return Capacity(
            job,
            fits_now,
            where,
            ahead=count_ahead(unused, pods, others),
            unknown=snapshot.partial or bool(terms.checks),
            terms=terms,
            victims=tuple(workload.name for workload in preempted),
            as_one_job=True,
            admitted=True,
        )

    def _scheduled(self, pending: PendingWorkload) -> Cohort:
        return self.admission.scheduled(self.admission.root_of(pending.cluster_queue))

    def _admitted_pods(self) -> dict[int, Work]:
        """Of each pending Workload that gets its quota, by number."""
        return {
            number: admitted_pods(pending.work, assignment, pending.cluster_queue)
            for number, pending in self.admission.pending.items()
            if (assignment := self._scheduled(pending).assignments.get(number))
        }

    def _beside_kueues_own(self, verdict: Verdict) -> Verdict:
        cause = verdict.cause
        if not isinstance(cause, causes.Admissible) or cause.reason is Reason.HELD:
            return verdict
        is_disputed = verdict.work in self.admission.disputed(self.admission.root_of(cause.queue.name))
        return replace(verdict, cause=InDoubt(cause, Doubt.SCHEDULER_DISAGREES)) if is_disputed else verdict

    def _with_admitted_on_nodes(self, verdicts: list[Verdict], evidence: Evidence) -> list[Verdict]:
        """A Workload that gets its quota, but whose pods then fit no nodes, has the verdict of those pods."""
        snapshot = self.snapshot
        # An admission check may bring nodes, or send the job to another cluster, so today's nodes do not decide.
        judged = frozenset(
            verdict.work
            for verdict in verdicts
            if isinstance(verdict.cause, causes.Admissible) and verdict.reason is not Reason.HELD
            if not verdict.cause.checks
        )
        if not judged or (snapshot.partial and not snapshot.nodes):
            return verdicts
        work = list(snapshot.work)
        preempted: list[Target] = []
        admitted = {number: pods for number, pods in self._admitted_pods().items() if number < len(work)}
        for number, pods in admitted.items():
            work[number] = replace(pods, waiting_seconds=None)  # its pods are newer than any that wait already
            preempted += self._scheduled(self.admission.pending[number]).assignments[number].targets
        after = KubeScheduler(without_pods_of(snapshot, (target.workload for target in preempted)).with_work(work))
        allocation = after.allocate()
        unfit = {
            verdict.work: replace(verdict, judged_as=admitted[verdict.work])
            for verdict in after.explain(
                allocation, plan_capacity(after.snapshot, "fast", allocation), evidence, judged
            )
            if verdict.work in judged and verdict.reason is not Reason.FITS
        }
        return [unfit.get(verdict.work, verdict) for verdict in verdicts]

    def _most_pods(self, pending: PendingWorkload, room: Room) -> int:
        """Of the largest such job that would start now without preempting. Unequal pods are not scaled."""
        assert isinstance(pending.work, Gang)
        queue, asked = pending.cluster_queue, len(pending.work.bundles)
        others = [other for other in self.admission.pending_beside(queue) if other is not pending]

        def waits(count: int) -> bool:
            sized, cohort = pending, self._scheduled(pending)
            if count != asked:
                sized = with_pod_count(pending, count)
                cohort = self.admission.schedule(self.admission.queues_beside(queue), [*others, sized])
            assignment = cohort.assignments.get(sized.number)
            if assignment is None or assignment.targets:
                return True
            return not place(room.fork(), admitted_pods(sized.work, assignment, queue), 1)[1]

        if len(pending.pod_sets) > 1:
            return 0 if waits(asked) else asked
        on_any_nodes = room.places(Need(pending.work.bundles[0], tolerations=(Toleration(),)))
        least, most = (0, asked - 1) if waits(asked) else (asked, _MOST_PODS)
        return least + bisect_left(range(least + 1, min(most, on_any_nodes) + 1), True, key=waits)


def _without_topology_terms(work: Work) -> tuple[Work, TopologyRequest | None]:
    """A request to `fit` has no annotations, so it gives Kueue's for a topology among its labels."""
    terms = [term for term in work.selector.terms if term.key in (_REQUIRED, _PREFERRED)]
    if not terms:
        return work, None
    if len(terms) > 1 or terms[0].expression not in terms[0].values:
        raise InputError(f"Name one topology level, as in {_REQUIRED}=example.com/rack.")
    others = Selector(term for term in work.selector.terms if term not in terms)
    return replace(work, selector=others), TopologyRequest(terms[0].expression, terms[0].key == _REQUIRED)
