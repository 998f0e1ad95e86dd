"""What ending some holders would do to the room on a node: to its resources, and to what rules allow there."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from roomfor.core.placement.node_table import Ints, NodeTable
from roomfor.lazy import remembered
from roomfor.model.constraints import DomainRule
from roomfor.model.holders import Holder, held_by
from roomfor.model.nodes import Node
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot


def overdraft(node: Node, holders: Iterable[Holder]) -> Resources:
    """What its holders have beyond its size, as after a GPU has failed. Ending them repays that first."""
    return held_by(holders) - node.resources


def without_holders(snapshot: Snapshot, ended: Sequence[Holder]) -> Snapshot:
    if not ended:
        return snapshot
    on_node, names = defaultdict(list), {holder.name for holder in ended}
    for holder in ended:
        on_node[holder.node].append(holder)

    def vacated(node: Node) -> Node:
        return replace(node, available=(node.available + held_by(on_node[node.name])).capped(node.resources))

    return replace(
        snapshot,
        nodes=tuple(vacated(node) if node.name in on_node else node for node in snapshot.nodes),
        holders=tuple(holder for holder in snapshot.holders if holder.name not in names),
    )


def domain_of(rule: DomainRule, node: Node) -> str | None:
    return node.name if rule.label is None else node.labels.value(rule.label)


class Reclaimable:
    """For all nodes at once, what some holders hold up to each priority."""

    def __init__(self, table: NodeTable, holders: Iterable[Holder]) -> None:
        entry_named = {node.name: entry for entry, node in enumerate(table.nodes)}
        self._size = len(table.nodes)
        self._holders = [holder for holder in holders if holder.node in entry_named]
        self._entries = np.array([entry_named[holder.node] for holder in self._holders], np.int64)
        self._priorities = np.array([holder.priority for holder in self._holders], float)
        self.levels: list[int] = sorted({holder.priority for holder in self._holders})

    @remembered
    def up_to(self, priority: int, resource: str) -> Ints:
        held = self._amounts(resource) * (self._priorities <= priority)
        return np.bincount(self._entries, held, self._size).astype(np.int64)

    @remembered
    def _amounts(self, resource: str) -> Ints:
        return np.array([holder.resources.of(resource) * holder.count for holder in self._holders], np.int64)


class Rules:
    """The rules of one snapshot, with the holders that set their room."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def room(self, rule: DomainRule, node: Node, ended: Collection[Holder] = ()) -> int:
        """How many copies the rule lets the node's domain take once these have ended. A spread's may be negative."""
        domain, listed = domain_of(rule, node), self._listed(rule)
        if domain is None and rule.unlabelled is not None:
            return rule.unlabelled
        before: int = listed.get(domain, rule.default)
        members = (holder for holder in ended if holder.name in self.member_names(rule))
        gone = Counter(self._domain(rule, holder) for holder in members)
        if not gone:
            return before
        if rule.effect == "anchor":
            return 0
        if rule.effect == "bar":
            is_vacated = gone[domain] and gone[domain] == len(self.members(rule).get(domain, ()))
            return max(rule.default, 1) if is_vacated else before
        # The emptiest domain of a spread always has the same room, so the others lose what it gains.
        most = max((listed.get(other, 0) + count for other, count in gone.items()), default=0)
        return before + gone[domain] - (max(most - rule.default, 0) if rule.levels else 0)

    @remembered
    def members(self, rule: DomainRule) -> Mapping[str | None, Sequence[Holder]]:
        """By domain."""
        found = defaultdict(list)
        for name in rule.members:
            if holder := self._holders.get(name):
                found[self._domain(rule, holder)].append(holder)
        return dict(found)

    @remembered
    def member_names(self, rule: DomainRule) -> frozenset[str]:
        return frozenset(rule.members)

    @remembered
    def _listed(self, rule: DomainRule) -> dict[str | None, int]:
        return dict(rule.room)

    def _domain(self, rule: DomainRule, holder: Holder) -> str | None:
        node = self._nodes.get(holder.node)
        return domain_of(rule, node) if node else None

    @cached_property
    def _holders(self) -> dict[str, Holder]:
        return {holder.name: holder for holder in self._snapshot.holders}

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self._snapshot.nodes}
