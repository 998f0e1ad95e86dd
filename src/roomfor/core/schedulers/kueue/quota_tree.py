"""The quota and usage of ClusterQueues and cohorts, with lending and borrowing, counted as Kueue counts them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from roomfor.model.kueue import COHORT, AdmittedWorkload, Flavor, Policy
from roomfor.model.queues import Queue
from roomfor.model.resources import Amount, Amounts, Limits

FlavorResource = tuple[str, str]  # the names of a flavor and of a resource. Each such pair has its own quota
Usage = Mapping[FlavorResource, Amount]


class Admitted(NamedTuple):
    workload: AdmittedWorkload
    usage: Usage


def by_resource(amounts: Iterable[tuple[FlavorResource, Amount]]) -> Limits:
    """Summed over all flavors."""
    sums: dict[str, Amount] = {}
    for (_, resource), amount in amounts:
        sums[resource] = sums.get(resource, 0) + max(amount, 0)
    return Limits(sums)


def _by_flavor_resource(amounts: Iterable[tuple[str, Amounts]]) -> dict[FlavorResource, Amount]:
    return {(flavor, resource): amount for flavor, its_amounts in amounts for resource, amount in its_amounts.items()}


class QuotaNode:
    """A ClusterQueue or a cohort. What it does not keep for itself is pooled in its parent, and used from there."""

    def __init__(self, queue: Queue) -> None:
        self.queue, self.name, self.policy = queue, queue.name, queue.kueue.policy or Policy()
        self.flavors = flavors = queue.kueue.flavors
        self.parent: QuotaNode | None = None
        self.children: list[QuotaNode] = []
        self.admitted = [Admitted(workload, _by_flavor_resource(workload.holds)) for workload in queue.kueue.admitted]
        self.nominal = _by_flavor_resource((flavor.name, flavor.nominal) for flavor in flavors)
        self.borrowing_limit = _by_flavor_resource((flavor.name, flavor.borrowing_limit) for flavor in flavors)
        self._lending_limit = _by_flavor_resource((flavor.name, flavor.lending_limit) for flavor in flavors)
        self.quota = defaultdict(int, self.nominal)  # with what its children lend to it
        self.used = defaultdict(int, _by_flavor_resource((flavor.name, flavor.used) for flavor in flavors))

    @property
    def is_cluster_queue(self) -> bool:
        return self.queue.kueue.policy is not None

    def path_to_root(self) -> list["QuotaNode"]:
        path = [self]
        while (parent := path[-1].parent) is not None:
            path.append(parent)
        return path

    def subtree(self) -> list["QuotaNode"]:
        """Parents before their children."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes

    @cached_property
    def root(self) -> "QuotaNode":
        return self.path_to_root()[-1]

    @cached_property
    def height(self) -> int:
        return max((child.height + 1 for child in self.children), default=0)

    @cached_property
    def lendable(self) -> Limits:
        """The most that its children could borrow."""
        return by_resource((key, self.potential_available(key)) for key in list(self.root.quota))

    @cached_property
    def resource_groups(self) -> dict[str, list[Flavor]]:
        """For each resource, the flavors that offer it."""
        return {
            resource: [other for other in self.flavors if other.group == flavor.group]
            for flavor in self.flavors
            for resource in flavor.nominal
        }

    def local_quota(self, key: FlavorResource) -> Amount:
        """What its lendingLimit keeps from the cohort."""
        limit = self._lending_limit.get(key)
        return 0 if limit is None else max(self.quota[key] - limit, 0)

    def local_available(self, key: FlavorResource) -> Amount:
        return max(self.local_quota(key) - self.used[key], 0) if key in self._lending_limit else 0

    def available(self, key: FlavorResource) -> Amount:
        """What it could take now. Negative once a quota has been lowered below its use."""
        if self.parent is None:
            return self.quota[key] - self.used[key]
        available = self.parent.available(key)
        if self._lending_limit:
            available += self.local_available(key)
        limit = self.borrowing_limit.get(key)
        return available if limit is None else min(available, self.quota[key] + limit - self.used[key])

    def potential_available(self, key: FlavorResource) -> Amount:
        """What it could take if nothing ran."""
        if self.parent is None:
            return self.quota[key]
        potential = self.local_quota(key) + self.parent.potential_available(key)
        limit = self.borrowing_limit.get(key)
        return potential if limit is None else min(potential, self.quota[key] + limit)

    def borrowed(self, key: FlavorResource, more: Amount = 0) -> Amount:
        over = self.used[key] + more - self.quota[key]
        return over if over > 0 else 0

    def lender(self, key: FlavorResource, amount: Amount) -> "QuotaNode | None":
        """Itself, or the nearest cohort above, whose own quota has room for the amount."""
        for node in self.path_to_root():
            if not node.borrowed(key, amount):
                return node
            amount -= node.local_available(key)
        return None

    def add_usage(self, usage: Usage) -> None:
        for key, amount in usage.items():
            self._change_usage(key, amount)

    def remove_usage(self, usage: Usage) -> None:
        for key, amount in usage.items():
            self._change_usage(key, -amount)

    def _change_usage(self, key: FlavorResource, change: Amount) -> None:
        """A parent sees only the use beyond its child's local quota."""
        node: QuotaNode | None = self
        while node is not None:
            before = node.used[key]
            node.used[key] = before + change
            if key in node._lending_limit:
                local = node.local_quota(key)
                change = max(before + change - local, 0) - max(before - local, 0)
            node = node.parent


def quota_tree(queues: Iterable[Queue]) -> dict[str, QuotaNode]:
    nodes = {queue.name: QuotaNode(queue) for queue in queues if queue.kueue.policy or queue.kind == COHORT}
    for node in nodes.values():
        parent = nodes.get(node.queue.parent or "")
        if parent and node not in parent.path_to_root():  # a loop of cohorts is cut where it closes
            node.parent = parent
            parent.children.append(node)
    for root in [node for node in nodes.values() if node.parent is None]:
        for node in reversed(root.subtree()):
            for child in node.children:
                for key in {*child.quota, *child.used}:
                    node.quota[key] += child.quota[key] - child.local_quota(key)
                    node.used[key] += max(child.used[key] - child.local_quota(key), 0)
    return nodes
