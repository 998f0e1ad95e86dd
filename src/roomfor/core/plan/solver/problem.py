"""The problem, and what follows from it directly. The package's docstring explains the words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.plan.costs import CORES_PER_ACCELERATOR, is_unpriced_accelerator
from roomfor.core.plan.limits import Allowance
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import MAX_AMOUNT, UNIT

Floats = NDArray[np.float64]
Pattern = tuple[tuple[int, int], ...]  # what one node holds: pairs of an item and a count

GPU_COLUMN = 0
_LEAST_SHARE = 1e-6
_TYPES_PER_VIEW = 4


class Batch(NamedTuple):
    """Equal nodes of one offer that hold the same."""

    offer: int
    nodes: int
    pattern: Pattern
    devices: tuple[int, ...]  # what is still free on each GPU, at least


Packing = list[Batch]


class Score(NamedTuple):
    """Lower is better, field by field."""

    starved: int  # first copies that have no place
    left_over: int
    cost: float


@dataclass(frozen=True)
class Problem:
    sizes: Ints  # item × resource
    piece: Ints  # the part of an item's GPU amount that sits on one device
    wanted: Ints
    first_copies: Ints  # how many of `wanted` keep a shape from starving
    allowed: list[Mask]  # for each item, the offers that it may use; equal masks are shared
    capacity: Ints  # offer × resource
    devices: Ints  # offer × GPU
    stock: Ints  # how many nodes each offer has already: 0 for a type
    cost: Floats  # for each type
    allowance: Allowance

    @cached_property
    def types(self) -> int:
        return len(self.cost)

    @cached_property
    def pieces(self) -> Ints:
        return -(-self.sizes[:, GPU_COLUMN] // np.maximum(self.piece, 1))

    @cached_property
    def needs(self) -> list[list[tuple[int, int]]]:
        """For each item, pairs of a column and a size above zero."""
        needs: list[list[tuple[int, int]]] = [[] for _ in range(len(self.sizes))]
        items, columns = self.sizes.nonzero()
        for item, column, size in zip(
            *(each.tolist() for each in (items, columns, self.sizes[items, columns])), strict=True
        ):
            needs[item].append((column, size))
        return needs

    @cached_property
    def allowed_types(self) -> Mask:
        masks, mask_of = self._distinct_masks
        return masks[mask_of, : self.types]

    def allowed_on(self, items: Ints, offers: Ints) -> Mask:
        """Offer × item."""
        masks, mask_of = self._distinct_masks
        return masks[:, offers].T[:, mask_of[items]].copy()

    @cached_property
    def _distinct_masks(self) -> tuple[Mask, Ints]:
        distinct = {id(mask): mask for mask in self.allowed}
        position = {key: index for index, key in enumerate(distinct)}
        return np.array(list(distinct.values())), np.array([position[id(mask)] for mask in self.allowed])

    @cached_property
    def copies(self) -> Ints:
        """How many of each item one new node of each type holds."""
        return copies_on_new_nodes(self.sizes, self.piece, self.capacity[: self.types]) * self.allowed_types

    @cached_property
    def share(self) -> Floats:
        """The part of each type that each item takes, by its scarcest resource. Infinite where it does not fit."""
        share = np.where(self.copies > 0, _LEAST_SHARE, np.inf)
        for column, inverse in enumerate(1 / np.maximum(self.capacity[: self.types].T, 1)):
            np.maximum(share, self.sizes[:, column, None] * inverse, out=share)
        return share

    @cached_property
    def value(self) -> Floats:
        """What each item costs on the type that suits it best, if the rest of that node were well used."""
        priced: Floats = (self.share * self.cost).min(axis=1, initial=np.inf)
        if np.isfinite(priced).all():
            return priced
        # What no type holds must have the nodes that are there, so it outranks all that can be bought.
        return np.where(np.isfinite(priced), priced, (1 + self.relative_size) * self.cost.max(initial=1))

    @cached_property
    def relative_size(self) -> Floats:
        """Each item's size beside the largest nodes."""
        size: Floats = (self.sizes / np.maximum(self.capacity.max(axis=0, initial=0), 1)).sum(axis=1)
        return size

    @cached_property
    def common(self) -> Mask:
        """The resources that set how full a node is: GPUs, and those that most items ask for."""
        common: Mask = 2 * np.count_nonzero(self.sizes, axis=0) > len(self.sizes)
        common[GPU_COLUMN] = True
        return common

    @cached_property
    def weights(self) -> Floats:
        """Makes the common resources comparable, as parts of all that is wanted."""
        weights: Floats = self.common / np.maximum(self.wanted.astype(float) @ self.sizes, 1)
        return weights

    @cached_property
    def unpriced_accelerator(self) -> Mask:
        return np.array([is_unpriced_accelerator(each) for each in self.allowance.types], bool)

    def wastes_accelerators(self, packing: Sequence[Batch]) -> bool:
        """Whether an unpriced accelerator node holds only work that plain types, within their own caps, could take."""
        bought = [batch for batch in packing if batch.offer < self.types and self.unpriced_accelerator[batch.offer]]
        if not bought:
            return False
        spent = self.spent(packing)
        plain = ~self.unpriced_accelerator & [spent.under_type_cap(kind) > 0 for kind in range(self.types)]
        elsewhere = self.copies @ plain > 0
        return any(all(elsewhere[item] for item, _ in batch.pattern) for batch in bought)

    def limit_use(self, allowance: Allowance) -> Floats:
        """How hard a node of each type draws on the cluster's limits, up to 1. The cost breaks ties."""
        limit_use: Floats = np.array([allowance.share_of_limits(kind) for kind in range(self.types)])
        limit_use[self.unpriced_accelerator] *= CORES_PER_ACCELERATOR
        tie_break: Floats = _LEAST_SHARE / CORES_PER_ACCELERATOR * self.cost / self.cost.max(initial=0)
        return tie_break + limit_use / float(limit_use.max(initial=0))

    def types_to_try(self, items: Ints, left: Ints, cost: Floats) -> Ints:
        """For each of some items, a few types to try: good for it alone, or for the mix that is left."""
        if self.types <= 3 * _TYPES_PER_VIEW:
            return np.broadcast_to(np.arange(self.types), (len(items), self.types))
        copies, on_gpu = self.copies[items], self.piece > 0
        mixes = np.array([left * ~on_gpu, left * on_gpu], float) @ self.sizes
        mixes *= self.common
        # The nodes of each type that the work without GPUs, and the work with them, would take by its totals.
        nodes = (mixes[:, None] / np.maximum(self.capacity[: self.types], 1)).max(axis=2)
        views = (
            self.share[items] * cost,  # for one copy, if the rest of the node is well used
            cost / np.maximum(np.minimum(copies, left[items, None]), 1),  # for one copy, among copies of itself
            (cost * np.maximum(nodes, 1))[on_gpu[items].astype(int)],  # for all that is left, with or without GPUs
        )
        chosen, closed = [], copies == 0
        for view in views:
            chosen.append(np.where(closed, np.inf, view).argpartition(_TYPES_PER_VIEW)[:, :_TYPES_PER_VIEW])
            np.put_along_axis(closed, chosen[-1], True, axis=1)
        return np.hstack(chosen)

    def types_that_hold(self, loads: Ints, devices: Ints, pieces: Ints) -> Mask:
        """The types large enough for each load, which has so many `pieces` on so many `devices`."""
        holders: Mask = np.minimum(devices, pieces)[:, None] * UNIT <= self.capacity[: self.types, GPU_COLUMN]
        # Most columns, such as those of strict spreads, rule out no type.
        deciding = loads.max(axis=0, initial=0) > self.capacity[: self.types].min(axis=0, initial=MAX_AMOUNT)
        deciding[GPU_COLUMN] = False
        for column in deciding.nonzero()[0].tolist():
            holders &= loads[:, column, None] <= self.capacity[: self.types, column]
        return holders

    def placed(self, packing: Sequence[Batch]) -> Ints:
        placed = [0] * len(self.wanted)
        for batch in packing:
            for item, count in batch.pattern:
                placed[item] += count * batch.nodes
        return np.array(placed, np.int64)

    def spent(self, packing: Sequence[Batch]) -> Allowance:
        allowance = self.allowance.fork()
        for batch in packing:
            if batch.offer < self.types:
                allowance.use(batch.offer, batch.nodes)
        return allowance

    def score(self, packing: Sequence[Batch]) -> Score:
        placed, spent = self.placed(packing), self.spent(packing)
        cost = sum(cost * spent.launched(kind) for kind, cost in enumerate(self.cost.tolist()) if spent.used[kind])
        return Score(int(np.maximum(self.first_copies - placed, 0).sum()), int((self.wanted - placed).sum()), cost)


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
