"""What Kueue decides about a snapshot, cohort by cohort, and where that is in doubt."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from roomfor.core.schedulers.kueue.cohort import Cohort, PendingWorkload
from roomfor.core.schedulers.kueue.flavor_assigner import Assignment, Inadmissible, matches_selector
from roomfor.core.schedulers.kueue.quota_tree import quota_tree
from roomfor.core.schedulers.kueue.topology import Domains
from roomfor.lazy import remembered
from roomfor.model.facts import Fact
from roomfor.model.kueue import PodSet, Policy
from roomfor.model.queues import Queue
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work


class Admission:
    """Kueue's one decision about a snapshot. Each cohort is scheduled once, when it is first asked about."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.queues = {queue.name: queue for queue in snapshot.queues}
        self.before = quota_tree(snapshot.queues)  # the usage as it was read, which nothing changes
        self.domains = Domains.of(snapshot)  # likewise
        self.pending: dict[int, PendingWorkload] = {}  # by number, those that Kueue considers
        self.kept_out: defaultdict[str, list[PendingWorkload]] = defaultdict(list)  # by the one queue that is closed
        self._members: defaultdict[str, list[Queue]] = defaultdict(list)  # this and the next by root cohort
        self._pending_in: defaultdict[str, list[PendingWorkload]] = defaultdict(list)
        for node in self.before.values():
            self._members[node.root.name].append(node.queue)
        for number, work in enumerate((*snapshot.work, *snapshot.unshown_gangs)):
            workload = work.kueue.workload
            if not (workload and work.count and workload.active and (queue := self.cluster_queue_of(workload.queue))):
                continue
            pending, closed = self.as_pending(number, work, queue.name), self.closed(workload.queue)
            if not closed:
                self.pending[number] = pending
                self._pending_in[self.root_of(queue.name)].append(pending)
            elif len(closed) == 1:
                self.kept_out[closed[0].name].append(pending)

    def as_pending(self, number: int, work: Work, cluster_queue: str) -> PendingWorkload:
        assert work.kueue.workload is not None
        return PendingWorkload(number, work, cluster_queue, self._counted(work.kueue.workload.pod_sets, cluster_queue))

    def readings(self, queues: Sequence[Queue], pending: Iterable[PendingWorkload]) -> list[Sequence[Queue]]:
        """The queues, and also as newer versions of Kueue treat them, if the version is unknown and matters."""
        if not any(self._depends_on_version(workload.pod_sets, workload.cluster_queue) for workload in pending):
            return [queues]
        return [queues, [_matching_own_labels(queue) for queue in queues]]

    def cluster_queue_of(self, name: str) -> Queue | None:
        """The one whose quota a Workload gets by naming this queue."""
        return next((queue for queue in self._up_to_cluster_queue(name) if queue.kueue.policy), None)

    def closed(self, name: str) -> list[Queue]:
        return [queue for queue in self._up_to_cluster_queue(name) if queue.closed]

    def root_of(self, cluster_queue: str) -> str:
        return self.before[cluster_queue].root.name

    def queues_beside(self, cluster_queue: str) -> Sequence[Queue]:
        """All of its cohort tree, itself included."""
        return self._members[self.root_of(cluster_queue)]

    def pending_beside(self, cluster_queue: str) -> Sequence[PendingWorkload]:
        return self._pending_in[self.root_of(cluster_queue)]

    def schedule(self, queues: Iterable[Queue], pending: Iterable[PendingWorkload]) -> Cohort:
        """A cohort of these queues, once all of these Workloads that can be admitted have been."""
        cohort = Cohort(queues, pending, self.domains)
        cohort.schedule()
        return cohort

    @remembered
    def scheduled(self, root: str) -> Cohort:
        return self.schedule(self._members[root], self._pending_in[root])

    @remembered
    def by_newer_versions(self, root: str) -> Cohort | None:
        _, *others = self.readings(self._members[root], self._pending_in[root])
        return self.schedule(others[0], self._pending_in[root]) if others else None

    @remembered
    def by_quota_sizes(self, root: str) -> Cohort | None:
        pending = self._pending_in[root]
        if not self.depends_on_sizes(root, pending):
            return None
        return self.schedule(self._members[root], map(PendingWorkload.by_quota_sizes, pending))

    def depends_on_sizes(self, root: str, pending: Iterable[PendingWorkload]) -> bool:
        return bool(self._topologies_of(root)) and any(one.on_node for other in pending for one in other.pod_sets)

    @remembered
    def disputed(self, root: str) -> frozenset[int]:
        """Those that Kueue has turned away, and that would be admitted although nothing is about to change.

        Either the model is wrong, or Kueue has not tried them again: it does so only after an event in their cohort.
        """
        turned_away = [pending for pending in self._pending_in[root] if pending.is_turned_away]
        if not any(pending.number in self.scheduled(root).assignments for pending in turned_away):
            return frozenset()
        if any(workload.leaving for queue in self._members[root] for workload in queue.kueue.admitted):
            return frozenset()
        return frozenset(self.schedule(self._members[root], turned_away).assignments)

    @remembered
    def shares_a_topology(self, root: str) -> bool:
        """With Workloads that wait in another cohort. Each cohort is modelled alone, but those may take freed nodes."""
        own = self._topologies_of(root)
        others = (other for other, pending in list(self._pending_in.items()) if pending and other != root)
        return bool(own) and any(own & self._topologies_of(other) for other in others)

    @remembered
    def _topologies_of(self, root: str) -> set[str]:
        return {flavor.name for queue in self._members[root] for flavor in queue.kueue.flavors if flavor.levels}

    @remembered
    def _depends_on_version(self, pod_sets: tuple[PodSet, ...], cluster_queue: str) -> bool:
        node = self.before[cluster_queue]
        return node.policy.configuration.matches_own_labels is None and any(
            matches_selector(pod_set, flavor, group) != matches_selector(pod_set, flavor, [flavor])
            for pod_set in pod_sets
            for group in node.resource_groups.values()
            for flavor in group
        )

    @remembered
    def _counted(self, pod_sets: tuple[PodSet, ...], cluster_queue: str) -> tuple[PodSet, ...]:
        """Without the resources that Kueue is configured to leave out in this queue."""
        node, counted = self.before[cluster_queue], []
        for pod_set in pod_sets:
            kept = Resources(
                {
                    name: amount
                    for name, amount in pod_set.resources.items()
                    if node.policy.configuration.counts(name, name in node.resource_groups)
                }
            )
            is_whole = kept == pod_set.resources
            counted.append(pod_set if is_whole else replace(pod_set, resources=kept, on_node=pod_set.size))
        return tuple(counted)

    def _up_to_cluster_queue(self, name: str) -> list[Queue]:
        queue = self.queues.get(name)
        above = self.queues.get(queue.parent or "") if queue and not queue.kueue.policy else None
        return list(filter(None, (queue, above)))


