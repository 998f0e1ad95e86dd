"""Which admitted Workloads Kueue preempts to admit another: its classic preemption, where fair sharing is off."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

from roomfor.core.schedulers.kueue.quota_tree import FlavorResource, QuotaNode, Usage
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


@contextmanager
def without(targets: Sequence[Target]) -> Iterator[None]:
    """The quota tree as it would be once they were preempted."""
    for target in targets:
        target.queue.remove_usage(target.usage)
    yield
    for target in targets:
        target.queue.add_usage(target.usage)


def most_reclaimable(preemptor: Preemptor, key: FlavorResource) -> Amount:
    """An upper bound, which spares most searches."""
    own = preemptor.queue
    queues = [own] if own.policy.reclaim_within_cohort == "never" else own.root.subtree()
    return sum(
        usage.get(key, 0)
        for queue in queues
        if queue is own or (queue.admitted and queue.borrowed(key))
        for workload, usage in queue.admitted
        if policy_allows(preemptor, queue, workload)
    )


def find_targets(
    preemptor: Preemptor, wanted: Usage, lacking: Collection[FlavorResource], has_nodes: NodeTest | None = None
) -> list[Target]:
    """Empty if preempting cannot admit it."""
    own = preemptor.queue
    candidates = sorted(_candidates(preemptor, wanted, lacking), key=lambda candidate: _order(candidate, own))
    if not candidates:
        return []
    is_under_nominal = all(own.used[key] < own.quota[key] for key in lacking)
    may_reclaim = own.policy.borrow_within_cohort or is_under_nominal
    if not may_reclaim or all(candidate.target.queue is own for candidate in candidates):
        attempts = [True]
    elif own.policy.borrow_within_cohort or any(candidate.has_hierarchical_advantage for candidate in candidates):
        attempts = [True, False]
    else:
        attempts = [False, True]
    for allow_borrowing in attempts:
        if targets := _minimal_preemptions(own, candidates, wanted, lacking, allow_borrowing, has_nodes):
            return targets
    return []


def _minimal_preemptions(
    own: QuotaNode,
    candidates: Sequence[_Candidate],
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


def _candidates(preemptor: Preemptor, wanted: Usage, lacking: Collection[FlavorResource]) -> Iterator[_Candidate]:
    """Those of its own ClusterQueue, and then for each cohort above, those of the other subtrees that borrow."""
    own, policy = preemptor.queue, preemptor.queue.policy
    threshold = policy.max_priority_threshold
    has_advantage, remaining, searched = False, dict(wanted), None
    for ancestor in (own,) if policy.reclaim_within_cohort == "never" else own.path_to_root():
        others = (queue for child in ancestor.children if child is not searched for queue in child.subtree())
        queues = [own] if ancestor is own else [queue for queue in others if _is_borrowing(queue, ancestor, lacking)]
        for queue in queues:
            for workload, usage in queue.admitted:
                if any(key in usage for key in lacking) and policy_allows(preemptor, queue, workload):
                    is_low = workload.priority < preemptor.priority and (
                        threshold is None or workload.priority <= threshold
                    )
                    even_while_borrowing = has_advantage or (policy.borrow_within_cohort and is_low)
                    yield _Candidate(Target(queue, workload, usage), ancestor, has_advantage, even_while_borrowing)
        has_advantage = has_advantage or not any(ancestor.borrowed(key, amount) for key, amount in remaining.items())
        remaining = {key: max(amount - ancestor.local_available(key), 0) for key, amount in remaining.items()}
        searched = ancestor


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
    for node in queue.path_to_root():
        if node is ancestor:
            break
        if not any(node.borrowed(key) for key in keys):
            return False
    return True


def _order(candidate: _Candidate, own: QuotaNode) -> tuple[bool, bool, bool, int, float]:
    """Those that are evicted already, then borrowers, the lowest priority, and the one admitted last."""
    queue, workload, _ = candidate.target
    is_own, lacks_advantage = queue is own, not candidate.has_hierarchical_advantage
    return not workload.leaving, is_own, lacks_advantage, workload.priority, workload.admitted_seconds
