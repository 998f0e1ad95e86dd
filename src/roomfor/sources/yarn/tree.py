"""The queues of the capacity, fair and FIFO schedulers, in one form."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from roomfor.errors import InputError
from roomfor.model.nodes import Node
from roomfor.model.resources import MEMORY, NOTHING, UNIT, Limits, Resources
from roomfor.sources.yarn.nodes import partition_of
from roomfor.sources.yarn.replies import (
    MIB,
    PartitionCapacity,
    PartitionUse,
    QueueInfo,
    Size,
    by_partition,
    items,
    limits,
    resources,
)

ROOT = "root"
Kind = Literal["capacity", "fair", "fifo", "unknown"]


@dataclass(slots=True)
class Allotment:
    """A queue's part of one partition."""

    guarantee: Limits | None = None
    maximum: Limits | None = None
    used: Resources = NOTHING
    reserved: Resources = NOTHING
    am_limit: Size | None = None
    am_used: Resources = NOTHING
    user_am_limit: Size | None = None
    closed: bool = False  # its maximum there is 0%


@dataclass(slots=True)
class Branch:
    name: str
    parent: "Branch | None"
    info: QueueInfo
    allotments: dict[str, Allotment]  # by partition
    children: list["Branch"] = field(default_factory=list)

    def lineage(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch is not None:
            yield branch
            branch = branch.parent


class Tree:
    def __init__(self, scheduler: QueueInfo | None, nodes: Sequence[Node]) -> None:
        self.kind = _kind(scheduler)
        self.branches: dict[str, Branch] = {}
        # Only the capacity scheduler knows partitions. To the others, all nodes are in the default one.
        self.knows_partitions = self.kind in ("capacity", "unknown")
        members = defaultdict(list)
        for node in nodes:
            members[partition_of(node) if self.knows_partitions else ""].append((node.resources, int(node.usable)))
        self.totals = {partition: Resources.total(sizes) for partition, sizes in members.items()}
        self._by_short_name: defaultdict[str, list[Branch]] = defaultdict(list)
        root = (scheduler.root_queue or scheduler) if scheduler else QueueInfo()
        self.root = self._add(ROOT, None, root)
        if self.kind == "fifo":
            self._add(f"{ROOT}.default", self.root, root)
        for parent in (pending := [self.root]):
            for child in parent.info.children:
                pending.append(self._add(f"{parent.name}.{_last_part(child, parent)}", parent, child))
        for partition, allotment in self.root.allotments.items():  # the capacity scheduler leaves its root's use out
            below = (child.allotments.get(partition, Allotment()) for child in self.root.children)
            allotment.used = allotment.used or Resources.total((each.used, 1) for each in below)

    def find(self, name: str) -> Branch:
        """An application names its queue by the full path, or by the end of it. An unlisted one is added."""
        if name in self.branches:
            return self.branches[name]
        named = (each for each in self._by_short_name[name.rpartition(".")[2]] if each.name.endswith(f".{name}"))
        if known := min(named, key=lambda each: bool(each.children), default=None):
            return known
        branch = self.root
        for part in name.removeprefix(f"{ROOT}.").split("."):
            path = f"{branch.name}.{part}"
            branch = self.branches.get(path) or self._add(path, branch, QueueInfo(node_labels="*"))
        return branch

    def _add(self, name: str, parent: Branch | None, info: QueueInfo) -> Branch:
        if self.knows_partitions:
            allotments = _capacity(info, self.totals, parent is None)
        else:
            allotments = {"": _fair(info, parent is None) if self.kind == "fair" else _fifo(info)}
        branch = self.branches[name] = Branch(name, parent, info, allotments)
        self._by_short_name[name.rpartition(".")[2]].append(branch)
        if parent:
            parent.children.append(branch)
        return branch


def _kind(scheduler: QueueInfo | None) -> Kind:
    if scheduler is None:
        return "unknown"
    if scheduler.root_queue:
        return "fair"
    if scheduler.type == "fifoScheduler":
        return "fifo"
    if scheduler.type == "capacityScheduler" or scheduler.queues:
        return "capacity"
    raise InputError(
        f"The scheduler's type is {scheduler.type!r}, and its reply holds no capacity, fair or FIFO queues."
    )


def _last_part(child: QueueInfo, parent: Branch) -> str:
    if not child.queue_name:
        raise InputError(f"In the scheduler's reply, a queue under {parent.name} has no queueName.")
    return child.queue_name.removeprefix(f"{parent.name}.")


def _capacity(info: QueueInfo, totals: Mapping[str, Resources], is_root: bool) -> dict[str, Allotment]:
    listed = items(info.capacities.queue_capacities_by_partition) if info.capacities else []
    capacities = {each.partition_name or "": each for each in listed}
    # A queue's top-level figures are those of the default partition, and all that older versions give.
    top = (info.absolute_capacity, info.absolute_max_capacity, info.min_effective_capacity, info.max_effective_capacity)
    capacities.setdefault("", PartitionCapacity("", *top))
    uses = by_partition(info.resources)
    default = uses.setdefault("", PartitionUse("", info.resources_used))
    default.am_limit, default.am_used = default.am_limit or info.am_limit, default.am_used or info.am_used
    default.user_am_limit = info.user_am_limit
    labels = items(info.node_labels)
    accessible = [*totals, *capacities] if is_root or "*" in labels else labels
    # A partition in which the queue was given no capacity is left out of the reply, and is closed to it.
    unlisted = PartitionCapacity(None, 0, 0) if listed else PartitionCapacity()
    allotments = {}
    for partition in dict.fromkeys(["", *sorted(accessible), *(key for key in uses if resources(uses[key].used))]):
        capacity, use = capacities.get(partition, unlisted), uses.get(partition, PartitionUse())
        total = totals.get(partition)
        maximum = _portion(capacity.effective_max_resource, capacity.absolute_max_capacity, total)
        allotments[partition] = Allotment(
            _portion(capacity.effective_min_resource, capacity.absolute_capacity, total),
            maximum,
            resources(use.used),
            resources(use.reserved),
            use.am_limit,
            resources(use.am_used),
            use.user_am_limit,
            closed=capacity.absolute_max_capacity == 0 and not Resources(maximum),
        )
    return allotments


def _portion(effective: Size | None, percent: float | None, total: Resources | None) -> Limits | None:
    """Hadoop 3 works the amounts out, in every mode. Before it, there is only a percentage."""
    known = {}
    if total is not None and percent is not None and 0 <= percent <= 100:
        for name, amount in total.items():
            whole = MIB if name == MEMORY else UNIT
            # Java's floats give 30% as 29.999998.
            known[name] = math.floor(amount / whole * round(percent, 4) / 100 + 1e-6) * whole
    if resources(effective):
        known |= limits(effective)
    return Limits(known) if known else None


def _fair(info: QueueInfo, is_root: bool) -> Allotment:
    """Without a minimum, what a queue can count on is its steady fair share. A zero there means: not shared out."""
    guarantee = resources(info.min_resources) or resources(info.steady_fair_resources)
    return Allotment(
        Limits(guarantee) if guarantee and not is_root else None,
        limits(info.max_resources) or None,
        resources(info.used_resources) if isinstance(info.used_resources, Size) else NOTHING,
        resources(info.reserved_resources),
        info.am_max_resources,
        resources(info.am_used_resources),
    )


def _fifo(info: QueueInfo) -> Allotment:
    total = Size(info.total_node_capacity)
    return Allotment(maximum=limits(total) if resources(total) else None, used=resources(Size(info.used_node_capacity)))
