"""A ResourceManager's replies, whole or in part, gathered. Where two speak of one thing, the later wins."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec import UNSET

from roomfor.model.constraints import ANYWHERE, Selector
from roomfor.model.resources import CPU, Resources
from roomfor.sources.yarn.applications import UNFINISHED, Application
from roomfor.sources.yarn.calculator import counts_only_memory
from roomfor.sources.yarn.nodes import in_partition, pooled, read_nodes
from roomfor.sources.yarn.quotas import Quotas
from roomfor.sources.yarn.replies import Reply, items
from roomfor.sources.yarn.reservations import reserve, reserved_containers, room_beside
from roomfor.sources.yarn.tree import Tree

Found = TypeVar("Found")


def last(values: Iterable[Found | None]) -> Found | None:
    return next((value for value in reversed(list(values)) if value is not None), None)


class Reading:
    def __init__(self, replies: Sequence[Reply]) -> None:
        self.replies = replies
        self.has_nodes = any(reply.nodes is not UNSET for reply in replies)
        self.has_apps = any(reply.apps is not UNSET for reply in replies)
        self.metrics = last(reply.cluster_metrics for reply in replies)
        newest = {info.id: reply for reply in replies for info in reply.node_list}
        self.infos = [info for reply in replies for info in reply.node_list if newest[info.id] is reply]
        self.nodes = read_nodes(self.infos)
        if self.metrics and not (self.has_nodes or self.infos):
            self.nodes = pooled(self.metrics)
        scheduler = last(reply.scheduler.scheduler_info for reply in replies if reply.scheduler)
        self.tree = tree = Tree(scheduler, self.nodes)
        apps = {info.id: info for reply in replies for info in reply.app_list}.values()
        self.applications = [
            Application.read(info, tree.find(info.queue))
            for info in sorted(apps, key=lambda info: info.started_time)
            if info.state in UNFINISHED
        ]
        if not tree.root.children:
            tree.find("default")
        self.ignored = (CPU,) if counts_only_memory(tree, self.infos, self.nodes, self.applications) else ()
        self.quotas = Quotas(tree, self.applications, self.ignored)
        partitions = {key for branch in tree.branches.values() for key in branch.allotments}
        partitions |= {ask.partition for each in self.applications for ask in each.asks}
        self.partitioned = tree.knows_partitions and any(partitions)
        labels = (label for reply in replies for label in items(reply.node_label_info))
        self.lenders = tuple(in_partition(label.name) for label in labels if not label.exclusivity)
        self.reserved = [
            each._replace(size=self.counted(each.size)) for each in reserved_containers(tree, self.applications)
        ]
        self.room_left = room_beside(self.reserved, self.nodes, tree)
        self.nodes, self.reservations = reserve(self.nodes, self.reserved, tree)

    def counted(self, size: Resources) -> Resources:
        return size.only(lambda name: name not in self.ignored) if self.ignored else size

    def selector(self, partition: str) -> Selector:
        return in_partition(partition) if self.partitioned else ANYWHERE
