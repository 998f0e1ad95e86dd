"""What a queue could still take: its limits, held against the nodes that it may use."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from roomfor.core.admission.queues import lineage, parents_among
from roomfor.core.placement.node_table import NodeTable
from roomfor.core.placement.usage import usage
from roomfor.core.schedulers.kueue.quota_tree import Account, accounts_of, summed
from roomfor.model.constraints import ANYWHERE, Selector
from roomfor.model.nodes import Node
from roomfor.model.queues import Queue, Share
from roomfor.model.resources import CPU, GPU, MEMORY, NOTHING, UNIT, Amounts, Limits, Resources
from roomfor.model.snapshot import Snapshot

_SCARCEST_FIRST = (GPU, MEMORY, CPU)
Selectors = tuple[Selector, ...]


@dataclass(frozen=True, slots=True)
class Headroom:
    free: Amounts  # up to its maximum, and its ancestors'
    free_guaranteed: Amounts | None
    sure_of: Amounts | None  # its guarantee, less what all guarantees together exceed the usable nodes by
    largest: Resources  # one request that could start now: the most GPUs, then memory, then CPU
    most: Resources  # of each resource alone, the most that one request could get


class Pool:
    """The usable nodes that match some selectors."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        uses = usage(nodes)
        self.total = Resources({name: use.total for name, use in uses.items()})
        self.free = Resources({name: use.free for name, use in uses.items()})
        shapes = {(node.whole_gpus_free * UNIT, node.available.of(MEMORY), node.available.of(CPU)) for node in nodes}
        self._shapes = np.array(list(shapes), np.int64).reshape(-1, len(_SCARCEST_FIRST))

    def largest(self, bounds: Amounts, step: Resources) -> list[Resources]:
        """For each of the three resources, the request with the most of it that one node could take."""
        shapes = self._shapes.copy()
        for column, name in enumerate(_SCARCEST_FIRST):
            if name in bounds:
                np.minimum(shapes[:, column], bounds[name], out=shapes[:, column])
            shapes[:, column] -= shapes[:, column] % (step.of(name) or (UNIT if name == GPU else 1))
        shapes = shapes[(shapes >= [step.of(name) for name in _SCARCEST_FIRST]).all(axis=1)]
        if not len(shapes):
            return []
        shapes = shapes[np.lexsort(shapes.T[::-1])[::-1]]
        return [Resources(dict(zip(_SCARCEST_FIRST, row, strict=True))) for row in shapes[shapes.argmax(0)].tolist()]


