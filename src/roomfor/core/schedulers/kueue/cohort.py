"""The pending Workloads of each cohort, admitted in scheduling cycles as Kueue admits them."""

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.core.schedulers.kueue.fair_sharing import next_to_admit
from roomfor.core.schedulers.kueue.flavor_assigner import Assignment, FlavorAssigner, Inadmissible
from roomfor.core.schedulers.kueue.preemption import Preemptor, without
from roomfor.core.schedulers.kueue.quota_tree import Admitted, QuotaNode, Usage, quota_tree
from roomfor.core.schedulers.kueue.topology import Domains
from roomfor.model.kueue import AdmittedWorkload, Placement, PodSet
from roomfor.model.queues import Queue
from roomfor.model.work import Work


class PendingWorkload(NamedTuple):
    number: int  # its position in Snapshot.work. Those outside the view come after
    work: Work
    cluster_queue: str
    pod_sets: tuple[PodSet, ...]

    def queue_order(self) -> tuple[int, float, bool, int]:
        is_unsubmitted = not self.work.ids
        return -self.work.priority, -(self.work.waiting_seconds or 0), is_unsubmitted, self.number

    @property
    def is_turned_away(self) -> bool:
        return self.work.kueue.workload is not None and self.work.kueue.workload.turned_away

    def by_quota_sizes(self) -> "PendingWorkload":
        """Kueue 0.17.0 places pods in a topology by what its quota counts of them, and not by all that they ask for."""
        return self._replace(pod_sets=tuple(replace(pod_set, on_node=None) for pod_set in self.pod_sets))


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
