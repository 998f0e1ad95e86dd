"""A randomised greedy knapsack, run on many candidate nodes side by side. Both searches draw on it."""

import numpy as np
from numpy.typing import NDArray

from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.plan.solver.problem import GPU_COLUMN, Batch, Floats, Problem
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import UNIT

_MOST_STEPS = 48
_CALL_OVERHEAD = 30_000


class FixedRandom:
    """Evenly spread numbers in [0, 1) from a counter, so that every run takes the same path.

    NumPy's generators do not promise the same stream in their next version.
    """

    def __init__(self) -> None:
        self._next = 1

    def uniform(self, rows: int, columns: int = 1) -> NDArray[np.float32]:
        bits = np.arange(self._next, self._next + rows * columns, dtype=np.uint32)
        self._next = (self._next + rows * columns) % 2**31
        bits *= np.uint32(0x9E3779B1)
        bits ^= bits >> np.uint32(15)
        bits *= np.uint32(0x85EBCA77)
        return ((bits >> np.uint32(8)).astype(np.float32) / np.float32(2**24)).reshape(rows, columns)

    def below(self, bound: int | Ints, count: int) -> Ints:
        return np.array(self.uniform(count)[:, 0].astype(float) * bound, np.int64)


class Candidates:
    """One node of each of `offers`. Items are known by their position in `items`."""

    def __init__(self, problem: Problem, items: Ints, offers: Ints) -> None:
        self._problem, self._items, self.offers = problem, items, offers
        sizes = problem.sizes[items]
        self._columns = np.flatnonzero(sizes.any(axis=0) | (np.arange(sizes.shape[1]) == GPU_COLUMN))
        # One line for each resource. Amounts stay below 2**53, so these floats and their whole quotients are exact.
        self._sizes = sizes.T[self._columns].astype(float)
        self._free = problem.capacity[offers].T[self._columns].astype(float)
        self._piece, self._pieces = problem.piece[items], problem.pieces[items]
        self._on_gpu = bool(self._piece.any())
        self._allowed = problem.allowed_on(items, offers)
        self.devices = problem.devices[offers]
        self._widest = self.devices.max(axis=1, initial=0).astype(np.float32)
        self.counts: Ints = np.zeros((len(offers), len(items)), np.int64)
        self.work = 0  # cells computed, which is how searches bound their effort

    def put(self, rows: Ints, items: Ints, wanted: Ints, fraction: NDArray[np.float32] | None = None) -> Ints:
        """Add up to `wanted` of one item to each row; with `fraction`, only that part of what fits."""
        sizes, free = self._sizes.take(items, axis=1), self._free.take(rows, axis=1)
        most = np.floor(np.divide(free, sizes, out=np.full(free.shape, float(MAX_COUNT)), where=sizes > 0).min(axis=0))
        taken: Ints = np.minimum(most if fraction is None else np.ceil(most * fraction), wanted).astype(np.int64)
        taken *= self._allowed[rows, items]
        if self._on_gpu and len(on_gpu := self._piece[items].nonzero()[0]):
            taken[on_gpu] = self._put_on_devices(rows[on_gpu], items[on_gpu], taken[on_gpu])
        self._free[:, rows] = free - sizes * taken
        self.counts[rows, items] += taken
        self.work += _CALL_OVERHEAD + 100 * len(rows)
        return taken

    def _put_on_devices(self, rows: Ints, items: Ints, wanted: Ints) -> Ints:
        piece, pieces = self._piece[items, None], self._pieces[items]
        devices = np.sort(self.devices.take(rows, axis=0), axis=1)
        slots = (devices / piece).astype(np.int64)
        reach = slots.cumsum(axis=1)  # the fullest device is filled first
        taken: Ints = np.minimum(wanted, reach[:, -1] // pieces)
        devices -= piece * np.minimum(np.maximum((taken * pieces)[:, None] - reach + slots, 0), slots)
        self.devices[rows], self._widest[rows] = devices, devices.T.copy().max(axis=0)
        return taken

    def fill(
        self, value: Floats, left: Ints, chance: FixedRandom, *, value_noise: float, size_blindness: float = 1
    ) -> None:
        """Keep adding the item with the most value for the part of the remaining room that it takes.

        Rows differ at random: in how they weigh resources, by up to `value_noise` in how they value items, and by up to
        `size_blindness` in how far they favour the most valuable item whatever its size.
        """
        width, count = self._free.shape
        worth = (self._allowed & (self.counts < left)) * (value / value.max()).astype(np.float32)
        worth *= 1 + chance.uniform(count, len(left)) * (value_noise * chance.uniform(count))
        draws = chance.uniform(count, width + 2)
        weights = draws[:, 2:] + 0.05  # of each resource
        fraction = draws[:, 1] * 0.7 + 0.3  # of the copies that fit, taken at one step, so that patterns are mixed
        bias = draws[:, :1] ** 2 * size_blindness + 1e-6  # added to every size, which then matters less
        # Rounding to 32 bits keeps order, so this test loses nothing that fits, and `put` is exact.
        sizes, piece = self._sizes.astype(np.float32, order="C"), self._piece.astype(np.float32)
        rows = np.arange(count)
        for step in range(_MOST_STEPS):
            free = self._free.take(rows, axis=1).astype(np.float32)
            fits = np.logical_and.reduce(sizes[:, None, :] <= free[:, :, None])
            if self._on_gpu:
                fits &= piece <= self._widest[rows, None]
            worth *= fits
            room_taken = (weights[rows] / np.maximum(free.T, 1)) @ sizes
            room_taken += bias[rows]
            picks = np.divide(worth, room_taken, out=room_taken).argmax(axis=1)
            self.work += worth.size * (width + 4) // 4 + _CALL_OVERHEAD
            alive = worth[np.arange(len(rows)), picks] > 0
            if not alive.all():
                rows, picks, worth = rows[alive], picks[alive], worth[alive]
                if not len(rows):
                    return
            wanted = left[picks] - self.counts[rows, picks]
            taken = self.put(rows, picks, wanted, fraction[rows] if step < _MOST_STEPS // 2 else None)
            # An item that no longer fits, or has run out, is not picked again.
            worth[np.arange(len(rows)), picks] *= (taken > 0) & (taken < wanted)

    def shrink(self, cost: Floats) -> None:
        """Move each new node's load to the type that holds it at the lowest `cost`."""
        problem = self._problem
        rows = np.flatnonzero(self.offers < problem.types)
        if not len(rows):
            return
        offers = self.offers[rows]
        loads = np.zeros((len(rows), problem.sizes.shape[1]), np.int64)
        loads[:, self._columns] = problem.capacity[offers][:, self._columns] - self._free.T[rows]
        touched = -(-problem.capacity[offers, GPU_COLUMN] // UNIT) - (self.devices[rows] == UNIT).sum(axis=1)
        holders: Mask = problem.types_that_hold(loads, touched, touched)
        barred = (problem.copies[self._items] == 0).astype(np.float32)
        holders &= self.counts[rows].astype(np.float32) @ barred == 0
        holders[np.arange(len(rows)), offers] = True
        cheapest = np.where(holders, cost, np.inf).argmin(axis=1)
        moved = cost[cheapest] < cost[offers]
        rows, cheapest, touched = rows[moved], cheapest[moved], touched[moved]
        self.offers = self.offers.copy()
        self.offers[rows] = cheapest
        self.devices[rows] = _resized(self.devices[rows], touched, problem.capacity[cheapest, GPU_COLUMN] // UNIT)


def _resized(devices: Ints, touched: Ints, gpus: Ints) -> Ints:
    """The same partly used devices, on nodes with another number of `gpus`."""
    partial = -np.sort(-np.where(devices < UNIT, devices, 0), axis=1)
    place = np.arange(devices.shape[1])
    return np.where(place < touched[:, None], partial, UNIT * (place < gpus[:, None]))


def filled_cells(counts: Ints) -> tuple[Ints, Ints]:
    """As `counts.nonzero()`, which is several times slower."""
    rows, columns = np.divmod(np.flatnonzero(counts > 0), counts.shape[1])
    return rows, columns


def as_batch(offer: int, nodes: int, items: Ints, counts: Ints, devices: Ints) -> Batch:
    held = counts.nonzero()[0]
    pattern = tuple(zip(items[held].tolist(), counts[held].tolist(), strict=True))
    return Batch(offer, nodes, pattern, tuple(devices.tolist()))
