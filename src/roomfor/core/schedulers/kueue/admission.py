"""The pending Workloads of each cohort, admitted in scheduling cycles as Kueue admits them."""

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.core.schedulers.kueue.fair_sharing import next_to_admit
from roomfor.core.schedulers.kueue.flavor_assigner import Assignment, FlavorAssigner, Inadmissible, matches_selector
from roomfor.core.schedulers.kueue.preemption import Preemptor, without
from roomfor.core.schedulers.kueue.quota_tree import Admitted, QuotaNode, Usage, quota_tree
from roomfor.core.schedulers.kueue.topology import Domains
from roomfor.lazy import remembered
from roomfor.model.facts import Fact
from roomfor.model.kueue import AdmittedWorkload, Placement, PodSet, Policy
from roomfor.model.queues import Queue
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work


class PendingWorkload(NamedTuple):
    number: int  # its position in Snapshot.work. Those outside the view come after
    work: Work
    cluster_queue: str
    pod_sets: tuple[PodSet, ...]

    def queue_order(self) -> tuple[int, float, bool, int]:
        is_unsubmitted = not self.work.ids
        return -self.work.priority, -(self.work.waiting_seconds or 0), is_unsubmitted, self.number


_Nomination = tuple[Assignment | Inadmissible, PendingWorkload]


class Cohort:
    """The ClusterQueues under one root cohort, or one that has no cohort. It has its own copy of their usage."""

    def __init__(self, queues: Iterable[Queue], pending: Iterable[PendingWorkload], domains: Domains) -> None:
        self.nodes, self.domains = quota_tree(queues), domains
        self.pending: defaultdict[str, list[PendingWorkload]] = defaultdict(list)  # by ClusterQueue, in its order
        for workload in sorted(pending, key=PendingWorkload.queue_order):
            self.pending[workload.cluster_queue].append(workload)
        self.assignments: dict[int, Assignment] = {}  # by number, of those that `schedule` has admitted
        # By number, those that would fit but for the quota that is reserved for the head of another queue.
        self.blocked_by: dict[int, PendingWorkload] = {}
        self._assigner = FlavorAssigner(domains)
        self._admitted_as: dict[int, AdmittedWorkload] = {}  # one that is then preempted is not tried again

    def assign(self, workload: PendingWorkload) -> Assignment | Inadmissible:
        """As the usage stands now."""
        return self._assigner.assign(self._preemptor(workload), workload.pod_sets)

    def unadmitted(self, cluster_queue: str) -> list[PendingWorkload]:
        return [workload for workload in self.pending.get(cluster_queue, ()) if workload.number not in self.assignments]

    def add(self, workload: PendingWorkload) -> None:
        insort(self.pending[workload.cluster_queue], workload, key=PendingWorkload.queue_order)

    def finish(self, ended: AdmittedWorkload) -> None:
        """One of another cohort gives back only its place in a topology."""
        self.domains = self.domains.releasing(ended.placed)
        self._assigner = FlavorAssigner(self.domains)
        for queue in self.nodes.values():
            for position, (workload, usage) in enumerate(queue.admitted):
                if workload is ended:
                    queue.remove_usage(usage)
                    del queue.admitted[position]
                    for number in [number for number, other in self._admitted_as.items() if other is ended]:
                        del self.assignments[number]
                    return

    def schedule(self, only: Collection[str] | None = None) -> None:
        """Until nothing more can be admitted. A preemption may free more than it needs, so all are then tried again."""
        for _ in range(sum(map(len, self.pending.values()))):
            queues = {
                name: deque(workload for workload in workloads if workload.number not in self._admitted_as)
                for name, workloads in self.pending.items()
                if only is None or name in only
            }
            has_preempted, has_moved = False, True
            while has_moved:
                has_moved, preempted = self._cycle(queues)
                has_preempted |= preempted
            if not has_preempted:
                return

    def for_reader(self) -> "Cohort":
        """`assign` changes the usage for a moment, so each thread that reads a result needs its own tree."""
        reader = copy(self)
        reader.nodes, reader._assigner = (
            quota_tree(node.queue for node in self.nodes.values()),
            FlavorAssigner(self.domains),
        )
        for name, node in reader.nodes.items():
            node.used, node.admitted = self.nodes[name].used.copy(), self.nodes[name].admitted
        return reader

    def _preemptor(self, workload: PendingWorkload) -> Preemptor:
        return Preemptor.of(self.nodes[workload.cluster_queue], workload.work)

    def _is_hopeless(self, workload: PendingWorkload) -> bool:
        return self._assigner.is_hopeless(self._preemptor(workload), workload.pod_sets)

    def _may_hold_back_others(self, workload: PendingWorkload) -> bool:
        """Although it is not admitted itself."""
        policy = self.nodes[workload.cluster_queue].policy
        return policy.reclaim_within_cohort != "any" or policy.configuration.fair_sharing

    def _cycle(self, queues: Mapping[str, deque[PendingWorkload]]) -> tuple[bool, bool]:
        """Each head is nominated once. Says whether any moved, and any preempted."""
        heads = [queue[0] for queue in queues.values() if queue]
        hopeful = {head.number for head in heads if not self._is_hopeless(head)}
        if not any(head.number in hopeful and isinstance(self.assign(head), Assignment) for head in heads):
            passable = [head for head in heads if not self.nodes[head.cluster_queue].policy.strict_fifo]
            for head in passable:
                queues[head.cluster_queue].popleft()
            return bool(passable), False
        nominated = [
            (self.assign(head) if head.number in hopeful or self._may_hold_back_others(head) else Inadmissible(), head)
            for head in heads
        ]
        reserved: list[tuple[QuotaNode, Usage, PendingWorkload]] = []
        reserved_places: list[Placement] = []
        assignments_left = sum(isinstance(answer, Assignment) for answer, _ in nominated)
        has_moved = has_preempted = has_admitted = False
        for answer, head in self._in_order(nominated):
            queue = self.nodes[head.cluster_queue]
            if isinstance(answer, Assignment):
                assignments_left -= 1
                if self._admit(head, answer, reserved_places):
                    queues[queue.name].popleft()
                    has_moved = has_admitted = True
                    has_preempted |= bool(answer.targets)
                elif blockers := [other for _, usage, other in reserved if usage.keys() & answer.usage.keys()]:
                    self.blocked_by[head.number] = blockers[0]
                continue
            if assignments_left and answer.awaited and queue.policy.reclaim_within_cohort != "any":
                # It could not reclaim what others borrow meanwhile, so for this cycle they may not.
                usage = _usage_to_reserve(queue, answer.awaited)
                reserved.append((queue, usage, head))
                queue.add_usage(usage)
                reserved_places += answer.awaited.placed
            if not queue.policy.strict_fifo:
                queues[queue.name].popleft()
                has_moved = True
        for queue, usage, _ in reserved:
            queue.remove_usage(usage)
        if has_admitted:
            self._assigner = FlavorAssigner(self.domains)
        return has_moved, has_preempted

    def _in_order(self, nominated: Sequence[_Nomination]) -> Iterator[_Nomination]:
        """First those that do not borrow. Under fair sharing, each admission changes who is next."""
        left = {self.nodes[head.cluster_queue]: (answer, head) for answer, head in nominated}
        if any(queue.policy.configuration.fair_sharing for queue in left):
            usages = {queue: _usage(answer) for queue, (answer, _) in left.items()}
            while len(left) > 1 and any(isinstance(answer, Assignment) for answer, _ in left.values()):
                winner = next_to_admit(usages, lambda queue: left[queue][1].queue_order())
                del usages[winner]
                yield left.pop(winner)
        yield from sorted(left.values(), key=lambda entry: (_borrowing(entry[0]), entry[1].queue_order()))

    def _admit(self, pending: PendingWorkload, assignment: Assignment, reserved: Sequence[Placement]) -> bool:
        """False if an earlier head of this cycle has taken its quota, its nodes, or one of its targets."""
        queue, work, targets = self.nodes[pending.cluster_queue], pending.work, assignment.targets
        if not all(
            any(admitted.workload is target.workload for admitted in target.queue.admitted) for target in targets
        ):
            return False
        with without(targets):
            fits = all(amount <= max(queue.available(key), 0) for key, amount in assignment.usage.items())
        if fits and assignment.placed:
            freed = [placement for target in targets for placement in target.workload.placed]
            fits = self.domains.taking(reserved).releasing(freed).has_room(assignment.placed)
        if fits:
            for target in targets:
                self.finish(target.workload)
            workload = AdmittedWorkload(
                work.name, (), work.job, work.priority, work.waiting_seconds or 0, placed=tuple(assignment.placed)
            )
            self.domains = self.domains.taking(assignment.placed)
            queue.add_usage(assignment.usage)
            queue.admitted.append(Admitted(workload, assignment.usage))
            self.assignments[pending.number], self._admitted_as[pending.number] = assignment, workload
        return fits


