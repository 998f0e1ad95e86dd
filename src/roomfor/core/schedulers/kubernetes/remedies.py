"""Remedies for a pod. Other pending pods may take any room that is made, so each remedy must allow for them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from roomfor.core.admission.quotas import QuotaUsage
from roomfor.core.explain.causes import Cause
from roomfor.core.explain.changes import AddNodes, RaiseQuotas, Remedy
from roomfor.core.explain.cluster import Cluster, how_many
from roomfor.core.explain.funnel import NodeFilter
from roomfor.core.explain.new_nodes import in_whole_units, size_for
from roomfor.core.explain.remedies import Remedies
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.gangs import place
from roomfor.core.schedulers.kubernetes.competitors import Spot
from roomfor.core.schedulers.kubernetes.own_pods import OwnPods
from roomfor.core.schedulers.kubernetes.victims import Victims
from roomfor.lazy import Lazy
from roomfor.model.holders import Holder, held_by
from roomfor.model.nodes import Node
from roomfor.model.resources import CPU, MAX_AMOUNT, MEMORY, PODS, Resources
from roomfor.model.work import Work

_NAMING_LABELS = {"kubernetes.io/hostname", "metadata.name"}  # no new node can have another's
_ON_EVERY_NODE = (CPU, MEMORY, PODS, "ephemeral-storage")


class KubeRemedies(Remedies):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._victims = Victims(cluster)
        self.own_pods = OwnPods(cluster, self._victims)

    def by_stopping_others(
        self, work: Work, count: int, nodes: NodeFilter, found: Sequence[Cause]
    ) -> tuple[list[Remedy], tuple[Work, ...]]:
        remedy, ahead = self._victims.remedy(work, count)
        return [*self.own_pods.remedies(work, count), *filter(None, [remedy])], ahead

    def by_adding_nodes(self, verdict: Verdict, count: int, misspelt: bool) -> list[Remedy]:
        remedies = super().by_adding_nodes(verdict, count, misspelt)
        offer = remedies[0].change if remedies else None
        if not isinstance(offer, AddNodes) or offer.listed:
            return remedies
        if _NAMING_LABELS & offer.type.labels.keys():
            return []
        return [Remedy(self._with_room_for_others(self.cluster.allocation.work[verdict.work], offer), 1)]

    def by_raising_quotas(self, work: Work, quotas: QuotaUsage) -> list[Remedy]:
        """Controllers retry refused pods in no order, so a namespace's quota must grow for all of them."""
        cluster, allocation = self.cluster, self.cluster.allocation
        quotas, room = quotas.fork(), cluster.room.fork()
        for index in sorted({index for name in work.quotas for index in self._work_by_quota.get(name, ())}):
            other, count = allocation.work[index], allocation.left(index)
            if other is work:
                continue
            quotas.charge(other, count)
            room, placed = place(room, other, count)
            may_preempt = other.kubernetes.preempts and other.priority > work.priority
            if placed < count and may_preempt and cluster.fits_emptied(other):
                return []  # once the quota lets it be made, it would take its room by preempting
        return [Remedy(RaiseQuotas(tuple(quotas.shortfalls(work))), how_many(room, work))]

    def by_asking_for_fewer(self, verdict: Verdict) -> list[Remedy]:
        return []  # fewer replicas start no pod

    def starts_once_mended(self, work: Work, count: int, ailing: Sequence[Node]) -> int:
        room, victims = self.room_once_mended(work, ailing), self._victims
        if not (starts := how_many(room, work, count)):
            return 0
        for need, per_copy in work.members:
            usable = (room.table.nodes[row] for row in room.copies(need).nonzero()[0].tolist())
            spots = [Spot(node, node.available, victims.stoppable.staying[node.name]) for node in usable]
            starts = min(starts, victims.competitors.worst(work, need, starts * per_copy, spots, ()).places // per_copy)
        return starts

    def _with_room_for_others(self, work: Work, offer: AddNodes) -> AddNodes:
        """A new node gets daemons too, and a pod that is ahead may take all of it before they come."""
        daemons = self._daemons_of_a_new_node
        size = in_whole_units(size_for(work) + daemons)
        unstated = Resources({name: MAX_AMOUNT for name in _ON_EVERY_NODE if name not in size})
        node = replace(offer.type, resources=size + unstated).new_nodes()
        copies_ahead = {
            (other.need, other.priority, other.preempts): other.copies
            for need, _ in work.members
            for other in self._victims.competitors.on_new_node(work, need, node)
            if all(entry is not work for entry in other.entries)
        }
        taken = sum(copies_ahead.values())
        node_type = replace(offer.type, resources=size)
        return AddNodes(node_type, offer.count + taken, listed=False, overhead=daemons, for_others=taken)

    @Lazy
    def _daemons_of_a_new_node(self) -> Resources:
        """The most that DaemonSets ask of any one node. Static pods are a node's own, and have no owner."""
        daemons = [pod for pod in permanent(self.cluster.snapshot.holders) if pod.owner]
        totals = set(held_by_node(daemons).values())
        most = Resources({name: max(total.of(name) for total in totals) for name in set().union(*totals)})
        placed = {pod.owner for pod in daemons}
        pending = {
            work.owner: work.resources
            for work in self.cluster.allocation.work.values()
            if work.owner and work.owner.kind == "DaemonSet" and work.owner not in placed
        }
        return most + Resources.total((size, 1) for size in pending.values())

    @Lazy
    def _work_by_quota(self) -> Mapping[str, list[int]]:
        summed = {quota.name for quota in self.cluster.snapshot.quotas if not quota.per_request}
        indexes = defaultdict(list)
        for index, work in self.cluster.allocation.work.items():
            for name in summed.intersection(work.quotas):
                indexes[name].append(index)
        return indexes


def permanent(pods: Sequence[Holder]) -> list[Holder]:
    return [pod for pod in pods if pod.kubernetes.fixed and not pod.kubernetes.leaving]


def held_by_node(pods: Sequence[Holder]) -> dict[str, Resources]:
    on_node = defaultdict(list)
    for pod in pods:
        on_node[pod.node].append(pod)
    return {node: held_by(its_pods) for node, its_pods in on_node.items()}
