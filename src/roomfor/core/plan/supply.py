"""Where work may go: the nodes that are there, and the types that may be launched."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import Self, cast

import numpy as np
from msgspec.structs import replace

from roomfor.core.placement.gangs import parts_of, place
from roomfor.core.placement.loads import Hold, Placement, Tag, occupy
from roomfor.core.placement.node_table import Mask, NodeTable
from roomfor.core.placement.room import Room
from roomfor.core.plan.costs import weigh
from roomfor.core.plan.limits import UNLIMITED, Allowance
from roomfor.core.plan.result import Limit
from roomfor.model.nodes import Node, NodeState
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import CPU, Resources
from roomfor.model.work import Demand, Gang, Need, Work


def spans_nodes(work: Work) -> bool:
    """Whether a copy on one node changes what other nodes may take, which only `Room` can follow."""
    return isinstance(work, Demand) and any(
        rule.label is not None or rule.levels or rule.gathers for rule in work.rules
    )


class Supply:
    """`room` has an entry for each of the `nodes`, for each type that the plan has ordered already, and for each type.

    The last have a count of zero. Masks cover offers: each type, then each row of `room` that has nodes.
    """

    def __init__(self, nodes: Sequence[Node], allowance: Allowance, *, empty: bool = False) -> None:
        """`empty`: as if nothing ran on the nodes."""
        self.allowance = allowance.with_whole_groups()
        ordered = [
            replace(each.new_nodes(allowance.launched(kind)), state=NodeState.STARTING)
            for kind, each in enumerate(allowance.types)
            if allowance.used[kind]
        ]
        # A floor is met by new nodes first, so that it holds as few idle ones as it can.
        entries = [*ordered, *nodes] if empty else [*nodes, *ordered]
        self._existing = range(len(ordered), len(entries)) if empty else range(len(nodes))
        self.cost = np.array(weigh(allowance.types))
        self.catalogue = Room.of([each.new_nodes() for each in allowance.types], empty=empty)
        self.launchable: Mask = np.array([self.allowance.most(kind) > 0 for kind in range(len(self.cost))], bool)
        self.room = Room(NodeTable([*entries, *self.catalogue.table.nodes]), empty=empty, cautious=True)
        self.room.resize(slice(len(entries), None), 0)
        self.first_type = len(entries)
        self._avoiding: dict[Resources, list[int]] = {}
        for kind, node_type in enumerate(allowance.types):
            for shape in node_type.avoid:
                self._avoiding.setdefault(shape, []).append(kind)
        self.unsuited: Mapping[Resources, list[int]] = {}  # for each size of request, types that it would strand
        self._masks: dict[Hashable, Mask] = {}

    def fork(self) -> Self:
        fork = copy(self)
        fork.room, fork._masks = self.room.fork(), {}
        return fork

    def occupy(self, placements: Sequence[Placement], work: Mapping[int, Work]) -> None:
        """Take out the room that was given to other work before."""
        entries = {self._place_of(entry): entry for entry in range(self.first_type if placements else 0)}
        for each in placements:
            occupy(self.room, entries[each.type, each.node], each, work)

    def placement(self, entry: int, nodes: int, holds: tuple[Hold, ...]) -> Placement:
        return Placement(nodes, holds, *self._place_of(entry))

    def _place_of(self, entry: int) -> tuple[str | None, str | None]:
        """As a placement names it: by a type, or else by a node."""
        node = self.room.table.nodes[entry]
        return (None, node.name) if entry in self._existing else (node.type, None)

    def could_hold(self, work: Work) -> bool:
        """Whether each of its parts has somewhere to go, if it had the supply to itself."""
        return all(self.types_for(work, need).any() or self.room.places(need) >= each for need, each in parts_of(work))

    def only_fits_existing(self, work: Work) -> bool:
        return self.first_type > 0 and not any(self.types_for(work, part.need).any() for part in parts_of(work))

    def place_gang(self, index: int, gang: Gang) -> int:
        self.room, copies = place(self.room, gang, gang.count, index)
        return copies

    def place_spanning(self, index: int, demand: Demand) -> tuple[int, dict[int, int]]:
        """How many go on existing nodes, and how many its rules would then allow on each type."""
        room, first_type = self.room, self.first_type
        # The types stand in as nodes for this one trial, after the existing nodes and in order of cost.
        for kind in self.types_for(demand, demand.need).nonzero()[0].tolist():
            room.resize(first_type + kind, min(self.allowance.most(kind), MAX_COUNT))
        rank = np.concatenate((np.arange(first_type), first_type + self.cost.argsort().argsort()))
        placed = room.take(demand.need, demand.count, (index, None), rank, self._entries_for(demand, demand.need))
        on_types: Counter[int] = Counter()
        for row in ((room.origin >= first_type) & (room.counts > 0)).nonzero()[0].tolist():
            held = sum(count for tag, count in room.holds(row) if tag == (index, None))
            on_types[int(room.origin[row]) - first_type] += held * int(room.counts[row])
            room.resize(row, 0)
        return placed - on_types.total(), +on_types

    def placed_directly(self, row: int) -> list[tuple[Tag, int]]:
        """All that `occupy`, `place_gang` and `place_spanning` put on a row."""
        return list(cast("Sequence[tuple[Tag, int]]", self.room.holds(row)))

    def allowed(self, work: Work, need: Need) -> Mask:
        """The offers that one part of the work may use. To be asked once nothing more is placed directly."""
        # For most work only labels and taints decide, so thousands of shapes share one mask.
        depends_on_size = len(need.selectors) > 1 or not need.resources or self._avoided(work, need)
        key = (need if depends_on_size else (need.selectors, need.tolerations), work.passed_over, work.failed_on)
        if key not in self._masks:
            if depends_on_size:
                types = self.types_for(work, need)
            else:
                types = self.launchable & self.catalogue.table.allows(need)
            entries = self.room.table.allows(need) & self._entries_for(work, need)
            self._masks[key] = np.concatenate((types, entries[self.room.origin[self.room.counts > 0]]))
        return self._masks[key]

    def limit(self, work: Work, spent: Allowance) -> Limit | None:
        """What stops the launch that would start more of this work, if any launch would."""
        of_each_part: list[tuple[int, Limit]] = []
        for need, each in parts_of(work) if len(self.cost) else ():
            kinds, avoided = self._holding(need).nonzero()[0], self._avoided(work, need)
            of_each_type = [
                (0, Limit("avoided", spent.types[kind].name)) if kind in avoided else spent.tightest(kind)
                for kind in kinds[self.cost[kinds].argsort(kind="stable")].tolist()
            ]
            if of_each_type:  # the type that allows most, and of equals a limit that binds the whole cluster
                of_each_part.append(max(of_each_type, key=lambda option: (option[0], option[1].type is None)))
            elif isinstance(work, Demand) or self.room.places(need) < each:
                return None
        nodes, limit = min(of_each_part, key=lambda option: option[0], default=(UNLIMITED, None))
        most_needed = len(work.bundles) if isinstance(work, Gang) else 1
        return limit if nodes < most_needed else None

    def types_for(self, work: Work, need: Need, launchable: Mask | None = None) -> Mask:
        """The types that hold one part of the work, under the first selector that any launchable type satisfies."""
        for selector in need.selectors:
            kinds = self._holding(need._replace(selectors=(selector,)))
            kinds &= self.launchable if launchable is None else launchable
            kinds[self._avoided(work, need)] = False
            if kinds.any():
                break
        return kinds

    def _avoided(self, work: Work, need: Need) -> list[int]:
        kinds = self._avoiding.get(need.resources, [])
        if isinstance(work, Demand):
            kinds = kinds + self.unsuited.get(need.resources, [])
        if work.failed_on:
            return kinds + [kind for kind, each in enumerate(self.allowance.types) if each.name in work.failed_on]
        return kinds

    def _holding(self, need: Need) -> Mask:
        holding: Mask = self.catalogue.copies(need) > 0
        return holding if need.resources else holding & (self.catalogue.table.total(CPU) > 0)

    def _entries_for(self, work: Work, need: Need) -> Mask:
        """Those on which it can be expected to start, if it fits."""
        table = self.room.table
        # Ray starts nothing on a node without CPUs unless it asks for something there.
        usable = np.ones(len(table.nodes), bool) if need.resources else table.total(CPU) > 0
        if work.passed_over:
            usable[: self.first_type] &= ~table.ready[: self.first_type]
        if work.failed_on:
            usable &= [node.type not in work.failed_on for node in table.nodes]
        return usable
