"""What each queue could still take: its limits, held against the nodes that it may use."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from roomfor.core.admission.queues import all_queues, lineage
from roomfor.core.placement.node_table import NodeTable
from roomfor.core.placement.usage import usage
from roomfor.lazy import Lazy, remembered
from roomfor.model.constraints import ANYWHERE, Selector
from roomfor.model.nodes import Node
from roomfor.model.queues import Queue
from roomfor.model.resources import CPU, GPU, MEMORY, NOTHING, UNIT, Amounts, Limits, Resources, display_order
from roomfor.model.snapshot import Snapshot

SCARCEST_FIRST = (GPU, MEMORY, CPU)
Selectors = tuple[Selector, ...]


class Headroom(NamedTuple):
    free: Amounts  # up to its maximum, and its ancestors'
    free_guaranteed: Amounts | None
    sure_of: Amounts | None  # its guarantee, less what all guarantees together exceed the usable nodes by
    largest: Resources  # one request that could start now: the most GPUs, then memory, then CPU
    most: Resources  # of each resource alone, the most that one request could get

    @classmethod
    def of_parts(
        cls, free: Amounts, guaranteed: Amounts | None, sure_of: Amounts | None, requests: Sequence[Resources]
    ) -> "Headroom":
        largest = max(requests, key=lambda request: [request.of(name) for name in SCARCEST_FIRST], default=NOTHING)
        most = {name: max((request.of(name) for request in requests), default=0) for name in SCARCEST_FIRST}
        return cls(free, guaranteed, sure_of, largest, Resources(most))


class Share(NamedTuple):
    """What a queue may take of one set of nodes."""

    guarantee: Limits | None
    maximum: Limits | None
    used: Resources
    quotas: tuple[str, ...]


class Starvation(NamedTuple):
    short: Resources  # what the queue waits for and is guaranteed, but is not free for it
    borrowers: tuple[tuple[str, Resources], ...]  # over their guarantee in the scarcest of that, the furthest first


class NodeSet:
    """The usable nodes that match some selectors."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        uses = usage(nodes)
        self.total = Resources({name: use.total for name, use in uses.items()})
        self.free = Resources({name: use.free for name, use in uses.items()})
        shapes = {(node.whole_gpus_free * UNIT, node.available.of(MEMORY), node.available.of(CPU)) for node in nodes}
        self._shapes = np.array(list(shapes), np.int64).reshape(-1, len(SCARCEST_FIRST))

    def largest(self, bounds: Amounts, step: Resources = NOTHING) -> list[Resources]:
        """For each of the three resources, the request with the most of it that one node could take."""
        shapes = self._shapes.copy()
        for column, name in enumerate(SCARCEST_FIRST):
            if name in bounds:
                np.minimum(shapes[:, column], bounds[name], out=shapes[:, column])
            shapes[:, column] -= shapes[:, column] % (step.of(name) or (UNIT if name == GPU else 1))
        shapes = shapes[(shapes >= [step.of(name) for name in SCARCEST_FIRST]).all(axis=1)]
        if not len(shapes):
            return []
        shapes = shapes[np.lexsort(shapes.T[::-1])[::-1]]
        return [Resources(dict(zip(SCARCEST_FIRST, row, strict=True))) for row in shapes[shapes.argmax(0)].tolist()]


