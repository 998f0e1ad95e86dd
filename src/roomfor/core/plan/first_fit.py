"""First fit, dearest shape first, on groups of equal nodes. Its time follows shapes, not requests."""

import numpy as np

from roomfor.core.plan.problem import GPU_COLUMN, Batch, Packing, Pattern, Problem
from roomfor.model.resources import UNIT

Devices = tuple[int, ...]


def first_fit(problem: Problem) -> Packing:
    rows = _Rows(problem)
    allowance = problem.allowance.fork()
    per_copy = np.where(problem.copies > 0, problem.cost / np.maximum(problem.copies, 1), np.inf)
    choices = per_copy.argsort(axis=1, kind="stable")
    order = np.lexsort((-problem.value, problem.piece == 0))
    for item in order.tolist():
        left = rows.fill(item, problem.wanted.item(item))
        for kind in choices[item].tolist() if left else ():
            if not left or not (copies := problem.copies.item(item, kind)):
                break
            if nodes := min(-(-left // copies), allowance.most(kind)):
                allowance.use(kind, nodes)
                left -= rows.put(rows.open(kind, nodes), item, left)
    return rows.packing()


class _Rows:
    """Groups of equal nodes. NumPy finds the few with room, and plain Python, quicker for one, fills each."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._needs = [[(column, size) for column, size in enumerate(row) if size] for row in problem.sizes.tolist()]
        self._piece, self._pieces = problem.piece.tolist(), problem.pieces.tolist()
        self._nodes: list[int] = problem.stock.tolist()
        self._patterns: list[Pattern] = [()] * len(self._nodes)
        self._devices: dict[int, Devices] = {}
        # Below the resources come two more lines: the most that is free on one GPU, and the row's offer.
        widest = problem.devices.max(axis=1, initial=0)
        self._offers = np.vstack((problem.capacity.T, widest, np.arange(len(widest))))
        self._free = np.hstack((self._offers, np.zeros((len(self._offers), 64), np.int64)))

    def fill(self, item: int, wanted: int) -> int:
        """Place what fits on the nodes that are open, and return how many are left."""
        free = self._free[:, self._problem.types : len(self._nodes)]
        fits = self._problem.allowed[item][free[-1]]
        for column, size in self._needs[item]:
            fits &= free[column] >= size
        if self._piece[item]:
            fits &= free[-2] >= self._piece[item]
        for row in fits.nonzero()[0]:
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
        offers = self._free[-1].tolist()
        return [
            Batch(offers[row], self._nodes[row], pattern, sum(0 <= free < UNIT for free in self._devices.get(row, ())))
            for row, pattern in enumerate(self._patterns)
            if pattern
        ]

    def _gpus(self, row: int) -> Devices:
        if row not in self._devices:
            self._devices[row] = tuple(filter(None, self._problem.devices[self._free.item(-1, row)].tolist()))
        return self._devices[row]

    def _detach(self, row: int, nodes: int) -> int:
        if nodes == self._nodes[row]:
            return row
        self._nodes[row] -= nodes
        return self._split(row, nodes)

    def _split(self, row: int, nodes: int) -> int:
        new = len(self._nodes)
        if new == self._free.shape[1]:
            self._free = np.hstack((self._free, self._free))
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
            left, devices = count * self._pieces[item], sorted(self._gpus(row))
            for index, free in enumerate(devices):
                taken = min(left, free // piece)
                devices[index], left = free - taken * piece, left - taken
            self._devices[row] = tuple(devices)
            self._free[-2, row] = max(devices)


def shrink(problem: Problem, packing: Packing) -> Packing:
    """Move each new node's load to the cheapest type that holds it."""
    new = [batch for batch in packing if batch.offer < problem.types]
    if not new:
        return packing
    items, counts = np.array([pair for batch in new for pair in batch.pattern]).T
    starts = np.cumsum([0, *(len(batch.pattern) for batch in new[:-1])])
    loads = np.add.reduceat(problem.sizes[items] * counts[:, None], starts)
    loads[:, GPU_COLUMN] = [batch.gpus * UNIT for batch in new]
    better = np.logical_and.reduceat(problem.allowed_types[items], starts)
    better &= problem.cost < problem.cost[[batch.offer for batch in new], None]
    for column in range(loads.shape[1]):
        better &= loads[:, column, None] <= problem.capacity[: problem.types, column]

    shrunk = [batch for batch in packing if batch.offer >= problem.types]
    allowance, by_cost = problem.spent(packing), problem.cost.argsort(kind="stable")
    for batch, kinds, movable in zip(new, better[:, by_cost], better.sum(axis=1).tolist(), strict=True):
        left = batch.nodes
        for kind in by_cost[kinds].tolist() if movable else ():
            allowance.use(batch.offer, -left)
            # Nodes that come in steps move all together, or those left behind would be paid for twice.
            moved = min(left, allowance.most(kind))
            if moved < left and allowance.types[batch.offer].step > 1:
                moved = 0
            allowance.use(kind, moved)
            if allowance.most(batch.offer) < left - moved:
                allowance.use(kind, -moved)
                moved = 0
            allowance.use(batch.offer, left := left - moved)
            shrunk += [batch._replace(offer=kind, nodes=moved)] * (moved > 0)
            if not left:
                break
        shrunk += [batch._replace(nodes=left)] * (left > 0)
    return min(shrunk, packing, key=problem.score) if any(each.step > 1 for each in allowance.types) else shrunk
