"""The one decision of which waiting work gets which room. `why`, `fit`, `queues` and `plan` all read it.

It is made in two steps. `allocate` gives out the room on ready nodes in turn, as far as quotas admit.
The planner then packs the rest onto starting and new nodes, and `Allocation.after` takes that in.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np

from roomfor.core.admission.maxima import Maxima
from roomfor.core.admission.order import turn
from roomfor.core.admission.quotas import QuotaUsage
from roomfor.core.placement.gangs import place, single_node_needs
from roomfor.core.placement.loads import Placement, Tag, as_holds, occupy, whole_copies
from roomfor.core.placement.node_order import staying_first
from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.placement.room import Room
from roomfor.model.holders import Holder
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import CPU, GPU, MEMORY
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Work

_NODES_NAMED = 5
_MOST_CHECKED = 500  # nodes × entries


class Grant(NamedTuple):
    """Copies of one entry that have been given room."""

    copies: int
    nodes: tuple[Node, ...]
    uncertain: bool = False  # it counts on shared GPUs whose per-device use is not known


class Eviction(NamedTuple):
    """How one copy gets its room by preempting."""

    node: str
    victims: tuple[Holder, ...]
    under_way: bool = False


_NO_GRANT = Grant(0, ())


def same_case(work: Work) -> Hashable:
    """Entries that are equal in this fit the same places, and meet the same obstacles."""
    if isinstance(work, Gang):
        return work
    return (
        work.need,
        work.quotas,
        work.charge,
        (work.owner, work.ancestors),
        work.priority,
        bool(work.unmodelled),
        work.scheduler_fields,
    )


class Allocation:
    """Work is known by its position in Snapshot.work.

    A scheduler with rules of its own overrides the methods from `turn` to `preempt`.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        maxima = Maxima(snapshot)
        self.work = {index: maxima.bound(work) for index, work in self._in_turn()}
        self.quotas = QuotaUsage(
            [*snapshot.quotas, *maxima.quotas]
        )  # charged for every copy that has a place of any kind
        self.usable = [node for node in snapshot.nodes if node.count and node.usable]
        self.starting = [node for node in snapshot.nodes if node.count and node.state is NodeState.STARTING]
        self.on_ready: dict[int, Grant] = {}
        self.on_starting: dict[int, Grant] = {}
        self.evictions: dict[int, list[Eviction]] = {}  # one for each copy that gets its room by preempting
        self.on_new: Counter[int] = Counter()  # copies that the plan launches nodes for
        self.planned: Sequence[Placement] = ()
        self._offered: set[int] = set()  # those that have had their turn on ready nodes

    def turn(self, work: Work) -> tuple[float, ...]:
        """A sort key: lower is offered room first."""
        return turn(work)

    def before_turn(self, work: Work) -> None:
        """Take out of `room` what the scheduler keeps from this work for the sake of other work."""

    def takes_room(self, work: Work) -> bool:
        """False if room that it fits should still be offered to the work behind it."""
        return True

    def may_preempt(self, work: Work) -> bool:
        return False

    def preempt(self, work: Work, wanted: int) -> list[Eviction]:
        """Make room for up to `wanted` copies by evicting running work."""
        return []

    def _in_turn(self) -> list[tuple[int, Work]]:
        waiting = [(index, work) for index, work in enumerate(self.snapshot.work) if work.count and work.wants_a_node]
        if self.snapshot.node_types:  # so that a plan does not depend on the order in which work is listed
            waiting.sort(key=lambda entry: entry[1].name)
        return sorted(waiting, key=lambda entry: self.turn(entry[1]))

    @cached_property
    def room(self) -> Room:
        """What is left on ready nodes. Starting nodes are in its table, with a count of zero."""
        return self.only_ready(Room.of(self.usable + self.starting))

    def only_ready(self, room: Room) -> Room:
        """A new room over the same table, with its starting nodes taken out."""
        room.resize(slice(len(self.usable), None), 0)
        return room

    @cached_property
    def entry_named(self) -> dict[str, int]:
        return {node.name: entry for entry, node in enumerate(self.room.table.nodes)}

    def left(self, index: int) -> int:
        """The copies that have no place on a node that is ready or starting."""
        granted = self.on_ready.get(index, _NO_GRANT).copies + self.on_starting.get(index, _NO_GRANT).copies
        return self.work[index].count - granted - len(self.evictions.get(index, ()))

    def placements(self) -> list[Placement]:
        """Of the copies on ready nodes."""
        return [
            Placement(nodes, as_holds(cast("Iterable[tuple[Tag, int]]", tagged), self.work), node=entry.name)
            for entry, nodes, tagged in (self.room.loads() if self.on_ready else ())
        ]

    def is_doubtful(self, work: Work) -> bool:
        """Room that seems to be there for it may not be, so a scaler does not count on that room."""
        in_doubt = GPU in work.resources and self._any_gpu_layout_unknown
        return work.passed_over or not self.takes_room(work) or bool(work.failed_on) or not work.resources or in_doubt

    def give_out(self, indexes: Iterable[int]) -> None:
        """Offer these entries the room on ready nodes, one after another."""
        no_room: set[Hashable] = set()
        for index in indexes if self.usable else ():
            self._offered.add(index)
            work, left = self.work[index], self.work[index].count - self.on_ready.get(index, _NO_GRANT).copies
            if not left or index in self.evictions or (case := same_case(work)) in no_room:
                continue
            self.before_turn(work)
            # A copy that is charged already, for a node to come, takes no further quota by starting now.
            charged = self.on_new[index] + self.on_starting.get(index, _NO_GRANT).copies
            if not (admitted := charged + self.quotas.admits(work, left - charged)):
                continue
            if placed := self._give(index, admitted):
                self.quotas.charge(work, max(placed - charged, 0))
                self._release(index, min(placed, charged))
            if evicting := self.preempt(work, admitted - charged - placed):
                self.evictions[index] = evicting
                self.quotas.charge(work, len(evicting))
            # Only a spread gains room as other work is placed.
            if not (placed or evicting) and isinstance(work, Demand) and not work.rules:
                no_room.add(case)

    def give_out_what_is_sure(self) -> None:
        self.give_out(index for index, work in self.work.items() if not self.is_doubtful(work))

    def is_neglected_by(self, placements: Sequence[Placement]) -> bool:
        """Whether a free packing leaves room on ready nodes that waiting work would take at once.

        The check costs as much as a large packing does, and there a missed scrap of room matters little.
        """
        if self._offered or not self.usable or not self.work or len(self.usable) * len(self.work) > _MOST_CHECKED:
            return False
        ready = {node.name for node in self.usable}
        packed = whole_copies((placement for placement in placements if placement.node in ready), self.work)
        grants = self.after(placements).on_ready
        return any(grants[index].copies > packed[index] and not self.is_doubtful(self.work[index]) for index in grants)

    def after(self, placements: Sequence[Placement]) -> Self:
        """A copy that has taken in a plan's placements, which include this allocation's own."""
        later = copy(self)
        later.quotas, later.room, later.planned = self.quotas.fork(), self.room.fork(), placements
        later.on_ready, later.on_starting, later.on_new = dict(self.on_ready), {}, Counter()
        later._offered, later.evictions = set(self._offered), dict(self.evictions)
        later._take_in(placements)
        later.give_out(index for index in self.work if index not in self._offered)
        return later

    def _take_in(self, placements: Sequence[Placement]) -> None:
        placed = whole_copies(placements, self.work)
        for index, copies in placed.items():
            self.quotas.charge(self.work[index], copies - self.on_ready.get(index, _NO_GRANT).copies)
        nodes = {node.name: node for node in self.room.table.nodes}
        existing = [each for each in placements if each.node is not None]
        self._take_in_ready([each for each in existing if nodes[str(each.node)].usable], placed)

        awaited: defaultdict[int, dict[str, Node]] = defaultdict(dict)
        for placement in existing:
            if not (node := nodes[str(placement.node)]).usable:
                for hold in placement.holds:
                    awaited[hold.work][node.name] = node
        on_existing = whole_copies(existing, self.work) if awaited else Counter()
        for index, starting in awaited.items():
            if (copies := on_existing[index] - (self.work[index].count - self.left(index))) > 0:
                self.on_starting[index] = Grant(copies, tuple(starting.values()))
        self.on_new = +Counter(
            {index: self.left(index) - (self.work[index].count - copies) for index, copies in placed.items()}
        )

    def _take_in_ready(self, on_ready: Sequence[Placement], placed: Counter[int]) -> None:
        """For work that the planner was free to pack. None of it is a gang, unless its GPUs were in doubt."""
        copies = whole_copies(on_ready, self.work)
        further = {
            index
            for index, count in copies.items()
            if index not in self._offered and (count == placed[index] or not isinstance(self.work[index], Gang))
        }
        if not further:
            return
        hosts: defaultdict[int, list[Node]] = defaultdict(list)
        self.room = self.only_ready(Room(self.room.table))
        for placement in on_ready:
            holds = tuple(hold for hold in placement.holds if hold.work in further or hold.work in self.on_ready)
            entry = self.entry_named[str(placement.node)]
            if holds:
                occupy(self.room, entry, Placement(placement.count, holds), self.work)
            for index in further.intersection(hold.work for hold in holds):
                hosts[index].append(self.room.table.nodes[entry])
        for index, nodes in hosts.items():
            self.on_ready[index] = Grant(copies[index], tuple(dict.fromkeys(nodes[:_NODES_NAMED])))

    def _give(self, index: int, wanted: int) -> int:
        work, room = self.work[index], self.room
        needs = single_node_needs(work)
        if not all(map(room.has_room, needs)):
            return 0
        rows = room.rows_for(needs)
        entries = room.origin[rows]
        sure = None  # the places on nodes whose GPUs are not in doubt, if any are
        if GPU in work.resources and (in_doubt := self._gpu_layout_unknown[entries]).any():
            places = (sum(map(room.copies, needs)) * room.counts)[rows]
            sure = float(places[~in_doubt].astype(float).sum())
        if self.takes_room(work):
            self.room, placed = place(room, work, wanted, index, self._rank)
        else:
            placed = place(room.fork(), work, wanted)[1]
        if placed:
            uncertain = sure is not None and (isinstance(work, Gang) or sure < placed)
            nodes = {entry: room.table.nodes[entry] for entry in entries[:_NODES_NAMED].tolist()}
            earlier = self.on_ready.get(index, _NO_GRANT)
            self.on_ready[index] = Grant(earlier.copies + placed, earlier.nodes or tuple(nodes.values()), uncertain)
        return placed

    def _release(self, index: int, copies: int) -> None:
        """So many copies no longer need a node that is to come: first one that is starting, then a new one."""
        if copies and (grant := self.on_starting.pop(index, None)):
            if grant.copies > copies:
                self.on_starting[index] = grant._replace(copies=grant.copies - copies)
            copies = max(copies - grant.copies, 0)
        self.on_new[index] -= copies

    @cached_property
    def _gpu_layout_unknown(self) -> Mask:
        return np.array([node.gpu_layout_unknown for node in self.room.table.nodes], bool)

    @cached_property
    def _any_gpu_layout_unknown(self) -> bool:
        return bool(self._gpu_layout_unknown.any())

    @cached_property
    def _rank(self) -> Ints | None:
        """Where nodes are bought and removed, the fullest go first. Elsewhere they go in the source's order."""
        if not self.snapshot.node_types:
            return None
        nodes = self.room.table.nodes
        free = zip(*(self.room.table.available(name).tolist() for name in (GPU, CPU, MEMORY)), strict=True)
        keys = [(*amounts, node.name) for amounts, node in zip(free, nodes, strict=True)]
        fullest = [nodes[entry] for entry in sorted(range(len(nodes)), key=keys.__getitem__)]
        position = {node.name: place for place, node in enumerate(staying_first(fullest, self.snapshot))}
        return np.array([position[node.name] for node in nodes])


def allocate(snapshot: Snapshot, rules: type[Allocation] = Allocation) -> Allocation:
    allocation = rules(snapshot)
    if not snapshot.node_types:
        allocation.give_out(allocation.work)
    elif not _may_be_packed_freely(allocation):
        allocation.give_out_what_is_sure()
    return allocation


def _may_be_packed_freely(allocation: Allocation) -> bool:
    """Where nothing says who is first, the planner may share out the ready nodes in the cheapest way.

    Not with a gang, though: room that was set aside for one that also needs a new node would be taken meanwhile.
    """
    waiting = allocation.work.values()
    has_no_order = len(waiting) > 1 and len(set(map(allocation.turn, waiting))) == 1
    return has_no_order and not any(isinstance(work, Gang) for work in waiting)
