"""Packing as plain numbers, with every name, label and gang already translated away.

An item is a shape with a count. An offer is somewhere to put it: a type that may be launched (these
come first, in the allowance's order) or a group of equal nodes that are there already.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roomfor.core.node_table import Ints, Mask
from roomfor.core.plan.allowance import Allowance
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import UNIT

Floats = NDArray[np.float64]
Pattern = tuple[tuple[int, int], ...]  # what one node holds: pairs of an item and a count

GPU_COLUMN = 0


class Batch(NamedTuple):
    """Equal nodes of one offer that hold the same."""

    offer: int
    nodes: int
    pattern: Pattern
    gpus: int  # how many devices the pattern touches on a new node


Packing = list[Batch]


@dataclass(frozen=True)
class Problem:
    sizes: Ints  # item × resource
    piece: Ints  # the part of an item's GPU amount that sits on one device
    wanted: Ints
    vital: Ints  # how many of `wanted` keep a shape from starving
    allowed: list[Mask]  # for each item, the offers that it may use; equal masks are shared
    capacity: Ints  # offer × resource
    devices: Ints  # offer × GPU
    stock: Ints  # how many nodes each offer has already: 0 for a type
    cost: Floats  # for each type
    allowance: Allowance

    @property
    def types(self) -> int:
        return len(self.cost)

    @cached_property
    def pieces(self) -> Ints:
        return -(-self.sizes[:, GPU_COLUMN] // np.maximum(self.piece, 1))

    @cached_property
    def allowed_types(self) -> Mask:
        return np.array([mask[: self.types] for mask in self.allowed], bool).reshape(len(self.allowed), self.types)

    @cached_property
    def copies(self) -> Ints:
        """How many of each item one new node of each type holds."""
        return copies_on_new_nodes(self.sizes, self.piece, self.capacity[: self.types]) * self.allowed_types

    @cached_property
    def value(self) -> Floats:
        """What each item costs on the type that suits it best, if the rest of that node were well used."""
        share = np.zeros(self.copies.shape)
        for column in range(self.sizes.shape[1]):
            np.maximum(share, self.sizes[:, column, None] / np.maximum(self.capacity[: self.types, column], 1), share)
        priced: Floats = np.where(self.copies > 0, share * self.cost, np.inf).min(axis=1, initial=np.inf)
        size = (self.sizes / np.maximum(self.capacity.max(axis=0, initial=0), 1)).max(axis=1)
        # What no type holds must have the nodes that are there, so it outranks all that can be bought.
        return np.where(np.isfinite(priced), priced, (1 + size) * self.cost.max(initial=1))

    def placed(self, packing: Packing) -> Ints:
        placed = [0] * len(self.wanted)
        for batch in packing:
            for item, count in batch.pattern:
                placed[item] += count * batch.nodes
        return np.array(placed, np.int64)

    def spent(self, packing: Packing) -> Allowance:
        allowance = self.allowance.fork()
        for batch in packing:
            if batch.offer < self.types:
                allowance.use(batch.offer, batch.nodes)
        return allowance

    def score(self, packing: Packing) -> tuple[int, int, float]:
        """Lower is better: starved shapes, then requests left over, then cost."""
        placed, spent = self.placed(packing), self.spent(packing)
        cost = sum(cost * spent.launched(kind) for kind, cost in enumerate(self.cost.tolist()) if spent.used[kind])
        return int(np.maximum(self.vital - placed, 0).sum()), int((self.wanted - placed).sum()), cost


def copies_on_new_nodes(sizes: Ints, piece: Ints, capacity: Ints) -> Ints:
    """`Room.copies` for empty nodes, for all items at once."""
    copies = np.full((len(sizes), len(capacity)), MAX_COUNT)
    for column in range(sizes.shape[1]):
        users = sizes[:, column].nonzero()[0]
        size = sizes[users, column, None]
        if column == GPU_COLUMN:
            whole, part = np.divmod(capacity[:, column], UNIT)
            each = piece[users, None]
            copies[users] = (UNIT // each * whole + part // each) // -(-size // each)
        else:
            copies[users] = np.minimum(copies[users], capacity[:, column] // size)
    return copies
