"""First fit, dearest shape first, on groups of equal nodes. Its time follows shapes, not requests."""

from collections.abc import Sequence

import numpy as np

from roomfor.core.placement.devices import left_on_node
from roomfor.core.placement.node_table import Ints
from roomfor.core.plan.solver.problem import Batch, Floats, Packing, Pattern, Problem

Devices = tuple[int, ...]

_TRUST_IN_SPARE_ROOM = 0.8
_SPARE_ROWS = 64
_WIDEST_GPU, _OFFER = -2, -1  # lines of `_Rows._free`, below those of the resources


def first_fit(
    problem: Problem,
    start: Sequence[Batch] = (),
    turns: Sequence[Ints] = (),
    preference: Floats | None = None,
    *,
    matching: bool = False,
) -> Packing:
    """Add all that `start` lacks, opening for each item the type with the lowest `preference`.

    Each of `turns` is an order of items. All turns but the last place only what keeps a shape from starving.
    With `matching`, an item goes first to the nodes whose free room has proportions most like its own.
    """
    rows, allowance = _Rows(problem, start), problem.spent(start)
    placed, copies = problem.placed(start).tolist(), problem.copies
    choices = (per_copy(problem, problem.cost) if preference is None else preference).argsort(axis=1, kind="stable")
    turns = turns or [dearest_first(problem)]
    for turn, order in enumerate(turns, start=1):
        targets = (problem.wanted if turn == len(turns) else problem.first_copies).tolist()
        for item in order.tolist():
            if targets[item] <= placed[item]:
                continue
            left = rows.fill(item, targets[item] - placed[item], matching)
            may_launch = allowance.workers > 0 or allowance.has_steps  # a group may have hosts to spare
            for kind in choices[item] if left and may_launch else ():
                if not left or not (each := copies.item(item, kind)):  # types that cannot hold it come last
                    break
                if nodes := min(-(-left // each), allowance.most(kind)):
                    allowance.use(kind, nodes)
                    left -= rows.put(rows.open(int(kind), nodes), item, left)
            placed[item] = targets[item] - left
    return rows.packing()


def per_copy(problem: Problem, cost: Floats) -> Floats:
    """What one copy of each item costs on a node of each type that holds nothing else."""
    return np.where(problem.copies > 0, cost / np.maximum(problem.copies, 1), np.inf)


def per_mix(problem: Problem, start: Sequence[Batch]) -> Floats:
    """As `per_copy`, less what the room left over on such a node is worth to the items that come later."""
    order, capacity = dearest_first(problem), problem.capacity[: problem.types]
    left = (problem.wanted - problem.placed(start)).astype(float)
    # For each item, the totals of all that are placed after it: each resource, and in the last column their value.
    totals = (left[:, None] * np.column_stack((problem.sizes, problem.value)))[order]
    later = np.empty_like(totals)
    later[order] = totals[::-1].cumsum(axis=0)[::-1] - totals

    # The rest is item × type.
    copies = np.maximum(np.minimum(problem.copies, left[:, None]), 1)
    nodes = np.ceil(np.maximum(left, 1)[:, None] / copies)
    share_of_later = 1 / nodes  # how much of the later work fits in the spare room of one such node
    for column in np.flatnonzero(problem.common).tolist():
        spare = capacity[:, column] - copies * problem.sizes[:, column, None]
        np.minimum(share_of_later, (spare + 1e-3) / (later[:, column, None] + 1e-9), out=share_of_later)
    own_value = (left * problem.value)[:, None] / nodes
    spare_value = _TRUST_IN_SPARE_ROOM * np.maximum(share_of_later, 0) * later[:, -1:]
    return np.where(problem.copies > 0, problem.cost / (own_value + spare_value + 1e-30), np.inf)


def dearest_first(problem: Problem) -> Ints:
    """Work that needs a GPU goes ahead, so that the rest can use what it leaves of its nodes."""
    return np.lexsort((-problem.value, problem.piece == 0, problem.copies.any(axis=1)))


class _Rows:
    """Groups of equal nodes. NumPy finds the few with room, and plain Python, quicker for one, fills each."""

    def __init__(self, problem: Problem, start: Sequence[Batch]) -> None:
        self._problem = problem
        self._needs = problem.needs
        self._piece, self._pieces = problem.piece.tolist(), problem.pieces.tolist()
        self._nodes: list[int] = problem.stock.tolist()
        self._patterns: list[Pattern] = [()] * len(self._nodes)
        self._devices: dict[int, Devices] = {}
        widest = problem.devices.max(axis=1, initial=0)
        self._has_gpu_free: list[bool] = (widest > 0).tolist()  # of each offer
        offers, columns = problem.capacity.shape
        self._free = np.empty((columns + 2, offers + _SPARE_ROWS), np.int64)
        self._free[:columns, :offers] = problem.capacity.T
        self._free[_WIDEST_GPU, :offers], self._free[_OFFER, :offers] = widest, np.arange(offers)
        for batch in start:
            self._restore(batch)

    def fill(self, item: int, wanted: int, matching: bool) -> int:
        """Place what fits on the nodes that are open, and return how many are left."""
        free = self._free[:, self._problem.types : len(self._nodes)]
        fits = free[_WIDEST_GPU] >= self._piece[item]
        for column, size in self._needs[item]:
            fits &= free[column] >= size
        rows = fits.nonzero()[0]
        rows = rows[self._problem.allowed[item][free[_OFFER, rows]]]
        if matching and len(rows) > 1:
            room = free[:_WIDEST_GPU, rows].T * self._problem.weights
            likeness = (
                room @ (self._problem.sizes[item] * self._problem.weights) / (np.linalg.norm(room, axis=1) + 1e-12)
            )
            rows = rows[np.argsort(-likeness.astype(np.float32), kind="stable")]
        for row in rows:
            wanted -= self.put(int(row) + self._problem.types, item, wanted)
            if not wanted:
                break
        return wanted

    def open(self, kind: int, nodes: int) -> int:
        return self._split(kind, nodes)

    def put(self, row: int, item: int, wanted: int) -> int:
        each = wanted
        for column, size in self._needs[item]:
            each = min(each, self._free.item(column, row) // size)
        if piece := self._piece[item]:
            each = min(each, sum([free // piece for free in self._gpus(row)]) // self._pieces[item])
        if not each:
            return 0
        if each * self._nodes[row] <= wanted:
            self._use(row, item, each)
            return each * self._nodes[row]
        filled, rest = divmod(wanted, each)
        self._use(self._detach(row, filled), item, each)
        if rest:
            self._use(self._detach(row, 1), item, rest)
        return wanted

    def packing(self) -> Packing:
        offers = self._free[_OFFER, : len(self._nodes)].tolist()
        return [
            Batch(offers[row], self._nodes[row], pattern, self._gpus(row))
            for row, pattern in enumerate(self._patterns)
            if pattern
        ]

    def _restore(self, batch: Batch) -> None:
        row = (self._split if batch.offer < self._problem.types else self._detach)(batch.offer, batch.nodes)
        for item, count in batch.pattern:
            for column, size in self._needs[item]:
                self._free[column, row] -= size * count
        self._patterns[row], self._devices[row] = batch.pattern, batch.devices
        self._free[_WIDEST_GPU, row] = max(batch.devices, default=0)

    def _gpus(self, row: int) -> Devices:
        if row not in self._devices:
            if not self._has_gpu_free[offer := self._free.item(_OFFER, row)]:
                return ()
            self._devices[row] = tuple(filter(None, self._problem.devices[offer].tolist()))
        return self._devices[row]

    def _detach(self, row: int, nodes: int) -> int:
        if nodes == self._nodes[row]:
            return row
        self._nodes[row] -= nodes
        return self._split(row, nodes)

    def _split(self, row: int, nodes: int) -> int:
        new = len(self._nodes)
        if new == self._free.shape[1]:
            self._free = np.hstack((self._free, self._free[:, : _SPARE_ROWS + new // 4]))
        self._free[:, new] = self._free[:, row]
        self._nodes.append(nodes)
        self._patterns.append(self._patterns[row])
        if row in self._devices:
            self._devices[new] = self._devices[row]
        return new

    def _use(self, row: int, item: int, count: int) -> None:
        for column, size in self._needs[item]:
            self._free[column, row] -= size * count
        self._patterns[row] += ((item, count),)
        if piece := self._piece[item]:
            self._devices[row] = devices = tuple(left_on_node(self._gpus(row), piece, count * self._pieces[item]))
            self._free[_WIDEST_GPU, row] = max(devices)
