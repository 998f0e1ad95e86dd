"""What Ray does not report, worked out from what it does."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from roomfor.model.holders import Holder
from roomfor.model.nodes import Node
from roomfor.model.resources import CPU, GPU, UNIT, Resources, from_number
from roomfor.sources.ray.reading.records import Unit
from roomfor.sources.ray.reading.state import ClusterState


def with_gpu_layout(state: ClusterState, units: Iterable[Unit]) -> tuple[Node, ...]:
    """Where actors hold every fraction, their records say what is free on each device."""
    slots = (slot for reservation in state.reservations for slot in reservation.slots)
    unlocated = {slot.node for slot in slots if slot.resources.of(GPU) % UNIT}
    shares: defaultdict[str | None, Counter[int]] = defaultdict(Counter)
    for unit in units:
        if unit.has_a_process and unit.shape.group is None and unit.shape.resources.of(GPU) % UNIT:
            name = state.node_names.get(unit.node, "")
            shares[name].update({index: from_number(GPU, share) for index, share in unit.devices})
            if not unit.devices:
                unlocated.add(name)

    def laid_out(node: Node) -> Node:
        if node.name not in shares and node.name not in unlocated:
            return node
        rests = [UNIT - taken for taken in shares[node.name].values()]
        whole, odd = divmod(node.available.of(GPU) - sum(rests), UNIT)
        # Records lag, so they count only while they agree with the node's total.
        agree = not odd and min(whole, *rests, 0) >= 0 and (whole + len(rests)) * UNIT <= node.resources.of(GPU)
        known = agree and node.name not in unlocated
        return replace(
            node, gpus_shared=True, gpu_free=(*[1.0] * whole, *(rest / UNIT for rest in rests)) if known else None
        )

    return tuple(map(laid_out, state.nodes))


def with_blocking(holders: list[Holder], state: ClusterState, parents: set[str | None]) -> list[Holder]:
    """A task that blocks in ray.get gives back its CPU, so a node's use shows whether its parents are blocked."""
    reserved = Counter[str]()
    for slot in (slot for reservation in state.reservations for slot in reservation.per_node):
        reserved[slot.node] += slot.resources.of(CPU)
    by_others, by_parents = Counter[str](), Counter[str]()
    suspects = set()
    for holder in holders:
        if holder.group is None and CPU in holder.resources:
            suspect = holder.kind == "task" and holder.id in parents
            (by_parents if suspect else by_others)[holder.node] += holder.resources[CPU] * holder.count
            suspects |= {holder.id} if suspect else set()

    def blocked(node: Node) -> bool | None:
        used = node.resources.of(CPU) - node.available.of(CPU) - reserved[node.name] - by_others[node.name]
        return {0: True, by_parents[node.name]: False}.get(used)

    verdicts = {node.name: blocked(node) for node in state.nodes if node.name in by_parents}
    return [
        replace(
            holder,
            ray=replace(holder.ray, blocked=verdicts[holder.node]),
            resources=holder.resources - Resources({CPU: holder.resources[CPU] if verdicts[holder.node] else 0}),
        )
        if holder.id in suspects
        else holder
        for holder in holders
    ]
