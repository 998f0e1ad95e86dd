"""The views of one snapshot that explanations try work on. Each is built when first needed."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from roomfor.core.admission.allocation import Allocation
from roomfor.core.explain.pools import Pool
from roomfor.core.placement.gangs import parts_of, place, single_node_needs
from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.placement.room import Room
from roomfor.core.plan.limits import Allowance
from roomfor.lazy import latest_remembered
from roomfor.model.constraints import Taint
from roomfor.model.holders import Holder, Reservation, Slot, held_by
from roomfor.model.nodes import Node, NodeState
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import CPU, GPU, MEMORY, NOTHING, UNIT, Resources, ceil_div
from roomfor.model.work import Demand, Gang, Need, Work

_PLENTY = 10**6


class Cluster:
    def __init__(self, allocation: Allocation, stoppable: Sequence[Holder], overhead: Mapping[str, Resources]) -> None:
        """`stoppable` may be said to be in the way. `overhead` is, by node, what is held by work that never leaves."""
        self._stoppable, self.overhead = stoppable, overhead
        self.allocation, self.snapshot = allocation, allocation.snapshot
        self.usable, self.starting = allocation.usable, allocation.starting
        out_of_service = (NodeState.DRAINING, NodeState.UNHEALTHY)
        self.ailing = [node for node in self.snapshot.nodes if node.count and node.state in out_of_service]
        self.ailing += [node for node in self.usable if node.withdrawn]
        self.room = allocation.room  # what is free after the work that fits has been given its places
        self.table, self.entry_named = self.room.table, allocation.entry_named
        self._emptied_kinds: dict[Hashable, Room] = {}
        self._last_tried_on_emptied: tuple[Work, bool] | None = None

    @cached_property
    def emptied(self) -> Room:
        """The usable nodes, once running work has ended."""
        room = self.allocation.only_ready(Room(self.table, empty=True))
        for name in {name for held in self.overhead.values() for name in held}:
            room.withhold(name, [self.overhead.get(node.name, NOTHING).of(name) for node in self.table.nodes])
        return room

    def _less_overhead(self, nodes: Iterable[Node]) -> list[Node]:
        overhead = self.overhead
        return [
            replace(node, resources=node.resources - overhead[node.name]) if node.name in overhead else node
            for node in nodes
        ]

    def fits_emptied(self, work: Work) -> bool:
        """Several causes ask this of the same work in a row, and a large gang is slow to place."""
        if self._last_tried_on_emptied is None or self._last_tried_on_emptied[0] is not work:
            self._last_tried_on_emptied = work, self._fits_emptied(work)
        return self._last_tried_on_emptied[1]

    def _fits_emptied(self, work: Work) -> bool:
        if any(need.rules for need, _ in work.members):
            return how_many(self.emptied, work) > 0
        if not isinstance(work, Demand):
            return how_many(self._emptied_as_seen_by(work), work) > 0
        # On an empty node the totals decide, which is much quicker than counting copies device by device.
        pool = self.pool(work)
        fits = np.ones(len(pool.rows), bool)
        for name, amount in work.resources.items():
            if amount > pool.least_when_empty(name):
                fits &= pool.when_empty(name) >= amount
        return bool(fits.any())

    def _emptied_as_seen_by(self, work: Work) -> Room:
        """`emptied`, with one row for nodes that this work cannot tell apart: once empty, thousands are a few kinds."""
        names = sorted(work.resources)
        keys = sorted({term.key for need, _ in work.members for selector in need.selectors for term in selector.terms})
        view = tuple(names), tuple(keys), work.tolerations
        if view not in self._emptied_kinds:
            rows = (self.table.tolerated(work.tolerations) & (self.emptied.counts > 0)).nonzero()[0]
            columns = [*map(self.emptied.free, names), *(self.table.label(key)[1] for key in keys)]
            first_of_kind: dict[tuple[int, ...], int] = {}
            counts = Counter[int]()
            for row, count, *kind in np.stack(
                [rows, *(each[rows] for each in (self.emptied.counts, *columns))], 1
            ).tolist():
                counts[first_of_kind.setdefault(tuple(kind), row)] += count
            kinds = [replace(self.table.nodes[row], count=min(count, MAX_COUNT)) for row, count in counts.items()]
            self._emptied_kinds[view] = Room.of(self._less_overhead(kinds), empty=True)
        return self._emptied_kinds[view]

    @cached_property
    def healthy(self) -> Room:
        """Every sound node that is or may be, empty."""
        return Room.of([*self._less_overhead(self.usable), *self.starting, *self._launchable], empty=True)

    @cached_property
    def anything(self) -> Room:
        """`healthy`, and the ailing nodes as if they were mended."""
        if not self.ailing:
            return self.healthy
        sound = [node for node in self.usable if not node.withdrawn]
        return Room.of(self._less_overhead([*sound, *self.starting, *self._launchable, *self.mended]), empty=True)

    @cached_property
    def mended(self) -> list[Node]:
        return [
            replace(node, resources=node.resources + node.withdrawn, available=node.available + node.withdrawn)
            for node in self.ailing
        ]

    @cached_property
    def new_nodes(self) -> Room:
        """One node of each type."""
        return Room.of([node_type.new_nodes() for node_type in self.snapshot.node_types])

    @cached_property
    def type_costs(self) -> list[NDArray[np.float64]]:
        """Sort keys for node types, least important first: size, then price, then being on offer."""
        types, sizes = self.snapshot.node_types, self.new_nodes.table
        prices = np.array([np.inf if node_type.price is None else node_type.price for node_type in types])
        refused = np.array([node_type.unavailable is not None for node_type in types], float)
        return [*(sizes.total(name).astype(float) for name in (MEMORY, CPU, GPU)), prices, refused]

    @cached_property
    def allowance(self) -> Allowance:
        """What the caps and the budget leave now. Its types are in the snapshot's order."""
        return Allowance(self.snapshot, self.snapshot.node_types)

    @cached_property
    def allowance_after_plan(self) -> Allowance:
        allowance, kinds = (
            self.allowance.fork(),
            {node_type.name: kind for kind, node_type in enumerate(self.snapshot.node_types)},
        )
        for placement in self.allocation.planned:
            if placement.type is not None:
                allowance.use(kinds[placement.type], placement.count)
        return allowance

    @cached_property
    def lasting_room(self) -> Room | None:
        """The usable nodes once all work that ends by itself has ended. None if that is all of it."""
        kept = defaultdict(list)
        for holder in self.snapshot.holders:
            if not holder.ends and holder.group is None:
                kept[holder.node].append(holder)
        if not kept:
            return None
        return Room.of(
            [replace(node, available=node.resources - held_by(kept[node.name]), gpu_free=None) for node in self.usable]
        )

    def starting_for(self, index: int) -> list[Node]:
        """The starting nodes that the plan gives to no other work."""
        counts = {node.name: node.count for node in self.starting}
        for placement in self.allocation.planned if counts else ():
            if placement.node in counts and any(hold.work != index for hold in placement.holds):
                counts[placement.node] -= placement.count
        return [replace(node, count=counts[node.name]) for node in self.starting if counts[node.name]]

    @cached_property
    def _launchable(self) -> list[Node]:
        """Of each type, the nodes that could be added if it had the cluster's cap to itself."""
        nodes = []
        for kind, node_type in enumerate(self.snapshot.node_types):
            running = self.allowance.running[kind]
            # A type whose cap is zero still counts once: the cap, not the size, is then what is reported.
            nodes.append(node_type.new_nodes(max(min(self.allowance.most_alone(kind), _PLENTY), 0 if running else 1)))
        return nodes

    @cached_property
    def resource_names(self) -> set[str]:
        return {name for node in self.anything.table.nodes for name in node.resources}

    @cached_property
    def holders_on(self) -> Mapping[str, list[Holder]]:
        """Work inside a reservation is left out: the reservation is what holds the node."""
        holders = defaultdict(list)
        for holder in self._stoppable:
            if holder.group is None and holder.resources:
                holders[holder.node].append(holder)
        return dict(holders)

    @cached_property
    def reservations_on(self) -> Mapping[str, list[tuple[Reservation, Slot]]]:
        slots = defaultdict(list)
        for reservation in self.snapshot.reservations:
            for slot in reservation.per_node:
                slots[slot.node].append((reservation, slot))
        return dict(slots)

    @cached_property
    def reserved_unused(self) -> Mapping[str, Resources]:
        return {node: Resources.total((slot.unused, 1) for _, slot in on) for node, on in self.reservations_on.items()}

    @cached_property
    def held_open_for(self) -> Mapping[str | None, list[Slot]]:
        """By job, the room that is reserved for its waiting work, and so is not taken from it."""
        slots = defaultdict[str | None, list[Slot]](list)
        for reservation in self.snapshot.reservations:
            if reservation.for_waiting and reservation.job:
                slots[reservation.job] += reservation.per_node
        return dict(slots)

    @cached_property
    def without_taint(self) -> Mapping[Taint, Mask]:
        masks: defaultdict[Taint, Mask] = defaultdict(lambda: np.ones(len(self.table.nodes), bool))
        for entry, node in enumerate(self.table.nodes):
            for taint in node.taints:
                masks[taint][entry] = False
        return dict(masks)

    def pool(self, work: Work | Need) -> Pool:
        """The rows of `room` that some part of the work may use."""
        needs = (work,) if isinstance(work, Need) else (need for need, _ in work.members)
        return self._pool(frozenset([Need(NOTHING, need.selectors, need.tolerations, need.rules) for need in needs]))

    @latest_remembered
    def _pool(self, needs: Iterable[Need]) -> Pool:
        allowed = np.logical_or.reduce([self._may_use(need) for need in needs])
        return Pool(self.room, self.emptied, (self.room.by_row(allowed) & (self.room.counts > 0)).nonzero()[0])

    def _may_use(self, need: Need) -> Mask:
        allowed = self.table.allows(need)
        for rule in need.rules:
            if rule.lasting:
                allowed = allowed & (self.emptied.left_by(rule) > 0)
        return allowed

    def node_at(self, row: int) -> Node:
        node: Node = self.table.nodes[self.room.origin.item(row)]
        return node

    def nodes_at(self, rows: Ints) -> list[Node]:
        return [self.table.nodes[entry] for entry in self.room.origin[rows].tolist()]

    def as_left(
        self, work: Work, freed: Mapping[str, Resources] | None = None, copies: int | None = None
    ) -> list[Node]:
        """For a what-if: the nodes that could matter to the work, as `room` has left them, with more freed on some.

        With `copies`, those that could matter to so many: a part that has a node for every part needs no more.
        """
        room, freed, parts = self.room, freed or {}, parts_of(work)
        most = None if copies is None else copies * sum(part.each for part in parts)
        chosen = {row for name in freed if name in self.entry_named for row in self._rows_of(self.entry_named[name])}
        for need, _ in parts:
            chosen.update(room.openings(need).rows[: None if need.rules else most].tolist())
        rows = np.array(sorted(chosen), np.int64)
        free = {name: room.free(name)[rows].tolist() for name in work.resources}
        nodes = []
        for index, (node, nodes_of_row) in enumerate(zip(self.nodes_at(rows), room.counts[rows].tolist(), strict=True)):
            left = Resources({name: amounts[index] for name, amounts in free.items()})
            more = freed.get(node.name, NOTHING)
            devices = node.gpu_free if left.of(GPU) == node.available.of(GPU) and not more.of(GPU) % UNIT else None
            if devices is not None:
                devices = tuple(sorted((*devices, *[1.0] * (more.of(GPU) // UNIT)), reverse=True))
                devices = devices[: ceil_div(node.resources.of(GPU), UNIT)]
            available = (left + more).capped(node.resources) if more else left
            count = 1 if more else nodes_of_row  # what is freed is freed on one node
            nodes.append(replace(node, available=available, gpu_free=devices, count=count))
        return nodes

    def _rows_of(self, entry: int) -> list[int]:
        return [row for row in (entry, *self._rows_split_from.get(entry, ())) if self.room.counts[row]]

    @cached_property
    def _rows_split_from(self) -> Mapping[int, list[int]]:
        rows = defaultdict(list)
        for row in range(len(self.table.nodes), len(self.room.origin)):
            rows[int(self.room.origin[row])].append(row)
        return rows


def how_many(room: Room, work: Work, wanted: int = 1) -> int:
    """How many copies, up to `wanted`, the room could take. It is left as it was."""
    if isinstance(work, Demand) and (wanted == 1 or not work.rules):
        return min(wanted, room.places(work.need))
    needs = single_node_needs(work)
    if not all(map(room.has_room, needs)):
        return 0
    if wanted == 1 and isinstance(work, Gang) and _has_a_node_for_each_bundle(room, work, needs):
        return 1
    return place(room.fork(), work, wanted)[1]


def _has_a_node_for_each_bundle(room: Room, gang: Gang, needs: Sequence[Need]) -> bool:
    """Then it fits whatever nodes the bundles choose, and no trial is needed."""
    return all(not need.rules and room.counts[room.openings(need).rows].sum() >= len(gang.bundles) for need in needs)


def hosts(room: Room, work: Work) -> Iterator[Node]:
    """The nodes that could take some part of the work, in the table's order."""
    is_host = np.zeros(len(room.table.nodes), bool)
    is_host[room.origin[room.rows_for(single_node_needs(work))]] = True
    return map(room.table.nodes.__getitem__, is_host.nonzero()[0].tolist())
