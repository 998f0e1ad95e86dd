"""The evidence: where each node fell out, and which came closest."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from roomfor.core.explain.cluster import Cluster
from roomfor.core.explain.verdict import Filter, Funnel
from roomfor.core.placement.node_table import Ints, Mask, untolerated
from roomfor.model.holders import Owner
from roomfor.model.resources import GPU, Resources, display_order
from roomfor.model.work import Need


class Sieve:
    """One need, held against the nodes as the work that fits has left them."""

    def __init__(self, cluster: Cluster, need: Need, owner: Owner | None = None) -> None:
        self._cluster, self.need, self.owner = cluster, need, owner
        room = cluster.room
        left = room.counts > 0
        self._excluded: list[tuple[Filter, int]] = []
        for condition, passes in self._filters():
            if dropped := int(room.counts[left & ~passes].sum()):
                self._excluded.append((condition, dropped))
            left &= passes
        self.rows: Ints = left.nonzero()[0]
        self.offered = {name: room.free(name)[self.rows] for name in need.resources}
        if GPU in need.resources and not need.gpu_share:
            self.offered[GPU] = cluster.largest_gpu_request[self.rows]
        self.lacking = {name: np.maximum(amount - self.offered[name], 0) for name, amount in need.resources.items()}
        self.distance = np.zeros(len(self.rows))
        self.too_small = np.zeros(len(self.rows), bool)
        for name, amount in need.resources.items():
            self.distance += self.lacking[name] / amount
            self.too_small |= cluster.emptied.free(name)[room.origin[self.rows]] < amount

    def nearest(self, most: int) -> list[int]:
        """Positions in `rows`, closest first. Nodes that could never hold the need come last."""
        order = self.distance + self.too_small * len(self.need.resources)
        if most == 1 and len(order):
            return [int(order.argmin())]
        return list(np.argsort(order, kind="stable")[:most].tolist())

    def shortfall(self, position: int) -> Resources:
        return Resources({name: int(lacking[position]) for name, lacking in self.lacking.items()})

    def funnel(self) -> Funnel:
        cluster = self._cluster
        counts = cluster.room.counts[self.rows]
        unusable = Counter[Filter]()
        for node in (*cluster.starting, *cluster.ailing):
            unusable[node.state] += node.count * (not node.usable)
        short = ((name, int(counts[self.lacking[name] > 0].sum())) for name in sorted(self.lacking, key=display_order))
        closest = next(iter(self.nearest(1)), None)
        return Funnel(
            int(cluster.room.counts.sum()) + unusable.total(),
            (*(+unusable).items(), *self._excluded),
            tuple((name, nodes) for name, nodes in short if nodes),
            int(counts[self.distance == 0].sum()),
            None if closest is None else cluster.node_at(self.rows[closest]),
            Resources() if closest is None else self.shortfall(closest),
        )

    def _filters(self) -> Iterator[tuple[Filter, Mask]]:
        room, table, need = self._cluster.room, self._cluster.table, self.need
        if len(need.selectors) > 1:
            yield need.selectors, table.matching(need.selectors)[room.origin]
        else:
            for term in need.selectors[0].terms:
                yield term, table.accepted(term)[room.origin]
        for taint in untolerated(list(self._cluster.without_taint), need.tolerations):
            yield taint, self._cluster.without_taint[taint][room.origin]
        for rule in need.rules:
            yield rule, room.copies(Need(Resources(), need.selectors, need.tolerations, (rule,))) > 0
