"""What closing a busy node does to the work on it. Most work runs on to its end, but not all."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from roomfor.model.nodes import Node
from roomfor.model.snapshot import Snapshot

_NODE_LABEL = "ray.io/node-id"


@dataclass(frozen=True, slots=True)
class Harm:
    kind: Literal["reservation", "pool", "pinned", "replica", "unseen"]
    name: str = ""


def harms_of_closing(snapshot: Snapshot, node: Node, *, moves_replicas: bool) -> Iterator[Harm]:
    """`moves_replicas`: this Ray's Serve takes its replicas off a closed node."""
    if snapshot.partial:
        yield Harm("unseen")
    for reservation in snapshot.reservations:
        if any(slot.node == node.name for slot in reservation.slots):
            yield Harm(
                "reservation", reservation.owner.name if reservation.owner else reservation.name or reservation.id[:12]
            )
    for holder in snapshot.holders:
        if holder.node == node.name and holder.owner is not None and "pool" in holder.owner.kind:
            yield Harm("pool", holder.owner.name)
        if holder.node == node.name and holder.kind == "replica" and not moves_replicas:
            yield Harm("replica", holder.name)
    marker = f"node:{node.address}"
    for demand in snapshot.demands:
        by_label = any(term.key == _NODE_LABEL and term.values == (node.id,) for term in demand.selector.terms)
        if by_label or (marker in demand.resources and marker in node.resources):
            yield Harm("pinned", demand.name)
