"""What the usable nodes have, use and leave free."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from roomfor.model.holders import Reservation
from roomfor.model.nodes import Node
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT, Amount, Resources, display_order, is_marker


@dataclass(frozen=True, slots=True)
class Use:
    """`used`, the unused part of `reserved`, and `free` add up to `total`."""

    total: Amount
    used: Amount
    free: Amount
    reserved: Amount
    reserved_used: Amount


def usage(nodes: Sequence[Node], reservations: Iterable[Reservation] = ()) -> dict[str, Use]:
    names = {node.name for node in nodes}
    slots = [slot for reservation in reservations for slot in reservation.per_node if slot.node in names]
    total = Resources.total((node.resources, node.count) for node in nodes)
    free = Resources.total((node.available, node.count) for node in nodes)
    reserved = Resources.total((slot.resources, 1) for slot in slots)
    unused = Resources.total((slot.unused, 1) for slot in slots)
    used, reserved_used = total - free - unused, reserved - unused
    return {
        name: Use(total[name], used.of(name), free.of(name), reserved.of(name), reserved_used.of(name))
        for name in sorted(total, key=display_order)
        if not is_marker(name)
    }


def histograms(nodes: Iterable[Node]) -> dict[str, dict[Amount, int]]:
    """Nodes by how much they have free. GPUs count as whole devices, and a node without any is under zero."""
    counts: dict[str, Counter[Amount]] = {GPU: Counter(), CPU: Counter(), MEMORY: Counter()}
    for node in nodes:
        counts[GPU][node.whole_gpus_free * UNIT] += node.count
        for name in (CPU, MEMORY):
            counts[name][node.available.of(name)] += node.count
    return {name: dict(sorted((+counter).items())) for name, counter in counts.items()}
