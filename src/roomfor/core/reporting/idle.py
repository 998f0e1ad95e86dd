"""Who holds GPUs that do nothing. A device with no reading is never idle, and none is blamed on a guess."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.model.holders import Holder
from roomfor.model.nodes import GpuActivity, Node
from roomfor.model.resources import GPU, UNIT, Amount, ceil_div
from roomfor.model.snapshot import Snapshot

_IDLE_AFTER_SECONDS = 10 * 60  # for remedies: longer than a checkpoint, or the loading of a model


class Holding(NamedTuple):
    """What one holder or reservation has on one node."""

    job: str  # its job, or its own name if it has none
    name: str
    node: str
    gpus: Amount
    age_seconds: float | None
    idle_seconds: float | None = None  # of all its GPUs. None: not known


class Unattributed(NamedTuple):
    """Held GPUs that are idle, though no job there is known to have only idle ones."""

    node: str
    gpus: int
    jobs: tuple[str, ...]  # that hold GPUs there


def devices_of(node: Node) -> Sequence[GpuActivity]:
    """DCGM's readings are preferred, since they outlast an agent's restart and may name the holder."""
    if node.gpu_activity or node.measured is None or node.measured.stale:
        return node.gpu_activity
    return [GpuActivity(gpu.idle_seconds or 0) for gpu in node.measured.gpus if gpu.utilization is not None]


def holdings(snapshot: Snapshot) -> list[Holding]:
    nodes = {node.name: node for node in snapshot.nodes}
    on_node = defaultdict(list)
    for holding in _holdings(snapshot):
        on_node[holding.node].append(holding)
    return [
        holding._replace(idle_seconds=_idle_seconds(holding, nodes[name], beside) if name in nodes else None)
        for name, beside in on_node.items()
        for holding in beside
    ]


def unattributed(
    snapshot: Snapshot, held: Sequence[Holding], seconds: float, listed: Collection[str]
) -> Iterator[Unattributed]:
    """Beyond those of the `listed` jobs. Free GPUs are idle too, and so may a new holder's be, so neither count."""
    on_node = defaultdict(list)
    for holding in held:
        on_node[holding.node].append(holding)
    for node in snapshot.nodes:
        beside = [holding for holding in on_node[node.name] if (holding.age_seconds or seconds) >= seconds]
        others = [holding for holding in beside if holding.job not in listed]
        idle = sum(device.idle_seconds >= seconds for device in devices_of(node) if not device.is_slice)
        elsewhere = node.resources.of(GPU) - sum(holding.gpus for holding in others)
        if others and (count := idle - ceil_div(elsewhere, UNIT)) > 0:
            yield Unattributed(node.name, count, tuple(dict.fromkeys(holding.job for holding in others)))


def with_idle_holders(snapshot: Snapshot) -> Snapshot:
    if not any(node.gpu_activity or node.measured for node in snapshot.nodes):
        return snapshot
    idle = {(holding.name, holding.node): holding.idle_seconds or 0 for holding in holdings(snapshot)}

    def marked(holder: Holder) -> Holder:
        seconds = idle.get((holder.key, holder.node), 0)
        known = seconds if seconds >= _IDLE_AFTER_SECONDS else None
        return holder if holder.idle_seconds == known else replace(holder, idle_seconds=known)

    return replace(snapshot, holders=tuple(map(marked, snapshot.holders)))


def _holdings(snapshot: Snapshot) -> Iterator[Holding]:
    named = {name for node in snapshot.nodes for device in node.gpu_activity for name in device.holders}
    for holder in snapshot.holders:
        if holder.group is None and holder.count and (GPU in holder.resources or holder.name in named):
            gpus = holder.resources.of(GPU) * holder.count
            yield Holding(holder.job or holder.name, holder.key, holder.node, gpus, holder.age_seconds)
    for reservation in snapshot.reservations:
        for slot in reservation.per_node:
            if GPU in slot.resources:
                job = reservation.job or reservation.name or reservation.id
                yield Holding(job, reservation.id, slot.node, slot.resources[GPU], reservation.age_seconds)


def _idle_seconds(holding: Holding, node: Node, beside: Sequence[Holding]) -> float | None:
    devices = devices_of(node)
    own = [device for device in devices if holding.name in device.holders]
    if not (own and len(own) * UNIT >= holding.gpus):
        # It has some of the cards that no other holder is known to have, so it is idle if all of those are.
        cards = [device for device in devices if not device.is_slice]
        if node.count > 1 or len(cards) * UNIT < node.resources.of(GPU) or not holding.gpus:
            return None
        whole = {other.name for other in beside if other is not holding and other.gpus >= UNIT}
        own = [card for card in cards if not whole.intersection(card.holders)]
    if not own:
        return None
    least = min(device.idle_seconds for device in own)
    return least if holding.age_seconds is None else min(least, holding.age_seconds)
