"""The figures of cohorts, ClusterQueues and LocalQueues, which Kueue counts by flavor."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from roomfor.core.admission.headroom import (
    SCARCEST_FIRST,
    Headroom,
    QueueTree,
    Selectors,
    Starvation,
    added,
    starved_of,
)
from roomfor.core.schedulers.kueue.admission import Admission, Outcomes
from roomfor.core.schedulers.kueue.flavor_assigner import Inadmissible
from roomfor.core.schedulers.kueue.quota_tree import FlavorResource, QuotaNode, by_resource
from roomfor.lazy import remembered
from roomfor.model.kueue import COHORT, LOCAL_QUEUE
from roomfor.model.queues import Queue
from roomfor.model.resources import Amounts, Resources
from roomfor.model.snapshot import Snapshot


class KueueQueueTree(QueueTree):
    """Namespaces and Volcano's queues may stand beside Kueue's, and are counted in the usual way."""

    def __init__(self, snapshot: Snapshot, admission: Admission) -> None:
        super().__init__(snapshot)
        self.quota_nodes, self._outcomes = admission.before, Outcomes(admission)
        self.queues |= {name: _with_flavors_summed(node) for name, node in self.quota_nodes.items()}
        # A LocalQueue is only a way into its ClusterQueue, which stays a leaf.
        self.parents = {queue.parent for queue in self.queues.values() if queue.kind != LOCAL_QUEUE}

    def is_leaf(self, queue: Queue) -> bool:
        return super().is_leaf(queue) and not (queue.kind == LOCAL_QUEUE and queue.parent)

    def competing_leaves(self) -> list[Queue]:
        return [queue for queue in super().competing_leaves() if not queue.kueue.policy]

    def headroom(self, queue: Queue) -> Headroom:
        node = self.quota_nodes.get((queue.parent or "") if queue.kind == LOCAL_QUEUE else queue.name)
        if node is None:
            return super().headroom(queue)
        headroom = self._by_flavor(node, bool(queue.closed or node.queue.closed), queue.selectors)
        return headroom._replace(sure_of=queue.guarantee)

    @remembered
    def _by_flavor(self, node: QuotaNode, is_closed: bool, selectors: Selectors) -> Headroom:
        """Each flavor's unused quota, with what may be borrowed, held against the nodes that have its labels."""
        members = node.subtree()
        covered = {key for member in members for key in member.nominal}
        free, guaranteed, requests = [], [], []
        for name, flavor in {flavor.name: flavor for member in members for flavor in member.flavors}.items():
            nodes = self.nodes((flavor.selector,) if flavor.labels else ())
            keys = [key for key in covered if key[0] == name]
            left = by_resource((key, 0 if is_closed else node.available(key)) for key in keys)
            free.append(left if self.nodes_unseen else Amounts.least((left, _zeros_kept(nodes.free, left))))
            own_unused = by_resource((key, node.quota[key] - node.used[key]) for key in keys)
            guaranteed.append(Amounts.least((free[-1], own_unused)))
            of_other_groups = by_resource((key, node.available(key)) for key in covered if key[1] not in left)
            requests += nodes.largest(Amounts({**dict.fromkeys(SCARCEST_FIRST, 0), **of_other_groups, **left}))
        in_all, own = added(free), added(guaranteed)
        if not self.nodes_unseen:  # flavors may share nodes
            on_nodes = _zeros_kept(self.nodes(selectors).free, in_all)
            in_all, own = Amounts.least((in_all, on_nodes)), Amounts.least((own, on_nodes))
        return Headroom.of_parts(in_all, own, None, requests)

    def over_guarantee(self, queue: Queue) -> Resources:
        """What a ClusterQueue leaves unused in one flavor does not make up for what it borrows in another."""
        if not queue.kueue.policy:
            return super().over_guarantee(queue)
        return Resources.total((flavor.used - flavor.nominal, 1) for flavor in queue.kueue.flavors)

    def starvation(self, queue: Queue, asked: Mapping[str, int], room: Headroom) -> Starvation | None:
        """Only the Workloads that its own unused quota would admit count, and only the queues that it lends to."""
        if not queue.kueue.policy:
            return None if queue.kind == COHORT else super().starvation(queue, asked, room)
        cohort = self._outcomes.cohort_of(queue.name)
        own, owed = cohort.nodes[queue.name], Counter[FlavorResource]()
        if all(own.quota[key] - own.used[key] <= max(own.available(key), 0) for key in own.nominal):
            return None
        for answer in map(cohort.assign, cohort.unadmitted(queue.name)):
            shortfalls = answer.shortfalls if isinstance(answer, Inadmissible) else ()
            beyond = {short.flavor for short in shortfalls if short.needed + owed[short.key] > short.own_unused}
            flavor = next((short.flavor for short in shortfalls if short.flavor not in beyond), None)
            owed.update({short.key: short.needed for short in shortfalls if short.flavor == flavor})
        if not owed:
            return None
        lacking = by_resource((key, amount - max(own.available(key), 0)) for key, amount in owed.items())
        borrowed = {
            other.name: Resources(by_resource((key, other.borrowed(key)) for key in owed))
            for other in own.root.subtree()
            if other.is_cluster_queue and other is not own
        }
        return starved_of(Resources(lacking), borrowed)


def _with_flavors_summed(node: QuotaNode) -> Queue:
    members = node.subtree()
    keys = {key for member in members for key in member.nominal}
    return replace(
        node.queue,
        guarantee=by_resource(entry for member in members for entry in member.nominal.items()),
        maximum=by_resource((key, node.potential_available(key)) for key in keys),
        used=Resources.total((flavor.used, 1) for member in members for flavor in member.flavors),
    )


def _zeros_kept(amounts: Amounts, names: Iterable[str]) -> Amounts:
    return Amounts({name: amounts.of(name) for name in names})
