"""Which admitted Workloads Kueue preempts to admit another: its classic preemption, where fair sharing is off."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from heapq import merge
from math import inf
from typing import NamedTuple, Self

from roomfor.core.schedulers.kueue.quota_tree import FlavorResource, QuotaNode, Usage
from roomfor.lazy import remembered
from roomfor.model.kueue import AdmittedWorkload
from roomfor.model.resources import Amount
from roomfor.model.work import Work


class Preemptor(NamedTuple):
    """A pending Workload, as far as the policies of its ClusterQueue look at it."""

    queue: QuotaNode
    priority: int
    age_seconds: float

    @classmethod
    def of(cls, queue: QuotaNode, work: Work) -> Self:
        """What does not matter is zero, so that more Workloads are equal and share one search."""
        priority = 0 if queue.policy.never_preempts else work.priority
        age = (work.waiting_seconds or 0) if queue.policy.within_cluster_queue == "lower_or_newer" else 0
        return cls(queue, priority, age)


class Target(NamedTuple):
    queue: QuotaNode
    workload: AdmittedWorkload
    usage: Usage


NodeTest = Callable[[Sequence[Target]], bool]  # whether a topology has room once these have ended


class _Candidate(NamedTuple):
    target: Target
    common_ancestor: QuotaNode  # the lowest node above both it and the preemptor
    has_hierarchical_advantage: bool  # the preemptor's side of that node stays within its own quota
    even_while_borrowing: bool  # it may be preempted even if the preemptor then borrows


class _Level(NamedTuple):
    """The preemptor's own ClusterQueue, or a cohort above it."""

    ancestor: QuotaNode
    searched: QuotaNode | None  # the child that the preemptor is in
    has_advantage: bool
    targets: Sequence[tuple[QuotaNode, Target]]  # in order, each with the child that it is in

    def candidates(self, preemptor: Preemptor) -> Iterator[_Candidate]:
        policy = preemptor.queue.policy
        threshold = inf if policy.max_priority_threshold is None else policy.max_priority_threshold
        for child, target in self.targets:
            if child is not self.searched and policy_allows(preemptor, target.queue, target.workload):
                is_low = target.workload.priority < preemptor.priority and target.workload.priority <= threshold
                even_while_borrowing = self.has_advantage or (policy.borrow_within_cohort and is_low)
                yield _Candidate(target, self.ancestor, self.has_advantage, even_while_borrowing)


@contextmanager
def without(targets: Sequence[Target]) -> Iterator[None]:
    """The quota tree as it would be once they were preempted."""
    for target in targets:
        target.queue.remove_usage(target.usage)
    yield
    for target in targets:
        target.queue.add_usage(target.usage)


