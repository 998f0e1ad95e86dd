"""A placement group as a small cluster of its own, whose nodes are its bundles."""

from collections.abc import Sequence

from msgspec.structs import replace

from roomfor.model.constraints import ANYWHERE, Labels, Selector, Term
from roomfor.model.holders import Holder, Reservation, Slot
from roomfor.model.nodes import Node
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand


def bundles_of(reservation: Reservation) -> Sequence[Slot]:
    return [slot for slot in reservation.slots if slot.bundle is not None] or reservation.slots


def inside(reservation: Reservation, demands: Sequence[Demand], snapshot: Snapshot) -> Snapshot:
    slots = bundles_of(reservation)
    nodes = [
        Node(_name(slot), slot.resources, slot.unused, labels=Labels({"bundle": str(slot.bundle)})) for slot in slots
    ]
    members = [holder for holder in snapshot.holders if holder.group == reservation.id]
    return Snapshot(
        nodes=tuple(nodes),
        demands=tuple(
            replace(demand, group=None, selector=_selector(demand), fallbacks=(), rules=()) for demand in demands
        ),
        holders=tuple(_seated(members, slots)),
    )


def _name(slot: Slot) -> str:
    return slot.node if slot.bundle is None else f"bundle {slot.bundle} on {slot.node}"


def _selector(demand: Demand) -> Selector:
    return ANYWHERE if demand.bundle is None else Selector([Term("bundle", "in", (str(demand.bundle),))])


def _seated(holders: Sequence[Holder], slots: Sequence[Slot]) -> list[Holder]:
    """Ray records a member's node but not its bundle, so each takes the first bundle there whose use explains it."""
    unexplained = {slot: slot.resources - slot.unused for slot in slots}
    seated = []
    for holder in holders:
        for _ in range(holder.count):
            seats = (slot for slot in slots if slot.node == holder.node and not holder.resources - unexplained[slot])
            if (seat := next(seats, None)) is not None:
                unexplained[seat] -= holder.resources
                seated.append(replace(holder, node=_name(seat), group=None, count=1))
    return seated