class Headrooms:
    def __init__(self, snapshot: Snapshot, queues: Mapping[str, Queue]) -> None:
        self._queues = queues
        self._quotas = {quota.name: quota for quota in snapshot.quotas}
        self._table = NodeTable([node for node in snapshot.nodes if node.usable and node.count])
        self._nodes_unseen = snapshot.partial and not snapshot.nodes
        self._installed = [name for name in _SCARCEST_FIRST if any(name in node.resources for node in snapshot.nodes)]
        self._pools: dict[Selectors, Pool] = {}
        self._promised: defaultdict[Selectors, Resources] = defaultdict(Resources)
        self._accounts = accounts_of(snapshot.queues)
        parents = parents_among(queues)
        for queue in queues.values():
            for selectors, share in _shares(queue).items() if queue.name not in parents and not queue.policy else ():
                self._promised[selectors] += share.guarantee or NOTHING

    def pool(self, selectors: Selectors = ()) -> Pool:
        if selectors not in self._pools:
            rows = self._table.matching(selectors or (ANYWHERE,)).nonzero()[0].tolist()
            self._pools[selectors] = Pool([self._table.nodes[row] for row in rows])
        return self._pools[selectors]

    def of(self, queue: Queue) -> Headroom:
        if account := self._accounts.get((queue.parent or "") if queue.kind == "LocalQueue" else queue.name):
            return self._of_flavors(queue, account)
        free: list[Amounts] = []
        guaranteed: list[Amounts] = []
        sure: list[Amounts] = []
        requests: list[Resources] = []
        for selectors, share in _shares(queue).items():
            pool = self.pool(selectors)
            above = (_shares(each).get(selectors) for each in lineage(queue, self._queues))
            left = Amounts.least(_left(each.maximum, each.used) for each in above if each and each.maximum is not None)
            free.append(left if self._nodes_unseen else self._within(pool.free, left))
            if share.guarantee is not None:
                unused = _left(share.guarantee, share.used)
                within = Amounts.least((unused, free[-1])) if self._nodes_unseen else self._within(free[-1], unused)
                guaranteed.append(Amounts({name: within[name] for name in within if name in unused}))
                missing = NOTHING if self._nodes_unseen else self._promised[selectors] - pool.total
                sure.append(_left(share.guarantee, missing))
            quotas = (self._quotas[name] for name in share.quotas if name in self._quotas)
            bounds = (_left(quota.limit, quota.used) for quota in quotas if not quota.overshoots)
            requests += pool.largest(
                Amounts.least((left, *bounds, Amounts(dict.fromkeys(queue.ignored, 0)))), queue.step
            )
        return _headroom(
            _added(free), _added(guaranteed) if guaranteed else None, _added(sure) if sure else None, requests
        )

    def _of_flavors(self, queue: Queue, account: Account) -> Headroom:
        """Each flavor's unused quota, with what may be borrowed, held against the nodes that have its labels."""
        members = account.subtree()
        covered = {key for each in members for key in each.nominal}
        flavors = {flavor.name: flavor for each in members for flavor in each.queue.flavors}
        is_closed = bool(queue.closed or account.queue.closed)
        free, guaranteed, requests = [], [], []
        for name, flavor in flavors.items():
            pool = self.pool((flavor.selector,) if flavor.labels else ())
            keys = [key for key in covered if key[0] == name]
            left = summed((key, 0 if is_closed else account.available(key)) for key in keys)
            free.append(left if self._nodes_unseen else Amounts.least((left, _zeros_kept(pool.free, left))))
            guaranteed.append(
                Amounts.least((free[-1], summed((key, account.quota[key] - account.used[key]) for key in keys)))
            )
            elsewhere = summed((key, account.available(key)) for key in covered if key[1] not in left)
            requests += pool.largest(Amounts({**dict.fromkeys(_SCARCEST_FIRST, 0), **elsewhere, **left}), NOTHING)
        in_all, own = _added(free), _added(guaranteed)
        if not self._nodes_unseen:  # flavors may share nodes
            on_nodes = _zeros_kept(self.pool(queue.selectors).free, in_all)
            in_all, own = Amounts.least((in_all, on_nodes)), Amounts.least((own, on_nodes))
        return _headroom(in_all, own, queue.guarantee, requests)

    def _within(self, free: Amounts, bounds: Amounts) -> Amounts:
        """Zeros stay, so that a queue with no GPU left says so."""
        names = dict.fromkeys((*self.pool().total, *self._installed) or (CPU, MEMORY))
        return Amounts({name: min(free.of(name), bounds.get(name, free.of(name))) for name in names})


def _headroom(
    free: Amounts, guaranteed: Amounts | None, sure_of: Amounts | None, requests: Sequence[Resources]
) -> Headroom:
    return Headroom(
        free,
        guaranteed,
        sure_of,
        max(requests, key=lambda request: [request.of(name) for name in _SCARCEST_FIRST], default=NOTHING),
        Resources({name: max((each.of(name) for each in requests), default=0) for name in _SCARCEST_FIRST}),
    )


def _zeros_kept(amounts: Amounts, names: Iterable[str]) -> Amounts:
    return Amounts({name: amounts.of(name) for name in names})


def _added(parts: Iterable[Amounts]) -> Amounts:
    return Amounts.total((part, 1) for part in parts)


def _shares(queue: Queue) -> dict[Selectors, Share]:
    whole = Share(ANYWHERE, queue.guarantee, queue.maximum, queue.used, queue.quotas)
    return {(share.selector,): share for share in queue.shares} or {queue.selectors: whole}


def _left(limit: Limits, used: Resources) -> Amounts:
    return Amounts({name: max(amount - used.of(name), 0) for name, amount in limit.items()})
