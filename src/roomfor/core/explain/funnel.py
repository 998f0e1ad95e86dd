"""The evidence: where each node fell out, and which came closest."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from roomfor.core.explain.cluster import Cluster
from roomfor.core.explain.pools import Pool
from roomfor.core.explain.verdict import Filter, Funnel
from roomfor.core.placement.node_table import Ints, Mask, untolerated
from roomfor.lazy import Lazy, latest_remembered
from roomfor.model.holders import Owner
from roomfor.model.nodes import Node
from roomfor.model.resources import NOTHING, Resources, in_display_order
from roomfor.model.work import Need

NODES_SEARCHED = 50  # for holders to stop


class Filtered(NamedTuple):
    """What a need's constraints, whatever its size, make of the cluster's nodes."""

    seen: int
    excluded: tuple[tuple[Filter, int], ...]
    pool: Pool


class Miss(NamedTuple):
    """A node that lacks room for a need now, but would have it once empty."""

    node: Node
    short: dict[str, int]
    distance: float


class NodeFilters:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def of(self, need: Need, owner: Owner | None, ancestors: tuple[str, ...] = ()) -> "NodeFilter":
        constraints = Need(NOTHING, need.selectors, need.tolerations, need.rules)
        return NodeFilter(self._cluster, self._filtered(constraints), need, owner, ancestors)

    @latest_remembered
    def _filtered(self, need: Need) -> Filtered:
        cluster, room = self._cluster, self._cluster.room
        excluded: list[tuple[Filter, int]] = list(self._unusable.items())
        left = room.counts > 0
        for condition, passes in self._filters(need):
            if dropped := int(room.counts[left & ~passes].sum()):
                excluded.append((condition, dropped))
            left &= passes
        seen = int(room.counts.sum()) + self._unusable.total()
        return Filtered(seen, tuple(excluded), Pool(room, cluster.emptied, left.nonzero()[0]))

    @Lazy
    def _unusable(self) -> Counter[Filter]:
        unusable = Counter[Filter]()
        for node in (*self._cluster.starting, *self._cluster.ailing):
            if not node.usable:
                unusable[node.state] += node.count
        return unusable

    def _filters(self, need: Need) -> Iterator[tuple[Filter, Mask]]:
        room, table = self._cluster.room, self._cluster.table
        if len(need.selectors) > 1:
            yield need.selectors, room.by_row(table.matching(need.selectors))
        else:
            for term in need.selectors[0].terms:
                yield term, room.by_row(table.accepted(term))
        for taint in untolerated(list(self._cluster.without_taint), need.tolerations):
            yield taint, room.by_row(self._cluster.without_taint[taint])
        for rule in need.rules:
            yield rule, room.copies(need._replace(rules=(rule,))) > 0


class NodeFilter:
    """One need, held against the nodes that pass its constraints. Those are known by their position in the pool."""

    def __init__(
        self, cluster: Cluster, filtered: Filtered, need: Need, owner: Owner | None, ancestors: tuple[str, ...]
    ) -> None:
        self._cluster, self._filtered, self.need, self.owner = cluster, filtered, need, owner
        self.ancestors = ancestors
        pool = filtered.pool
        self._offered = {name: pool.offered(name, not need.gpu_share) for name in need.resources}
        self._distance = np.zeros(len(pool.rows))  # the parts of the need that a node lacks, added up
        self._too_small = np.zeros(len(pool.rows), bool)
        self._nodes_short = {}
        for name, amount in need.resources.items():
            lacking = float(amount) - self._offered[name]
            is_short = lacking > 0
            self._nodes_short[name] = pool.nodes(is_short)
            lacking *= is_short
            lacking /= amount
            self._distance += lacking
            if amount > pool.least_when_empty(name):
                self._too_small |= pool.when_empty(name) < amount
        self._order = self._distance
        if self._too_small.any():  # nodes that could never hold the need come last
            self._order = self._distance + self._too_small * float(len(need.resources))

    def misses(self) -> Iterator[Miss]:
        """Among the nearest nodes, closest first."""
        return self._misses_at(self._nearest)

    def closest_miss(self) -> Miss | None:
        """None unless the closest node of all is one."""
        return next(self._misses_at(np.array([self._order.argmin()])), None) if len(self._order) else None

    def largest_that_fits(self) -> Resources | None:
        """It keeps some of every resource: a GPU task without its GPU is no smaller version of itself."""
        keeps_all = self._distance > 0
        for offered in self._offered.values():
            keeps_all &= offered > 0
        if not len(positions := keeps_all.nonzero()[0]):
            return None
        return self.need.resources - Resources(self._shortfall(positions.item(self._distance[positions].argmin())))

    def funnel(self) -> Funnel:
        seen, excluded, pool = self._filtered
        short = ((name, self._nodes_short[name]) for name in in_display_order(tuple(self._nodes_short)))
        closest = int(self._order.argmin()) if len(pool.rows) else None
        return Funnel(
            seen,
            excluded,
            tuple((name, nodes) for name, nodes in short if nodes),
            pool.nodes(self._distance == 0),
            None if closest is None else self._cluster.node_at(pool.rows[closest]),
            NOTHING if closest is None else Resources(self._shortfall(closest)),
        )

    def _shortfall(self, position: int) -> dict[str, int]:
        short = {}
        for name, amount in self.need.resources.items():
            if (offered := self._offered[name].item(position)) < amount:
                short[name] = amount - int(offered)
        return short

    def _misses_at(self, positions: Ints) -> Iterator[Miss]:
        positions = positions[(self._distance[positions] > 0) & ~self._too_small[positions]]
        nodes = self._cluster.nodes_at(self._filtered.pool.rows[positions])
        columns = [
            (name, amount, self._offered[name][positions].tolist()) for name, amount in self.need.resources.items()
        ]
        for at, (node, distance) in enumerate(zip(nodes, self._distance[positions].tolist(), strict=True)):
            short = {name: amount - int(offered[at]) for name, amount, offered in columns if offered[at] < amount}
            yield Miss(node, short, distance)

    @Lazy
    def _nearest(self) -> Ints:
        """The start of a stable sort, without sorting the rest."""
        order = self._order
        if len(order) <= NODES_SEARCHED:
            return order.argsort(kind="stable")
        near = (order <= np.partition(order, NODES_SEARCHED - 1)[NODES_SEARCHED - 1]).nonzero()[0]
        nearest: Ints = near[order[near].argsort(kind="stable")[:NODES_SEARCHED]]
        return nearest