def _usage(answer: Assignment | Inadmissible) -> Usage:
    assignment = answer if isinstance(answer, Assignment) else answer.awaited
    return assignment.usage if assignment else {}


def _borrowing(answer: Assignment | Inadmissible) -> int:
    assignment = answer if isinstance(answer, Assignment) else answer.awaited
    return assignment.borrowing if assignment else 0


def _usage_to_reserve(queue: QuotaNode, awaited: Assignment) -> Usage:
    """Up to its nominal quota, or if it would borrow, up to its borrowing limit."""
    usage = {}
    for key, amount in awaited.usage.items():
        limit = queue.borrowing_limit.get(key) if awaited.borrowing else 0
        usage[key] = amount if limit is None else max(min(amount, queue.quota[key] + limit - queue.used[key]), 0)
    return usage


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

    @remembered
    def scheduled(self, root: str) -> Cohort:
        cohort = Cohort(self._members[root], self._pending_in[root], self.domains)
        cohort.schedule()
        return cohort

    @remembered
    def by_newer_versions(self, root: str) -> Cohort | None:
        _, *others = self.readings(self._members[root], self._pending_in[root])
        if not others:
            return None
        cohort = Cohort(others[0], self._pending_in[root], self.domains)
        cohort.schedule()
        return cohort

    @remembered
    def by_quota_sizes(self, root: str) -> Cohort | None:
        """Kueue 0.17.0 places pods in a topology by what its quota counts of them, and not by all that they ask for."""
        pending = self._pending_in[root]
        if not (self._topologies_of(root) and any(one.on_node for other in pending for one in other.pod_sets)):
            return None
        counted = (
            other._replace(pod_sets=tuple(replace(pod_set, on_node=None) for pod_set in other.pod_sets))
            for other in pending
        )
        cohort = Cohort(self._members[root], counted, self.domains)
        cohort.schedule()
        return cohort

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
