"""What an operator has told the scaler to do, or to leave alone."""

from collections.abc import Iterable
from typing import Literal

from roomfor.model.nodes import Node
from roomfor.model.record import NonNegative, Record

Order = Literal["pause_launches", "pause_removals", "drain", "keep"]


class Control(Record, frozen=True):
    order: Order
    node: str | None = None  # to drain or keep: the machine's id, or the node's name if it has none
    node_id: str | None = None  # to drain: the scheduler's id, since a fixed host may join again as a new node
    reason: str | None = None
    by: str | None = None
    at: NonNegative | None = None  # this and the next are seconds since the epoch
    until: NonNegative | None = None  # None: until it is lifted

    def names(self, node: Node) -> bool:
        if self.node_id is not None:
            return self.node_id == node.id
        return self.node is not None and self.node in (node.name, node.instance_id)


def in_force(controls: Iterable[Control], now: float) -> tuple[Control, ...]:
    return tuple(control for control in controls if control.until is None or now < control.until)
