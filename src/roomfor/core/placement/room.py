"""The one rule for whether work fits a node. Explaining, planning and `fit` all use it."""

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from roomfor.core.placement.devices import left_on_node, left_on_nodes
from roomfor.core.placement.domains import Domains
from roomfor.core.placement.node_table import Ints, Mask, NodeTable
from roomfor.model.constraints import DomainRule
from roomfor.model.nodes import Node
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import GPU, Amount
from roomfor.model.work import Need

Holds = tuple[tuple[Hashable, int], ...]

_MOST_NEEDS_REMEMBERED, _MOST_ROWS_REMEMBERED = 1000, 250_000
_FEW_COPIES = 16  # up to here, plain Python places them sooner than NumPy starts


class Openings(NamedTuple):
    """The rows that have room for a need, and how many copies one node of each could take."""

    rows: Ints
    each: Ints


class Load(NamedTuple):
    """Equal nodes of one entry that each took `holds`: pairs of a caller's tag and a count."""

    entry: Node
    nodes: int
    holds: Holds


class Room:
    """What is left on some nodes as work is placed on trial.

    A row stands for equal nodes, and splits only when they stop being equal, so the cost of a
    placement does not depend on how many nodes or copies there are. Only its own methods may change its arrays.
    """

    def __init__(self, table: NodeTable, *, empty: bool = False, cautious: bool = False) -> None:
        """`empty`: as if all running work had ended. `cautious`: leave out GPU room that is in doubt."""
        self.table = table
        self.origin: Ints = np.arange(len(table.nodes))  # each row's entry in the table
        self.counts: Ints = table.counts.copy()
        self._empty, self._cautious = empty, cautious
        self._free: dict[str, Ints] = {}
        self._devices: Ints | None = None
        self._domains = Domains(table, empty)
        self._holds: dict[int, Holds] = {}
        self._openings: dict[Need, Openings] = {}  # forgotten at every change

    @classmethod
    def of(cls, nodes: Sequence[Node], *, empty: bool = False, cautious: bool = False) -> Self:
        return cls(NodeTable(nodes), empty=empty, cautious=cautious)

    def fork(self) -> Self:
        fork = copy(self)
        fork.counts = self.counts.copy()
        fork._free = {resource: column.copy() for resource, column in self._free.items()}
        fork._devices = None if self._devices is None else self._devices.copy()
        fork._domains = self._domains.fork()
        fork._holds, fork._openings = dict(self._holds), self._openings.copy()
        return fork

    def free(self, resource: str) -> Ints:
        if resource not in self._free:
            column = self.table.total(resource) if self._empty else self.table.available(resource)
            self._free[resource] = column[self.origin]
        return self._free[resource]

    def devices(self) -> Ints:
        """For each row, what is free on each GPU."""
        if self._devices is None:
            self._devices = self.table.devices(self._empty, self._cautious)[self.origin]
        return self._devices

    def left_by(self, rule: DomainRule) -> Ints:
        """For each row, how many more copies the rule lets its domain take."""
        return self._domains.room(rule, self.origin)

    def holds(self, row: int) -> Holds:
        return self._holds.get(row, ())

    def grant(self, resource: str, amount: Amount) -> None:
        """Give every node `amount` of a made-up resource, to limit what one node takes."""
        self._free[resource], self._openings = np.full(len(self.origin), amount), {}

    def withhold(self, resource: str, amounts: Sequence[Amount]) -> None:
        """Take so much off each row."""
        self._free[resource], self._openings = self.free(resource) - amounts, {}

    def resize(self, rows: int | slice, nodes: int) -> None:
        """Let each of these rows stand for so many nodes."""
        self.counts[rows], self._openings = nodes, {}

    def by_row(self, of_entries: Mask) -> Mask:
        """A mask over the table's entries, as one over the rows."""
        return of_entries if len(self.origin) == len(of_entries) else of_entries[self.origin]

    def openings(self, need: Need) -> Openings:
        if (found := self._openings.get(need)) is None:
            if len(self._openings) >= min(_MOST_NEEDS_REMEMBERED, _MOST_ROWS_REMEMBERED // (len(self.origin) + 1)):
                self._openings = {}
            found = self._openings[need] = self._find_openings(need)
        return found

    def has_room(self, need: Need) -> bool:
        return len(self.openings(need).rows) > 0

    def rows_for(self, needs: Sequence[Need]) -> Ints:
        """Those that have room for any of the needs."""
        if len(needs) == 1:
            return self.openings(needs[0]).rows
        has_room = np.zeros(len(self.origin), bool)
        for need in needs:
            has_room[self.openings(need).rows] = True
        return has_room.nonzero()[0]

    def copies(self, need: Need) -> Ints:
        """For each row, how many copies one of its nodes could take."""
        rows, each = self.openings(need)
        copies = np.zeros(len(self.origin), np.int64)
        copies[rows] = each
        return copies

    def places(self, need: Need) -> int:
        """The sum of `copies` over all nodes. In floats, since the product of two counts can overflow."""
        rows, each = self.openings(need)
        return int(each.astype(float) @ self.counts[rows]) if len(rows) else 0

    def take(
        self, need: Need, wanted: int, tag: Hashable = None, rank: Ints | None = None, among: Mask | None = None
    ) -> int:
        """Place up to `wanted` copies, on any node or `among` some entries, and return how many.

        Nodes fill one by one, in the table's order or by lowest `rank` (one for each of its entries).
        """
        placed = 0
        for selector in need.selectors:
            preferred = need._replace(selectors=(selector,)) if len(need.selectors) > 1 else need
            while placed < wanted and (more := self._fill(preferred, wanted - placed, tag, rank, among)):
                placed += more
                if not need.rules:  # only a rule can open room, or hold some back, within a round
                    break
        return placed

    def put(self, need: Need, row: int, tag: Hashable = None) -> None:
        """Place one copy on one node of a row where `copies` says that it fits."""
        self._use_row(need, self._split(row, 1), 1, tag)

    def load(self, entry: int, nodes: int, needs: Iterable[tuple[Need, int, Hashable]]) -> None:
        """Put these needs, each with its count and tag, on so many untouched nodes of an entry. They must fit."""
        row = self._split(entry, nodes)
        for need, count, tag in sorted(needs, key=lambda each: -each[0].resources.of(GPU)):
            for rule in need.rules:
                self.left_by(rule)  # which opens the rule's domains
            if GPU in need.resources:
                size, pieces = need.gpu_pieces
                if sum([free // size for free in self.devices()[row].tolist()]) < pieces * count:
                    self.devices()[row] = 0  # they were packed more tightly than this, so nothing is known to be free
            self._use_row(need, row, count, tag)

    def loads(self) -> list[Load]:
        """Where the tagged work went."""
        return [
            Load(self.table.nodes[self.origin[row]], int(self.counts[row]), holds)
            for row, holds in sorted(self._holds.items())
        ]

    def _find_openings(self, need: Need) -> Openings:
        fits: Mask = self.counts > 0
        fits &= self.by_row(self.table.allows(need))
        for resource, amount in need.resources.items():
            fits &= self.free(resource) >= amount
        rows = fits.nonzero()[0]
        if not len(rows):
            return Openings(rows, rows)
        bounds = [self._free[resource][rows] // amount for resource, amount in need.resources.items()]
        bounds += [self.left_by(rule)[rows] for rule in need.rules]
        size, pieces = need.gpu_pieces
        if pieces:
            bounds.append((self.devices()[rows] // size).sum(axis=1) // pieces)
        each = np.minimum(reduce(np.minimum, bounds), MAX_COUNT) if bounds else np.full(len(rows), MAX_COUNT)
        if pieces or need.rules:
            rows, each = rows[each > 0], each[each > 0]
        return Openings(rows, each)

    def _fill(self, need: Need, wanted: int, tag: Hashable, rank: Ints | None, among: Mask | None) -> int:
        rows, each = self.openings(need)
        if among is not None:
            chosen = among[self.origin[rows]]
            rows, each = rows[chosen], each[chosen]
        if not len(rows):
            return 0
        entries = self.origin[rows]
        order = (entries if rank is None else rank[entries]).argsort(kind="stable")
        if wanted <= _FEW_COPIES and not need.rules:
            return self._fill_in_turn(need, wanted, tag, Openings(rows[order[:wanted]], each[order[:wanted]]))
        return self._fill_at_once(need, wanted, tag, Openings(rows[order], each[order]))

    def _fill_in_turn(self, need: Need, wanted: int, tag: Hashable, openings: Openings) -> int:
        left = wanted
        for row, each in zip(openings.rows.tolist(), openings.each.tolist(), strict=True):
            nodes = self.counts.item(row)
            if filled := min(nodes, left // each):
                self._use_row(need, self._split(row, filled), each, tag)
                left -= filled * each
            if left and filled < nodes:
                self._use_row(need, self._split(row, 1), left, tag)
                left = 0
            if not left:
                break
        return wanted - left

    def _fill_at_once(self, need: Need, wanted: int, tag: Hashable, openings: Openings) -> int:
        rows, each = openings
        share = np.minimum(each * self.counts[rows], wanted)
        for rule in need.rules:
            if rule.gathers and rule.label is None:  # one node takes them all, however many its row stands for
                share = np.minimum(share, each)
            share = self._domains.clip(rule, self.origin[rows], share)
        share = np.clip(wanted - (share.cumsum() - share), 0, share)

        even = share == each * self.counts[rows]
        used_rows, used_each = rows[even].tolist(), each[even].tolist()
        for position in (~even & (share > 0)).nonzero()[0]:
            filled, rest = divmod(int(share[position]), int(each[position]))
            for nodes, count in ((filled, int(each[position])), (1, rest)):
                if nodes and count:
                    used_rows.append(self._split(int(rows[position]), nodes))
                    used_each.append(count)
        self._use_rows(need, np.array(used_rows), np.array(used_each), tag)
        return int(share.sum())

    def _split(self, row: int, nodes: int) -> int:
        """A row that holds just `nodes` of this row's nodes."""
        if self.counts[row] == nodes:
            return row
        self.counts[row] -= nodes
        self.counts, self.origin = _with_copy_of(self.counts, row), _with_copy_of(self.origin, row)
        self.resize(-1, nodes)
        self._free = {resource: _with_copy_of(free, row) for resource, free in self._free.items()}
        if self._devices is not None:
            self._devices = _with_copy_of(self._devices, row)
        self._domains.split(row)
        if row in self._holds:
            self._holds[len(self.origin) - 1] = self._holds[row]
        return len(self.origin) - 1

    def _use_row(self, need: Need, row: int, count: int, tag: Hashable) -> None:
        if need.rules:
            self._use_rows(need, np.array([row]), np.array([count]), tag)
            return
        self._openings = {}
        for resource, amount in need.resources.items():
            self.free(resource)[row] -= count * amount
        if GPU in need.resources:
            (size, pieces), devices = need.gpu_pieces, self.devices()
            devices[row] = left_on_node(devices[row].tolist(), size, count * pieces)
        if tag is not None:
            self._holds[row] = (*self._holds.get(row, ()), (tag, count))

    def _use_rows(self, need: Need, rows: Ints, each: Ints, tag: Hashable) -> None:
        self._openings = {}
        for resource, amount in need.resources.items():
            self.free(resource)[rows] -= each * amount
        if GPU in need.resources:
            (size, pieces), devices = need.gpu_pieces, self.devices()
            devices[rows] = left_on_nodes(devices[rows], size, each * pieces)
        for rule in need.rules:
            self._domains.use(rule, self.origin, rows, each, self.counts[rows])
        if tag is not None:
            for row, count in zip(rows.tolist(), each.tolist(), strict=True):
                self._holds[row] = (*self._holds.get(row, ()), (tag, count))


def _with_copy_of(column: Ints, row: int) -> Ints:
    return np.concatenate((column, column[row : row + 1]))