def doubts_in(assignment: Assignment, policy: Policy) -> tuple[Fact, ...]:
    return (*assignment.doubts, *policy.unmodelled) if assignment.targets else assignment.doubts


def _outcome(cohort: Cohort, pending: PendingWorkload) -> Hashable:
    if assignment := cohort.assignments.get(pending.number):
        flavors = tuple(flavor.name for flavors in assignment.flavors for flavor in flavors)
        return flavors, tuple(target.workload.name for target in assignment.targets)
    answer = cohort.assign(pending)
    return isinstance(answer, Inadmissible) and answer.is_lasting


def _matching_own_labels(queue: Queue) -> Queue:
    if (policy := queue.kueue.policy) is None:
        return queue
    policy = replace(policy, configuration=replace(policy.configuration, matches_own_labels=True))
    return replace(queue, kueue=replace(queue.kueue, policy=policy))


class Outcomes:
    """One reader's view of the admission."""

    def __init__(self, admission: Admission) -> None:
        self.admission = admission

    def cohort_of(self, cluster_queue: str) -> Cohort:
        """Once all that can be admitted in it has been."""
        return self._cohort(self.admission.root_of(cluster_queue))

    def doubts_about(self, pending: PendingWorkload) -> tuple[Fact, ...]:
        """What is not modelled or not known, and could change whether it is admitted."""
        cohort, doubts = self.cohort_of(pending.cluster_queue), pending.work.unmodelled
        root, assignment = self.admission.root_of(pending.cluster_queue), cohort.assignments.get(pending.number)
        other = self._by_newer_versions(root)
        if other and _outcome(cohort, pending) != _outcome(other, pending):
            doubts += (Fact("flavor_matching"),)
        other = self._by_quota_sizes(root)
        if other and _outcome(cohort, pending) != _outcome(other, pending):
            doubts += (Fact("uncounted_in_topology"),)
        if assignment and assignment.targets and assignment.placed and self.admission.shares_a_topology(root):
            doubts += (Fact("shared_topology"),)
        if not pending.work.ids and self.admission.disputed(root):  # a job that is only asked about
            doubts += (Fact("disputed_cohort"),)
        return (*doubts, *doubts_in(assignment, cohort.nodes[pending.cluster_queue].policy)) if assignment else doubts

    @remembered
    def _by_newer_versions(self, root: str) -> Cohort | None:
        cohort = self.admission.by_newer_versions(root)
        return cohort and cohort.for_reader()

    @remembered
    def _by_quota_sizes(self, root: str) -> Cohort | None:
        cohort = self.admission.by_quota_sizes(root)
        return cohort and cohort.for_reader()

    @remembered
    def _cohort(self, root: str) -> Cohort:
        return self.admission.scheduled(root).for_reader()
