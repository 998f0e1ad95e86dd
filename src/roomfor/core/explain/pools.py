"""The nodes that some work may use, as the work that fits has left them. Thousands of entries share a few pools."""

import numpy as np
from numpy.typing import NDArray

from roomfor.core.placement.node_table import Ints, Mask
from roomfor.core.placement.room import Room
from roomfor.lazy import Lazy, remembered
from roomfor.model.resources import GPU, UNIT, Amount, Resources


class Pool:
    """Some `rows` of a room that no longer changes. Each array has an element for each of them."""

    def __init__(self, room: Room, emptied: Room, rows: Ints) -> None:
        self._room, self._emptied, self.rows = room, emptied, rows

    @Lazy
    def counts(self) -> NDArray[np.float64]:
        """In floats, since the product of a count and an amount can overflow."""
        return self._room.counts[self.rows].astype(float)

    def nodes(self, chosen: Mask) -> int:
        return int(np.count_nonzero(chosen) if self._one_node_a_row else self.counts @ chosen)

    @remembered
    def offered(self, resource: str, in_one_piece: bool) -> NDArray[np.float64]:
        """What is free. Of GPUs `in_one_piece`, only what one request could get: whole devices, or the rest of one."""
        return (self._largest_gpu_request() if in_one_piece and resource == GPU else self._free(resource)).astype(float)

    def free_in_total(self, resources: Resources) -> Resources:
        """Of each of these resources."""
        return Resources({name: self._free_in_total(name) for name in resources})

    def installed(self, resources: Resources) -> Resources:
        return Resources({name: self._installed(name) for name in resources})

    @Lazy
    def _one_node_a_row(self) -> bool:
        return bool((self.counts == 1).all())

    def _largest_gpu_request(self) -> Ints:
        devices = self._room.devices()[self.rows]
        largest: Ints = np.maximum((devices == UNIT).sum(axis=1) * UNIT, devices.max(axis=1, initial=0))
        return largest

    def _free(self, resource: str) -> Ints:
        return self._room.free(resource)[self.rows]

    @remembered
    def when_empty(self, resource: str) -> Ints:
        return self._emptied.free(resource)[self._room.origin[self.rows]]

    @remembered
    def most_on_one_node(self, resource: str) -> Amount:
        return int(self.offered(resource, True).max(initial=0))

    @remembered
    def least_when_empty(self, resource: str) -> Amount:
        return int(self.when_empty(resource).min()) if len(self.rows) else 0

    @remembered
    def _free_in_total(self, resource: str) -> Amount:
        return int(self._free(resource) @ self.counts)

    @remembered
    def _installed(self, resource: str) -> Amount:
        return int(self._room.table.total(resource)[self._room.origin[self.rows]] @ self.counts)
