"""How many more nodes the caps and the budget allow."""

from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace

from roomfor.core.plan.costs import hourly_price
from roomfor.core.plan.result import Limit
from roomfor.model.nodes import NodeType, count_by_type
from roomfor.model.snapshot import Snapshot

UNLIMITED = 2**60
_CENT_NOISE = 1e-9


class Allowance:
    """The one place where caps and the budget are worked out. Types are known by their position in `types`.

    Nodes are paid for in whole groups of their type's `step`, so more may be launched than are used.
    """

    def __init__(self, snapshot: Snapshot, types: Sequence[NodeType]) -> None:
        self.types = types
        workers = snapshot.workers
        running = count_by_type(workers)
        self.running = [running[each.name] for each in types]
        self._paused = bool(snapshot.ordered("pause_launches"))
        self._running_in_all = running.total()
        self.has_steps = any(each.step > 1 for each in types)
        self.used = [0] * len(types)
        self.workers = UNLIMITED if snapshot.max_workers is None else snapshot.max_workers - running.total()
        self.budget = snapshot.max_usd_per_hour
        if self.budget is not None:
            prices = snapshot.node_prices()
            # A machine whose type has left the config, and whose price was never seen, counts as the dearest type.
            dearest = max((each.price or 0 for each in types), default=0)
            for node in workers:
                price = prices[node.name]
                self.budget -= node.count * (dearest if price is None and node.retired else price or 0)

    def fork(self) -> Self:
        fork = object.__new__(type(self))  # several times as quick as `copy`
        fork.__dict__.update(self.__dict__)
        fork.used = self.used.copy()
        return fork

    def capped(self, kind: int, nodes: int) -> Self:
        """A copy that allows at most so many more nodes of one type."""
        fork = self.fork()
        cap = self.running[kind] + self.launched(kind) + min(nodes, self.under_type_cap(kind))
        fork.types = [*self.types[:kind], replace(self.types[kind], max_workers=cap), *self.types[kind + 1 :]]
        return fork

    def with_whole_groups(self) -> Self:
        """A copy in which every node that is launched counts as used."""
        fork = self.fork()
        fork.used = [self.launched(kind) for kind in range(len(self.types))]
        return fork

    def launched(self, kind: int) -> int:
        return self.types[kind].in_whole_groups(self.used[kind])

    def launches(self) -> dict[str, int]:
        return {each.name: self.launched(kind) for kind, each in enumerate(self.types) if self.used[kind]}

    def most(self, kind: int) -> int:
        """How many more nodes of this type may be used."""
        node_type = self.types[kind]
        if self._paused or node_type.unavailable is not None:
            return 0
        allowed = max(0, min(self.under_type_cap(kind), self.workers, self._affordable(kind)))
        if node_type.step == 1:
            return allowed
        whole_groups = allowed // node_type.step
        launched_but_unused = self.launched(kind) - self.used[kind]
        return whole_groups * node_type.step + launched_but_unused

    def most_alone(self, kind: int) -> int:
        """How many more nodes of this type the worker caps would allow, once those of other types had gone."""
        others = self._running_in_all - self.running[kind]
        return min(self.under_type_cap(kind), self.workers + others)

    def use(self, kind: int, nodes: int) -> None:
        """A negative number gives nodes back."""
        before = self.launched(kind)
        self.used[kind] += nodes
        more = self.launched(kind) - before
        self.workers -= more
        if self.budget is not None:
            self.budget -= more * (self.types[kind].price or 0)

    def price(self) -> float | None:
        return hourly_price((each, self.launched(kind)) for kind, each in enumerate(self.types) if self.used[kind])

    def share_of_limits(self, kind: int) -> float:
        """The part of the worker cap and of the budget that one more node takes."""
        of_budget = (self.types[kind].price or 0) / self.budget if self.budget and self.budget > 0 else 0
        return 1 / max(self.workers, 1) + of_budget

    def under_type_cap(self, kind: int) -> int:
        cap = self.types[kind].max_workers
        return UNLIMITED if cap is None else cap - self.running[kind] - self.launched(kind)

    def tightest(self, kind: int) -> tuple[int, Limit]:
        """The limit that this type meets first, and how many nodes it leaves."""
        node_type = self.types[kind]
        if self._paused:
            return 0, Limit("paused")
        if node_type.unavailable is not None:
            return 0, Limit("unavailable", node_type.name)
        left = (
            (self.workers, Limit("max_workers")),
            (self.under_type_cap(kind), Limit("type_max_workers", node_type.name)),
            (self._affordable(kind), Limit("max_usd_per_hour")),
        )
        nodes, limit = min(((max(nodes, 0), limit) for nodes, limit in left), key=lambda pair: pair[0])
        return nodes - nodes % node_type.step, limit

    def shortfalls(self, kind: int, nodes: int) -> list[tuple[Limit, float]]:
        """Each limit that so many more nodes would pass, and by how much: in nodes, or in USD per hour."""
        node_type = self.types[kind]
        over: list[tuple[Limit, float]] = [
            (Limit("type_max_workers", node_type.name), nodes - self.under_type_cap(kind)),
            (Limit("max_workers"), nodes - self.workers),
        ]
        if self.budget is not None and node_type.price:
            over.append((Limit("max_usd_per_hour"), nodes * node_type.price - self.budget))
        return [(limit, excess) for limit, excess in over if excess > _CENT_NOISE]

    def _affordable(self, kind: int) -> int:
        price = self.types[kind].price
        if self.budget is None or price == 0:
            return UNLIMITED
        # Nobody can promise that a node without a price keeps to a budget.
        return 0 if price is None else int(min((self.budget + _CENT_NOISE) / price, UNLIMITED))
