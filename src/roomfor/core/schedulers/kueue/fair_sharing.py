"""Fair sharing: the queue that borrows least for its weight goes first, and may preempt those that borrow more."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from roomfor.core.schedulers.kueue.preemption import NodeTest, Preemptor, Target, fill_back, policy_allows, without
from roomfor.core.schedulers.kueue.quota_tree import FlavorResource, QuotaNode, Usage

# Whether it borrows with a weight of zero, which outweighs any other share, and then the share itself.
Share = tuple[bool, float]


def share_of(node: QuotaNode) -> Share:
    """Its dominant resource share: the largest part that it borrows of what its cohort can lend, over its weight."""
    if node.parent is None:
        return False, 0
    borrowed: dict[str, int] = {}
    for key, used in node.used.items():
        if (excess := used - node.quota[key]) > 0:
            borrowed[key[1]] = borrowed.get(key[1], 0) + excess
    lendable, weight = node.parent.lendable, node.queue.kueue.weight
    part = max((amount * 1000 / lendable[name] for name, amount in borrowed.items() if lendable.of(name)), default=0)
    return (False, part / weight) if weight else (part > 0, part)


def next_to_admit(heads: Mapping[QuotaNode, Usage], tie_break: Callable[[QuotaNode], Any]) -> QuotaNode:
    """Of ClusterQueues, each with what its head would use. In each cohort, the child with the lowest share wins."""

    def rank(queue: QuotaNode, child: QuotaNode) -> tuple[bool, Share, Any]:
        usage = heads[queue]
        queue.add_usage(usage)
        borrows, share = any(map(child.borrowed, usage)), share_of(child)
        queue.remove_usage(usage)
        return borrows, share, tie_break(queue)

    def winner(node: QuotaNode) -> QuotaNode | None:
        if node in heads:
            return node
        winners = [(queue, child) for child in node.children if (queue := winner(child))]
        return min(winners, key=lambda pair: rank(*pair))[0] if winners else None

    return winner(next(iter(heads)).root) or next(iter(heads))


def find_fair_targets(
    preemptor: Preemptor, wanted: Usage, lacking: Collection[FlavorResource], has_nodes: NodeTest | None = None
) -> list[Target]:
    """Empty if preempting cannot admit it. The tree ends as it began."""
    own = preemptor.queue
    removed: list[Target] = []

    def fits(ended: Sequence[Target]) -> bool:
        own.remove_usage(wanted)
        has_quota = all(amount <= own.available(key) for key, amount in wanted.items())
        own.add_usage(wanted)
        return has_quota and (has_nodes is None or has_nodes(ended))

    candidates = [
        Target(queue, workload, usage)
        for queue in ([own] if own.policy.reclaim_within_cohort == "never" else own.root.subtree())
        if queue is own or any(map(queue.borrowed, lacking))
        for workload, usage in queue.admitted
        if any(key in usage for key in lacking) and policy_allows(preemptor, queue, workload)
    ]
    own.add_usage(wanted)  # shares are compared as they would be once it is admitted
    is_enough = False
    for target in _in_order_of_preemption(own, sorted(candidates, key=lambda target: _order(target, own)), lacking):
        target.queue.remove_usage(target.usage)
        removed.append(target)
        if is_enough := fits(removed):
            break
    needed = fill_back(removed, fits if is_enough else None)
    own.remove_usage(wanted)
    return needed


def _in_order_of_preemption(
    own: QuotaNode, candidates: Iterable[Target], lacking: Collection[FlavorResource]
) -> Iterator[Target]:
    """The caller removes each from the tree before it asks for the next. These are Kueue's two default strategies."""
    only_reclaims = not any(map(own.borrowed, lacking))
    passed_over = []
    by_queue = _by_queue(candidates)
    while queue := _next_target(own.root, own, by_queue):
        if queue is own or only_reclaims:
            yield by_queue[queue].popleft()
            continue
        ours, theirs = _rivals(own, queue)
        while by_queue[queue]:  # LessThanOrEqualToFinalShare
            candidate = by_queue[queue].popleft()
            with without([candidate]):
                final_share = share_of(theirs)
            if share_of(ours) <= final_share:
                yield candidate
                break
            passed_over.append(candidate)
    by_queue = _by_queue(passed_over)
    while queue := _next_target(own.root, own, by_queue):  # LessThanInitialShare
        ours, theirs = _rivals(own, queue)
        candidate = by_queue.pop(queue)[0]
        if share_of(ours) < share_of(theirs):
            yield candidate


def _next_target(node: QuotaNode, own: QuotaNode, by_queue: Mapping[QuotaNode, deque[Target]]) -> QuotaNode | None:
    """The ClusterQueue with a candidate that is reached by going down to the child with the highest share."""
    if not node.children:
        return node if by_queue.get(node) else None
    options = []
    for child in node.children:
        if not (child.children or by_queue.get(child)):
            continue
        may_lose = any(map(child.borrowed, list(child.used))) or child in own.path_to_root()
        if may_lose and (queue := _next_target(child, own, by_queue)):
            is_infinite, share = share_of(child)
            options.append(((not is_infinite, -share, not child.children, _order(by_queue[queue][0], own)), queue))
    return min(options, key=lambda option: option[0])[1] if options else None


def _rivals(own: QuotaNode, other: QuotaNode) -> tuple[QuotaNode, QuotaNode]:
    """The nodes whose shares are compared: the two children of the lowest cohort that both queues are in."""
    downwards = (reversed(list(queue.path_to_root())) for queue in (own, other))
    return next((ours, theirs) for ours, theirs in zip(*downwards, strict=False) if ours is not theirs)


def _by_queue(candidates: Iterable[Target]) -> dict[QuotaNode, deque[Target]]:
    by_queue: defaultdict[QuotaNode, deque[Target]] = defaultdict(deque)
    for candidate in candidates:
        by_queue[candidate.queue].append(candidate)
    return by_queue


def _order(target: Target, own: QuotaNode) -> tuple[bool, bool, int, float]:
    """Those that are evicted already, then other queues', the lowest priority, and the one admitted last."""
    workload = target.workload
    return not workload.leaving, target.queue is own, workload.priority, workload.admitted_seconds
