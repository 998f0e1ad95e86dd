"""Reserved containers. The replies say how much is reserved and for whom, but not where."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.model.holders import Reservation, Slot
from roomfor.model.nodes import Node
from roomfor.model.queues import Quota
from roomfor.model.resources import MEMORY, NOTHING, Limits, Resources
from roomfor.sources.yarn.applications import Application
from roomfor.sources.yarn.nodes import partition_of
from roomfor.sources.yarn.replies import MIB, by_partition, resources
from roomfor.sources.yarn.tree import Tree


class ReservedContainers(NamedTuple):
    owner: str  # an application, or the queue where applications are not known
    is_job: bool
    size: Resources
    partition: str
    containers: int


def reserved_containers(tree: Tree, applications: Sequence[Application]) -> Iterator[ReservedContainers]:
    explained = set()
    for application in applications:
        uses = by_partition(application.info.resource_info).values()
        memory = application.info.reserved_mb * MIB or sum(resources(use.reserved).of(MEMORY) for use in uses)
        for ask, asked in application.asks.items() if memory > 0 else ():
            size = ask.resources.of(MEMORY)
            if size and (count := min(memory // size, asked)):
                memory -= count * size
                explained.add(application.branch.name)
                yield ReservedContainers(application.info.id, True, ask.resources, ask.partition, count)
    for branch in tree.branches.values():
        for partition, allotment in branch.allotments.items():
            if allotment.reserved and not branch.children and branch.name not in explained:
                count = max(branch.info.reserved_containers, 1)
                mean = Resources({name: amount // count for name, amount in allotment.reserved.items()})
                yield ReservedContainers(branch.name, False, mean, partition, count)


def reserve(
    nodes: Sequence[Node], reported: Sequence[ReservedContainers], tree: Tree
) -> tuple[list[Node], list[Reservation]]:
    """A container is reserved on a node that could hold it but has no room yet, and that node then takes nothing else.

    Among such nodes the emptiest are chosen: waiting work would have filled them, were they not reserved.
    """
    left = list(nodes)
    candidates = defaultdict(list)
    for row in sorted(range(len(nodes)), key=lambda row: -nodes[row].available.of(MEMORY)):
        if nodes[row].usable:
            candidates[partition_of(nodes[row]) if tree.knows_partitions else ""].append(row)

    def suitable(size: Resources, partition: str) -> Iterator[int]:
        for row in candidates[partition]:
            if left[row] is nodes[row] and size - nodes[row].available and not size - nodes[row].resources:
                yield row

    searches: dict[tuple[Resources, str], Iterator[int]] = {}
    slots = defaultdict(list)
    for owner, is_job, size, partition, containers in reported:
        rows = searches.setdefault((size, partition), suitable(size, partition))
        for _, row in zip(range(containers), rows, strict=False):
            slots[owner, is_job].append(Slot(nodes[row].name, nodes[row].available, nodes[row].available))
            left[row] = replace(nodes[row], available=NOTHING)
    return left, [
        Reservation(
            f"reserved for {owner}",
            tuple(held),
            f"for {owner}",
            "reservation",
            owner if is_job else None,
            for_waiting=True,
        )
        for (owner, is_job), held in slots.items()
    ]


def room_beside(reported: Sequence[ReservedContainers], nodes: Sequence[Node], tree: Tree) -> dict[str, Quota]:
    """By partition. The capacity scheduler counts a reserved container as used in full, though its node lacks the room.

    The rest comes out of the cluster's total, so it can hold back a request that some other node has room for.
    """
    quotas = {}
    for partition in {containers.partition for containers in reported} if tree.kind == "capacity" and nodes else ():
        members = [node for node in nodes if node.usable and partition_of(node) == partition]
        total, free = tree.totals.get(partition, NOTHING), Resources.total((node.available, 1) for node in members)
        reserved = Resources.total((each.size, each.containers) for each in reported if each.partition == partition)
        limit = Limits({name: max(total.of(name) - amount, 0) for name, amount in reserved.items()})
        name = f"the room that reserved containers leave{f' on partition {partition}' if partition else ''}"
        quotas[partition] = Quota(name, limit, "reserved", total - free)
    return quotas