class Preemption:
    """Searches in one quota tree. They share what they find, so this holds only until quota is taken or given back."""

    def __init__(self) -> None:
        self._reclaimed: dict[Hashable, list[Target]] = {}

    def most_reclaimable(self, preemptor: Preemptor, key: FlavorResource) -> Amount:
        """An upper bound, which spares most searches."""
        own, rule = preemptor.queue, preemptor.queue.policy.reclaim_within_cohort
        amount = _preemptible_within(preemptor, key)
        if rule == "never":
            return amount
        below = preemptor.priority if rule == "lower" else inf
        most = inf
        if own.parent is own.root and not (own.policy.borrow_within_cohort or own.policy.configuration.fair_sharing):
            # It may take from others only as far as it stays within its own quota.
            most = own.quota[key] - own.used[key] - own.available(key)
        if most <= 0:
            return amount
        of_others = self._held_by_borrowers(own.root, key, below) - _held_if_borrowing(own, key, below)
        return amount + int(min(of_others, most))

    def find_targets(
        self, preemptor: Preemptor, wanted: Usage, lacking: Sequence[FlavorResource], has_nodes: NodeTest | None = None
    ) -> list[Target]:
        """Empty if preempting cannot admit it."""
        if has_nodes:
            return self._search(preemptor, wanted, tuple(lacking), has_nodes)
        own = preemptor.queue
        # What is plentiful at every level has no bearing, and without it the search for one resource serves for all.
        scarce = [entry for entry in wanted.items() if entry[0] in lacking or not _is_plentiful(own, *entry)]
        return self._for_quota(preemptor, tuple(scarce), tuple(lacking))

    @remembered
    def _for_quota(
        self,
        preemptor: Preemptor,
        scarce: tuple[tuple[FlavorResource, Amount], ...],
        lacking: tuple[FlavorResource, ...],
    ) -> list[Target]:
        own, rule = preemptor.queue, preemptor.queue.policy.reclaim_within_cohort
        is_within_quota = not any(own.borrowed(key, amount) or own.local_quota(key) for key, amount in scarce)
        if not is_within_quota or any(workload.leaving for workload, _ in own.admitted):
            return self._search(preemptor, dict(scarce), lacking, None)
        # All the queues of a cohort that only take back what they have lent would choose the same borrowers.
        alike = own.parent, rule, rule == "lower" and preemptor.priority, scarce, lacking
        targets = self._reclaimed.get(alike) or self._search(preemptor, dict(scarce), lacking, None)
        if not any(target.queue is own for target in targets):
            self._reclaimed[alike] = targets
        return targets

    def _search(
        self, preemptor: Preemptor, wanted: Usage, lacking: tuple[FlavorResource, ...], has_nodes: NodeTest | None
    ) -> list[Target]:
        own = preemptor.queue
        policy = own.policy
        levels = [level for level in self._levels(own, wanted, lacking) if any(level.candidates(preemptor))]
        may_reclaim = policy.borrow_within_cohort or all(own.used[key] < own.quota[key] for key in lacking)
        if not may_reclaim or all(level.ancestor is own for level in levels):
            attempts = [True]
        elif policy.borrow_within_cohort or any(level.has_advantage for level in levels):
            attempts = [True, False]
        else:
            attempts = [False, True]
        for allow_borrowing in attempts:
            usable = levels
            if allow_borrowing and not policy.borrow_within_cohort:
                usable = [level for level in levels if level.ancestor is own or level.has_advantage]
            elif not allow_borrowing and any(
                own.borrowed(key, amount - _preemptible_within(preemptor, key)) for key, amount in wanted.items()
            ):
                continue
            candidates = merge(*(level.candidates(preemptor) for level in usable), key=lambda one: _order(one, own))
            if targets := _minimal_preemptions(own, candidates, wanted, lacking, allow_borrowing, has_nodes):
                return targets
        return []

    def _levels(self, own: QuotaNode, wanted: Usage, lacking: tuple[FlavorResource, ...]) -> Iterator[_Level]:
        has_advantage, remaining, searched = False, dict(wanted), None
        for ancestor in (own,) if own.policy.reclaim_within_cohort == "never" else own.path_to_root():
            yield _Level(ancestor, searched, has_advantage, self._targets_under(ancestor, lacking))
            has_advantage = has_advantage or not any(ancestor.borrowed(*entry) for entry in remaining.items())
            remaining = {key: max(amount - ancestor.local_available(key), 0) for key, amount in remaining.items()}
            searched = ancestor

    @remembered
    def _targets_under(self, node: QuotaNode, lacking: tuple[FlavorResource, ...]) -> list[tuple[QuotaNode, Target]]:
        """A ClusterQueue's own, or those of a cohort's borrowers."""
        found = [
            (child, Target(queue, workload, usage))
            for child in node.children or [node]
            for queue in child.subtree()
            if queue.admitted and _is_borrowing(queue, node, lacking)
            for workload, usage in queue.admitted
            if not usage.keys().isdisjoint(lacking)
        ]
        return sorted(found, key=lambda entry: _rank(entry[1].workload))

    @remembered
    def _held_by_borrowers(self, root: QuotaNode, key: FlavorResource, below: float) -> Amount:
        return sum(_held_if_borrowing(queue, key, below) for queue in root.subtree() if queue.admitted)


