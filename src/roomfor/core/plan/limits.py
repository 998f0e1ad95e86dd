"""How many more nodes the caps and the budget allow."""

from collections.abc import Sequence
from copy import copy
from typing import Self

from roomfor.core.plan.costs import hourly_price
from roomfor.core.plan.result import Limit
from roomfor.model.nodes import NodeType, count_by_type
from roomfor.model.snapshot import Snapshot

UNLIMITED = 2**60
_CENT_NOISE = 1e-9


class Allowance:
    """Types are known by their position. Nodes are paid for in whole steps, used or not."""

    def __init__(self, snapshot: Snapshot, types: Sequence[NodeType]) -> None:
        self.types = types
        running = count_by_type(snapshot.workers)
        self.running = [running[each.name] for each in types]
        self.has_steps = any(each.step > 1 for each in types)
        self.used = [0] * len(types)
        self.workers = UNLIMITED if snapshot.max_workers is None else snapshot.max_workers - running.total()
        self.budget = snapshot.max_usd_per_hour
        if self.budget is not None:
            self.budget -= sum((each.price or 0) * running[each.name] for each in types)

    def fork(self) -> Self:
        fork = copy(self)
        fork.used = self.used.copy()
        return fork

    def launched(self, kind: int) -> int:
        step = self.types[kind].step
        return -(-self.used[kind] // step) * step

    def most(self, kind: int) -> int:
        """How many more nodes of this type may be used."""
        node_type = self.types[kind]
        if node_type.unavailable is not None:
            return 0
        allowed = max(0, min(self.under_type_cap(kind), self.workers, self._affordable(kind)))
        return allowed - allowed % node_type.step + -self.used[kind] % node_type.step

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

    def strain(self, kind: int) -> float:
        """The part of the worker cap and of the budget that one more node takes."""
        of_budget = (self.types[kind].price or 0) / self.budget if self.budget and self.budget > 0 else 0
        return 1 / max(self.workers, 1) + of_budget

    def under_type_cap(self, kind: int) -> int:
        cap = self.types[kind].max_workers
        return UNLIMITED if cap is None else cap - self.running[kind] - self.launched(kind)

    def tightest(self, kind: int) -> tuple[int, Limit]:
        """The limit that this type meets first, and how many nodes it leaves."""
        name = self.types[kind].name
        if self.types[kind].unavailable is not None:
            return 0, Limit("unavailable", name)
        left = (
            (self.workers, Limit("max_workers")),
            (self.under_type_cap(kind), Limit("type_max_workers", name)),
            (self._affordable(kind), Limit("max_usd_per_hour")),
        )
        return min(((max(nodes, 0), limit) for nodes, limit in left), key=lambda pair: pair[0])

    def _affordable(self, kind: int) -> int:
        price = self.types[kind].price
        if self.budget is None or price == 0:
            return UNLIMITED
        # Nobody can promise that a node without a price keeps to a budget.
        return 0 if price is None else int(min((self.budget + _CENT_NOISE) / price, UNLIMITED))
