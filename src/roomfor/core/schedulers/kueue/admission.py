"""The pending Workloads of each cohort, admitted in scheduling cycles as Kueue admits them."""

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from roomfor.core.schedulers.kueue.flavor_assigner import Assignment, FlavorAssigner, Inadmissible
from roomfor.core.schedulers.kueue.preemption import Preemptor, without
from roomfor.core.schedulers.kueue.quota_tree import Admitted, QuotaNode, Usage, quota_tree
from roomfor.lazy import remembered
from roomfor.model.kueue import AdmittedWorkload, PodSet
from roomfor.model.queues import Queue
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


class Cohort:
    """The ClusterQueues under one root cohort, or one that has no cohort. It has its own copy of their usage."""

    def __init__(self, queues: Iterable[Queue], pending: Iterable[PendingWorkload]) -> None:
        self.nodes = quota_tree(queues)
        self.pending: defaultdict[str, list[PendingWorkload]] = defaultdict(list)  # by ClusterQueue, in its order
        for workload in sorted(pending, key=PendingWorkload.queue_order):
            self.pending[workload.cluster_queue].append(workload)
        self.assignments: dict[int, Assignment] = {}  # by number, of those that `schedule` has admitted
        # By number, those that would fit but for the quota that is reserved for the head of another queue.
        self.blocked_by: dict[int, PendingWorkload] = {}
        self._assigner = FlavorAssigner()
        self._admitted_as: dict[int, AdmittedWorkload] = {}  # one that is then preempted is not tried again

    def assign(self, workload: PendingWorkload) -> Assignment | Inadmissible:
        """As the usage stands now."""
        return self._assigner.assign(self._preemptor(workload), workload.pod_sets)

    def unadmitted(self, cluster_queue: str) -> list[PendingWorkload]:
        return [workload for workload in self.pending.get(cluster_queue, ()) if workload.number not in self.assignments]

    def add(self, workload: PendingWorkload) -> None:
        insort(self.pending[workload.cluster_queue], workload, key=PendingWorkload.queue_order)

    def finish(self, ended: AdmittedWorkload) -> None:
        for queue in self.nodes.values():
            for position, (workload, usage) in enumerate(queue.admitted):
                if workload is ended:
                    queue.remove_usage(usage)
                    del queue.admitted[position]
                    for number in [number for number, other in self._admitted_as.items() if other is ended]:
                        del self.assignments[number]
                    self._assigner = FlavorAssigner()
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
        reader.nodes, reader._assigner = quota_tree(node.queue for node in self.nodes.values()), FlavorAssigner()
        for name, node in reader.nodes.items():
            node.used, node.admitted = self.nodes[name].used.copy(), self.nodes[name].admitted
        return reader

    def _preemptor(self, workload: PendingWorkload) -> Preemptor:
        return Preemptor.of(self.nodes[workload.cluster_queue], workload.work)

    def _is_inadmissible(self, workload: PendingWorkload) -> bool:
        is_hopeless = self._assigner.is_hopeless(self._preemptor(workload), workload.pod_sets)
        return is_hopeless or isinstance(self.assign(workload), Inadmissible)

    def _cycle(self, queues: Mapping[str, deque[PendingWorkload]]) -> tuple[bool, bool]:
        """Each head is nominated once, first those that do not borrow. Says whether any moved, and any preempted."""
        heads = [queue[0] for queue in queues.values() if queue]
        if all(map(self._is_inadmissible, heads)):
            passable = [head for head in heads if not self.nodes[head.cluster_queue].policy.strict_fifo]
            for head in passable:
                queues[head.cluster_queue].popleft()
            return bool(passable), False
        nominated = [(self.assign(head), head) for head in heads]
        nominated.sort(key=lambda entry: (_borrowing(entry[0]), entry[1].queue_order()))
        reserved: list[tuple[QuotaNode, Usage, PendingWorkload]] = []
        assignments_left = sum(isinstance(answer, Assignment) for answer, _ in nominated)
        has_moved = has_preempted = has_admitted = False
        for answer, head in nominated:
            queue = self.nodes[head.cluster_queue]
            if isinstance(answer, Assignment):
                assignments_left -= 1
                if self._admit(head, answer):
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
            if not queue.policy.strict_fifo:
                queues[queue.name].popleft()
                has_moved = True
        for queue, usage, _ in reserved:
            queue.remove_usage(usage)
        if has_admitted:
            self._assigner = FlavorAssigner()
        return has_moved, has_preempted

    def _admit(self, pending: PendingWorkload, assignment: Assignment) -> bool:
        """False if an earlier head of this cycle has taken its quota, or one of its targets."""
        queue, work, targets = self.nodes[pending.cluster_queue], pending.work, assignment.targets
        if not all(
            any(admitted.workload is target.workload for admitted in target.queue.admitted) for target in targets
        ):
            return False
        with without(targets):
            fits = all(amount <= max(queue.available(key), 0) for key, amount in assignment.usage.items())
        if fits:
            for target in targets:
                self.finish(target.workload)
            workload = AdmittedWorkload(work.name, (), work.job, work.priority, work.waiting_seconds or 0)
            queue.add_usage(assignment.usage)
            queue.admitted.append(Admitted(workload, assignment.usage))
            self.assignments[pending.number], self._admitted_as[pending.number] = assignment, workload
        return fits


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
            pending, closed = PendingWorkload(number, work, queue.name, workload.pod_sets), self.closed(workload.queue)
            if not closed:
                self.pending[number] = pending
                self._pending_in[self.root_of(queue.name)].append(pending)
            elif len(closed) == 1:
                self.kept_out[closed[0].name].append(pending)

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
        cohort = Cohort(self._members[root], self._pending_in[root])
        cohort.schedule()
        return cohort

    def _up_to_cluster_queue(self, name: str) -> list[Queue]:
        queue = self.queues.get(name)
        above = self.queues.get(queue.parent or "") if queue and not queue.kueue.policy else None
        return list(filter(None, (queue, above)))


class Outcomes:
    """One reader's view of the admission."""

    def __init__(self, admission: Admission) -> None:
        self.admission = admission

    def cohort_of(self, cluster_queue: str) -> Cohort:
        """Once all that can be admitted in it has been."""
        return self._cohort(self.admission.root_of(cluster_queue))

    @remembered
    def _cohort(self, root: str) -> Cohort:
        return self.admission.scheduled(root).for_reader()