class QueueTree:
    """A snapshot's queues, where each has one guarantee and one maximum. A scheduler may count in its own way."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.queues = all_queues(snapshot)
        self.parents = {queue.parent for queue in self.queues.values()}
        self.nodes_unseen = snapshot.partial and not snapshot.nodes
        self._quotas = {quota.name: quota for quota in snapshot.quotas}
        self._table = NodeTable([node for node in snapshot.nodes if node.usable and node.count])
        self._installed = [name for name in SCARCEST_FIRST if any(name in node.resources for node in snapshot.nodes)]

    def is_leaf(self, queue: Queue) -> bool:
        """The figures of all leaves add up to the cluster's."""
        return queue.name not in self.parents

    def shares(self, queue: Queue) -> dict[Selectors, Share]:
        """By sets of nodes that do not overlap."""
        return {queue.selectors: Share(queue.guarantee, queue.maximum, queue.used, queue.quotas)}

    def largest_requests(self, queue: Queue, nodes: NodeSet, bounds: Amounts) -> list[Resources]:
        return nodes.largest(bounds)

    def headroom(self, queue: Queue) -> Headroom:
        free: list[Amounts] = []
        guaranteed: list[Amounts] = []
        sure: list[Amounts] = []
        requests: list[Resources] = []
        for selectors, share in self.shares(queue).items():
            nodes = self.nodes(selectors)
            above = filter(None, (self.shares(ancestor).get(selectors) for ancestor in lineage(queue, self.queues)))
            left = Amounts.least(_left(each.maximum, each.used) for each in above if each.maximum is not None)
            free.append(left if self.nodes_unseen else self._within(nodes.free, left))
            if share.guarantee is not None:
                unused = _left(share.guarantee, share.used)
                within = Amounts.least((unused, free[-1])) if self.nodes_unseen else self._within(free[-1], unused)
                guaranteed.append(Amounts({name: within[name] for name in within if name in unused}))
                missing = NOTHING if self.nodes_unseen else self._promised.get(selectors, NOTHING) - nodes.total
                sure.append(_left(share.guarantee, missing))
            quotas = (self._quotas[name] for name in share.quotas if name in self._quotas)
            bounds = (_left(quota.limit, quota.used) for quota in quotas if not quota.overshoots)
            requests += self.largest_requests(queue, nodes, Amounts.least((left, *bounds)))
        return Headroom.of_parts(
            added(free), added(guaranteed) if guaranteed else None, added(sure) if sure else None, requests
        )

    def over_guarantee(self, queue: Queue) -> Resources:
        """A resource that a guarantee leaves out is not shared out, so no amount of it is too much."""
        guarantee = queue.guarantee or NOTHING
        return queue.used.only(lambda name: name in guarantee) - guarantee

    def starvation(self, queue: Queue, asked: Mapping[str, int], room: Headroom) -> Starvation | None:
        if queue.guarantee is None or room.free_guaranteed is None:
            return None
        owed = Resources(asked).capped(Resources(queue.guarantee) - queue.used)
        return starved_of(owed - room.free_guaranteed, self._borrowed)

    def competing_leaves(self) -> list[Queue]:
        """Those whose guarantees are promises of the same nodes."""
        return [queue for queue in self.queues.values() if queue.name not in self.parents]

    @remembered
    def nodes(self, selectors: Selectors) -> NodeSet:
        rows = self._table.matching(selectors or (ANYWHERE,)).nonzero()[0].tolist()
        return NodeSet([self._table.nodes[row] for row in rows])

    @Lazy
    def _promised(self) -> Mapping[Selectors, Resources]:
        promised: defaultdict[Selectors, Resources] = defaultdict(Resources)
        for queue in self.competing_leaves():
            for selectors, share in self.shares(queue).items():
                promised[selectors] += share.guarantee or NOTHING
        return promised

    @Lazy
    def _borrowed(self) -> Mapping[str, Resources]:
        return {queue.name: over for queue in self.competing_leaves() if (over := self.over_guarantee(queue))}

    def _within(self, free: Amounts, bounds: Amounts) -> Amounts:
        """Zeros stay, so that a queue with no GPU left says so."""
        names = dict.fromkeys((*self.nodes(()).total, *self._installed) or (CPU, MEMORY))
        return Amounts({name: min(free.of(name), bounds.get(name, free.of(name))) for name in names})


def starved_of(short: Resources, borrowed: Mapping[str, Resources]) -> Starvation | None:
    if not short:
        return None
    scarcest = GPU if GPU in short else min(short, key=display_order)
    holding = [(name, Resources({scarcest: over[scarcest]})) for name, over in borrowed.items() if scarcest in over]
    holding.sort(key=lambda borrower: -borrower[1][scarcest])
    return Starvation(short, tuple(holding))


def added(parts: Iterable[Amounts]) -> Amounts:
    return Amounts.total((part, 1) for part in parts)


def _left(limit: Limits, used: Resources) -> Amounts:
    return Amounts({name: max(amount - used.of(name), 0) for name, amount in limit.items()})