def _is_plentiful(queue: QuotaNode, key: FlavorResource, amount: Amount) -> bool:
    for node in queue.path_to_root():
        if node.borrowed(key, amount):
            return False
    return amount <= queue.available(key)


def _preemptible_within(preemptor: Preemptor, key: FlavorResource) -> Amount:
    own = preemptor.queue
    return sum([usage.get(key, 0) for workload, usage in own.admitted if policy_allows(preemptor, own, workload)])


def _held_if_borrowing(queue: QuotaNode, key: FlavorResource, below: float) -> Amount:
    """By its Workloads whose priority is below this."""
    if not queue.borrowed(key):
        return 0
    return sum([usage.get(key, 0) for workload, usage in queue.admitted if workload.priority < below])


def _minimal_preemptions(
    own: QuotaNode,
    candidates: Iterable[_Candidate],
    wanted: Usage,
    lacking: Collection[FlavorResource],
    allow_borrowing: bool,
    has_nodes: NodeTest | None,
) -> list[Target]:
    """Removes candidates in order until it fits, then adds back each that was not needed. The tree ends as it began."""

    def fits(ended: Sequence[Target]) -> bool:
        has_quota = all(
            amount <= own.available(key) and (allow_borrowing or not own.borrowed(key, amount))
            for key, amount in wanted.items()
        )
        return has_quota and (has_nodes is None or has_nodes(ended))

    removed: list[Target] = []
    is_enough = False
    for target, common_ancestor, _, even_while_borrowing in candidates:
        is_allowed = even_while_borrowing or not allow_borrowing
        if target.queue is own or (is_allowed and _is_borrowing(target.queue, common_ancestor, lacking)):
            target.queue.remove_usage(target.usage)
            removed.append(target)
            if is_enough := fits(removed):
                break
    return fill_back(removed, fits if is_enough else None)


def fill_back(removed: Sequence[Target], fits: NodeTest | None) -> list[Target]:
    """Puts all back in the tree, the last first. Returns those that the preemptor cannot do without, if it fits."""
    needed: list[Target] = []
    for position in reversed(range(len(removed))):
        target = removed[position]
        target.queue.add_usage(target.usage)
        if fits and not fits([*removed[:position], *needed]):
            target.queue.remove_usage(target.usage)
            needed.append(target)
    for target in needed:
        target.queue.add_usage(target.usage)
    return needed


def policy_allows(preemptor: Preemptor, queue: QuotaNode, workload: AdmittedWorkload) -> bool:
    if queue.queue.closed:  # Kueue leaves an inactive queue's Workloads alone
        return False
    policy = preemptor.queue.policy
    rule = policy.within_cluster_queue if queue is preemptor.queue else policy.reclaim_within_cohort
    if rule == "lower_or_newer" and workload.priority == preemptor.priority:
        return workload.age_seconds < preemptor.age_seconds
    return rule == "any" or (rule != "never" and workload.priority < preemptor.priority)


def _is_borrowing(queue: QuotaNode, ancestor: QuotaNode, keys: Collection[FlavorResource]) -> bool:
    """Whether it, and each cohort between it and the ancestor, is over its own quota."""
    node: QuotaNode | None = queue
    while node is not None and node is not ancestor:
        if not any(map(node.borrowed, keys)):
            return False
        node = node.parent
    return True


def _rank(workload: AdmittedWorkload) -> tuple[bool, int, float]:
    return not workload.leaving, workload.priority, workload.admitted_seconds


def _order(candidate: _Candidate, own: QuotaNode) -> tuple[bool, bool, bool, int, float]:
    """Those that are evicted already, then borrowers, the lowest priority, and the one admitted last."""
    queue, workload, _ = candidate.target
    is_own, lacks_advantage = queue is own, not candidate.has_hierarchical_advantage
    return not workload.leaving, is_own, lacks_advantage, workload.priority, workload.admitted_seconds
