"""Busy nodes whose work would cost clearly less elsewhere, and what keeps those that cannot be emptied."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import nlargest
from typing import Literal

import numpy as np
from msgspec.structs import replace

from roomfor.core.disruption.retention import group_of, may_be_starting_on
from roomfor.core.placement.room import Room
from roomfor.core.plan import plan_capacity
from roomfor.core.plan.result import Plan
from roomfor.model.constraints import DomainRule, Selector, Toleration
from roomfor.model.facts import Fact
from roomfor.model.holders import Holder
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import CPU, GPU, MEMORY, OBJECT_STORE, UNIT, Resources, is_marker
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Need

LEAST_GAIN = 0.1  # of the price of the node that goes
# A review looks at the nodes that waste most, and plans for those that may save most: fewer in a large cluster.
_MOST_LOOKED_AT, _MOST_PLANNED, _MOST_NODES_PLANNED_OVER = 200, 20, 10_000
_TRIED_FIRST = 200
_LIMIT_PER_NODE = "node:__internal_implicit_resource_"  # how Serve states max_replicas_per_node

Blocker = Literal["unmovable", "unnamed", "reservation", "objects", "young", "minimum", "floor", "kept"]


@dataclass(frozen=True, slots=True)
class Consolidation:
    node: Node  # that would go
    holders: tuple[Holder, ...]  # that would move
    plan: Plan  # where to
    saved_usd_per_hour: float
    blocker: Blocker | None = None  # set if it must not be done
    culprit: Holder | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        """The existing nodes that would take some of the work."""
        return tuple(dict.fromkeys(each.node for each in self.plan.placements if each.node))


class Review:
    """Of one snapshot. `plan` is its own, whose placements go first.

    Work younger than `least_age` seconds stays, since most of it ends before a move could pay.
    """

    def __init__(self, snapshot: Snapshot, plan: Plan, least_age: float = 0) -> None:
        self._least_age = least_age
        self._snapshot, self._plan, self._prices = snapshot, plan, snapshot.node_prices()
        self._types = {each.name: each for each in snapshot.node_types if each.price is not None}
        self._least_price = _pricer(tuple((each.new_nodes(), each.price or 0) for each in self._types.values()))
        self.rejected: list[Node] = []  # planned for in vain
        self._towards_minimums = snapshot.towards_minimums
        self._reserved = {slot.node for each in snapshot.reservations for slot in each.slots}
        self._starting_work = may_be_starting_on(snapshot)
        self._holders: defaultdict[str, list[Holder]] = defaultdict(list)
        for holder in snapshot.holders:
            if holder.kind != "proxy":  # Serve's, which has no work of its own and leaves with its node
                self._holders[holder.node].append(holder)

    def consolidations(
        self,
        busy_with: Collection[str] = (),
        skip: Callable[[Node], bool] = lambda _: False,
        *,
        only_feasible: bool = False,
    ) -> list[Consolidation]:
        """Those that can be done come first, each counting on the ones before it. `busy_with` names nodes to leave."""
        sources = [
            node
            for node in self._snapshot.workers
            if self._may_go(node) and node.name not in busy_with and not skip(node)
        ]
        if not sources:
            return []
        if len(sources) > _MOST_LOOKED_AT:
            sources = nlargest(_MOST_LOOKED_AT, sources, key=self._wasted_usd_per_hour)
        taken = {*busy_with, *(each.node for each in self._plan.placements if each.node)}
        taken |= {node.name for node in self._snapshot.workers if not self._stays(node)}
        found = []
        for node in self._worth_planning(sources, taken):
            if only_feasible and self.blocker(node)[0] is not None:
                break
            if node.name in taken:
                continue
            if (each := self.evaluate(node, taken)) is None:
                self.rejected.append(node)
            else:
                found.append(each)
                if each.blocker is None:
                    taken |= {node.name, *each.targets}
        return sorted(found, key=lambda each: (each.blocker is not None, -each.saved_usd_per_hour))

    def evaluate(
        self, node: Node, taken: Collection[str] = (), *, may_launch: bool = True, any_gain: bool = False
    ) -> Consolidation | None:
        """None unless all its work has a place, and the gain is clear. `taken` names nodes that must not take it."""
        holders = tuple(self._holders[node.name])
        others = tuple(
            replace(each, state=NodeState.DRAINING) if each is node or each.name in taken else each
            for each in self._snapshot.nodes
        )
        types = self._snapshot.node_types
        what_if = replace(
            self._snapshot,
            nodes=others,
            node_types=tuple(
                replace(each, min_workers=0, max_workers=each.max_workers if may_launch else 0) for each in types
            ),
            demands=tuple(self._as_demands(holders)),
            gangs=(),
            floor=(),
            lifetimes=None,
        )
        plan = plan_capacity(what_if, "fast")
        if plan.unplaced or plan.usd_per_hour is None:
            return None
        # An idle or starting node would otherwise be removed, so its room is not free.
        used = {each.node for each in plan.placements}
        room_prices = [
            self._prices[each.name] for each in self._snapshot.workers if each.name in used and not self._stays(each)
        ]
        if None in room_prices:
            return None
        cost = plan.usd_per_hour + sum(filter(None, room_prices))
        price = self._prices[node.name] or 0
        if cost > price * (1 - LEAST_GAIN) and not any_gain:
            return None
        return Consolidation(node, holders, plan, round(price - cost, 6), *self.blocker(node))

    def blocker(self, node: Node) -> tuple[Blocker | None, Holder | None]:
        if any(control.names(node) for control in self._snapshot.ordered("keep")):
            return "kept", None
        if found := self.work_that_must_stay(node):
            return found
        if node.name in self._plan.floor_nodes:
            return "floor", None
        node_type = self._types.get(node.type or "")
        if node_type is not None and self._towards_minimums[node.type] <= node_type.min_workers:
            return "minimum", None
        young = next((each for each in self._holders[node.name] if (each.age_seconds or 0) < self._least_age), None)
        return ("young", young) if young else (None, None)

    def work_that_must_stay(self, node: Node) -> tuple[Blocker, Holder | None] | None:
        """Only what is known to survive is moved, so whatever the records do not account for stays."""
        holders = self._holders[node.name]
        if node.name in self._reserved:
            return "reservation", None
        if culprit := next((each for each in holders if not each.movable), None):
            return "unmovable", culprit
        unexplained = (
            node.resources - node.available - Resources.total((each.resources, each.count) for each in holders)
        )
        others = [name for name in unexplained if name != OBJECT_STORE and not is_marker(name)]
        if self._snapshot.partial or node.name in self._starting_work or others:
            return "unnamed", None
        # Replicas leave by themselves, and Ray keeps the node until its objects are done with. An actor's is ended.
        if OBJECT_STORE in unexplained and not all(each.comes_back for each in holders):
            return "objects", None
        return None

    def holders_on(self, node: Node) -> list[Holder]:
        return self._holders[node.name]

    def only_actors_are_left(self, node: Node) -> bool:
        """Nothing that would leave by itself, so that ending the machine cuts no request short."""
        return not any(
            each.comes_back or each.kind == "proxy" for each in self._snapshot.holders if each.node == node.name
        )

    def _may_go(self, node: Node) -> bool:
        alone = node.count == 1 and group_of(node) is None
        return alone and node.usable and bool(self._prices[node.name]) and bool(self._holders[node.name])

    def _stays(self, node: Node) -> bool:
        """Ray calls a node busy for a moment as it joins, and for as long as it has Serve's proxy."""
        return (
            node.usable
            and node.idle_seconds is None
            and bool(self._holders[node.name] or node.head or node.name in self._reserved)
        )

    def _worth_planning(self, sources: Sequence[Node], taken: Collection[str]) -> list[Node]:
        """A plan takes milliseconds, so each node is first priced by an estimate that takes microseconds."""
        staying = [node for node in self._snapshot.nodes if self._stays(node) and node.name not in taken]
        entries = {node.name: entry for entry, node in enumerate(staying)}
        # In a large cluster, the first few nodes mostly have room enough.
        rooms = [Room.of(staying[:most]) for most in dict.fromkeys((min(_TRIED_FIRST, len(staying)), len(staying)))]

        def lacking(node: Node, need: Need, count: int) -> int:
            for room in rooms:
                rows, each = room.openings(need)
                if (short := count - int(each[rows != entries.get(node.name, -1)].sum())) <= 0:
                    return 0
            return short

        hopes = []
        for node in sources:
            counts: dict[Need, int] = {}
            for holder in self._holders[node.name]:
                need = _need_of(holder.resources, holder.selector, holder.tolerations)
                counts[need] = counts.get(need, 0) + holder.count
            # Each size that lacks room elsewhere needs new nodes, and all together cost at least what the dearest does.
            least_cost = 0.0
            for need, count in counts.items():
                if short := lacking(node, need, count):
                    least_cost = max(least_cost, self._least_price(need, short))
            price = self._prices[node.name] or 0
            if least_cost <= price * (1 - LEAST_GAIN):
                hopes.append((self.blocker(node)[0] is not None, least_cost - price, node.name, node))
        most = min(_MOST_PLANNED, _MOST_NODES_PLANNED_OVER // len(self._snapshot.nodes) + 1)
        return [node for *_, node in sorted(hopes)[:most]]

    def _wasted_usd_per_hour(self, node: Node) -> float:
        free = [node.available.of(name) / node.resources[name] for name in (CPU, GPU, MEMORY) if name in node.resources]
        return (self._prices[node.name] or 0) * sum(free) / max(len(free), 1)

    def _as_demands(self, holders: Sequence[Holder]) -> Iterator[Demand]:
        for holder in holders:
            limits = {name: amount for name, amount in holder.resources.items() if name.startswith(_LIMIT_PER_NODE)}
            yield Demand(
                holder.name,
                holder.resources - Resources(limits),
                holder.count,
                holder.selector,
                tolerations=holder.tolerations,
                rules=tuple(self._limit_per_node(name, amount) for name, amount in limits.items()),
                job=holder.job,
            )

    def _limit_per_node(self, marker: str, amount: int) -> DomainRule:
        present: Counter[str] = Counter()
        for holder in self._snapshot.holders:
            present[holder.node] += holder.count * (marker in holder.resources)
        most = UNIT // amount
        return DomainRule(
            Fact.text(marker), room=tuple((node, most - count) for node, count in (+present).items()), default=most
        )


@lru_cache(4096)
def _need_of(resources: Resources, selector: Selector, tolerations: tuple[Toleration, ...]) -> Need:
    return Need(resources.without_markers(), (selector,), tolerations)


@lru_cache(8)
def _pricer(types: tuple[tuple[Node, float], ...]) -> Callable[[Need, int], float]:
    """Gives the least that new nodes for so many copies cost: one node, and the best price for each copy."""
    catalogue, prices = Room.of([node for node, _ in types]), np.array([price for _, price in types], float)

    @lru_cache(4096)
    def least_price(need: Need, count: int) -> float:
        copies = catalogue.copies(need)
        one_node, each = prices[copies > 0], prices[copies > 0] / copies[copies > 0]
        return float(max(one_node.min(initial=np.inf), each.min(initial=np.inf) * count))

    return least_price
