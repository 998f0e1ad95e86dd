"""The one rule for whether work fits a node. Explaining, planning and `fit` all use it."""

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from roomfor.core.placement.domains import Domains
from roomfor.core.placement.node_table import Ints, Mask, NodeTable
from roomfor.model.constraints import DomainRule
from roomfor.model.nodes import Node
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import GPU, Amount
from roomfor.model.work import Need

Holds = tuple[tuple[Hashable, int], ...]


class Load(NamedTuple):
    """Equal nodes of one entry that each took `holds`: pairs of a caller's tag and a count."""

    entry: Node
    nodes: int
    holds: Holds


class Room:
    """What is left on some nodes as work is placed on trial.

    A row stands for equal nodes, and splits only when they stop being equal, so the cost of a
    placement does not depend on how many nodes or copies there are.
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

    @classmethod
    def of(cls, nodes: Sequence[Node], *, empty: bool = False, cautious: bool = False) -> Self:
        return cls(NodeTable(nodes), empty=empty, cautious=cautious)

    def fork(self) -> Self:
        fork = copy(self)
        fork.counts = self.counts.copy()
        fork._free = {resource: column.copy() for resource, column in self._free.items()}
        fork._devices = None if self._devices is None else self._devices.copy()
        fork._domains = self._domains.fork()
        fork._holds = dict(self._holds)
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
        self._free[resource] = np.full(len(self.origin), amount)

    def copies(self, need: Need) -> Ints:
        """For each row, how many copies one of its nodes could take."""
        fits: Mask = self.table.allows(need)[self.origin] & (self.counts > 0)
        for resource, amount in need.resources.items():
            fits &= self.free(resource) >= amount
        rows = fits.nonzero()[0]
        copies = np.zeros(len(fits), np.int64)
        if len(rows):
            most = np.full(len(rows), MAX_COUNT)
            for resource, amount in need.resources.items():
                np.minimum(most, self._free[resource][rows] // amount, out=most)
            size, pieces = need.gpu_pieces
            if pieces:
                np.minimum(most, (self.devices()[rows] // size).sum(axis=1) // pieces, out=most)
            for rule in need.rules:
                np.minimum(most, self.left_by(rule)[rows], out=most)
            copies[rows] = most
        return copies

    def places(self, need: Need) -> int:
        """The sum of `copies` over all nodes. In floats, since the product of two counts can overflow."""
        return int(self.copies(need).astype(float) @ self.counts)

    def take(
        self, need: Need, wanted: int, tag: Hashable = None, rank: Ints | None = None, among: Mask | None = None
    ) -> int:
        """Place up to `wanted` copies, on any node or `among` some entries, and return how many.

        Nodes fill one by one, in the table's order or by lowest `rank` (one for each of its entries).
        """
        placed = 0
        for selector in need.selectors:
            preferred = need._replace(selectors=(selector,))
            while placed < wanted and (more := self._fill(preferred, wanted - placed, tag, rank, among)):
                placed += more
                if not need.rules:  # only a rule can open room, or hold some back, within a round
                    break
        return placed

    def put(self, need: Need, row: int, tag: Hashable = None) -> None:
        """Place one copy on one node of a row where `copies` says that it fits."""
        self._use(need, np.array([self._split(row, 1)]), np.ones(1, np.int64), tag)

    def load(self, entry: int, nodes: int, needs: Iterable[tuple[Need, int, Hashable]]) -> None:
        """Put these needs, each with its count and tag, on so many untouched nodes of an entry. They must fit."""
        rows = np.array([self._split(entry, nodes)])
        for need, count, tag in sorted(needs, key=lambda each: -each[0].resources.of(GPU)):
            for rule in need.rules:
                self.left_by(rule)  # which opens the rule's domains
            size, pieces = need.gpu_pieces
            if pieces and (self.devices()[rows] // size).sum() < pieces * count:
                self.devices()[rows] = 0  # they were packed more tightly than this, so nothing is known to be free
            self._use(need, rows, np.array([count]), tag)

    def loads(self) -> list[Load]:
        """Where the tagged work went."""
        return [
            Load(self.table.nodes[self.origin[row]], int(self.counts[row]), holds)
            for row, holds in sorted(self._holds.items())
        ]

    def _fill(self, need: Need, wanted: int, tag: Hashable, rank: Ints | None, among: Mask | None) -> int:
        copies = self.copies(need)
        rows = (copies if among is None else copies * among[self.origin]).nonzero()[0]
        if not len(rows):
            return 0
        entries = self.origin[rows]
        rows = rows[np.argsort(entries if rank is None else rank[entries], kind="stable")]
        each = copies[rows]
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
        self._use(need, np.array(used_rows), np.array(used_each), tag)
        return int(share.sum())

    def _split(self, row: int, nodes: int) -> int:
        """A row that holds just `nodes` of this row's nodes."""
        if self.counts[row] == nodes:
            return row
        self.counts[row] -= nodes
        self.counts = np.append(self.counts, nodes)
        self.origin = np.append(self.origin, self.origin[row])
        self._free = {resource: np.append(free, free[row]) for resource, free in self._free.items()}
        if self._devices is not None:
            self._devices = np.vstack((self._devices, self._devices[row]))
        self._domains.split(row)
        if row in self._holds:
            self._holds[len(self.origin) - 1] = self._holds[row]
        return len(self.origin) - 1

    def _use(self, need: Need, rows: Ints, each: Ints, tag: Hashable) -> None:
        for resource, amount in need.resources.items():
            self.free(resource)[rows] -= each * amount
        if GPU in need.resources:
            size, pieces = need.gpu_pieces
            # Like Ray, fill the fullest device that has room, which keeps whole devices free.
            devices = np.sort(self.devices()[rows], axis=1)
            fit = devices // size
            taken = np.clip((each * pieces)[:, None] - (fit.cumsum(axis=1) - fit), 0, fit)
            self.devices()[rows] = devices - taken * size
        for rule in need.rules:
            self._domains.use(rule, self.origin, rows, each, self.counts[rows])
        if tag is not None:
            for row, count in zip(rows.tolist(), each.tolist(), strict=True):
                self._holds[row] = (*self._holds.get(row, ()), (tag, count))
