"""Topology-aware placement: Kueue admits a Workload only once it has found racks and nodes for all its pods."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from roomfor.core.placement.node_table import Ints, Mask, untolerated
from roomfor.lazy import remembered
from roomfor.model.constraints import Selector, Toleration
from roomfor.model.kueue import HOSTNAME, Flavor, Placement, PodSet, TopologyRequest
from roomfor.model.nodes import Node
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import ONE_POD, PODS, UNIT, Resources
from roomfor.model.snapshot import Snapshot

_ANYHOW = TopologyRequest()


class PodsToPlace(NamedTuple):
    flavor: Flavor
    pod_set: PodSet
    pods: int


class Misfit(NamedTuple):
    """Pods for which a flavor's topology has no room."""

    flavor: str
    level: str | None  # all must share one domain of this level. None: they may be anywhere
    pods: int
    most: int  # that fit in one such domain, or anywhere
    best: str | None  # that domain
    in_all: int  # that fit in all domains together
    is_lasting: bool = False  # they would not fit even if nothing ran


class _Domain(NamedTuple):
    """A block, a rack or a node: a run of leaves."""

    room: int  # in pods
    start: int
    end: int


class Topology:
    """One flavor's leaves, which are the domains of its lowest level. Amounts have a row for each, in Kueue's order."""

    def __init__(self, flavor: Flavor, nodes: Iterable[Node], held_by_others: Mapping[str, Resources]) -> None:
        """`held_by_others`: for each node, what the pods hold that Kueue did not place."""
        self.flavor, self.levels = flavor, flavor.levels
        selector, leaves = flavor.selector, defaultdict(list)
        for node in nodes:
            if selector.matches(node.labels) and all(level in node.labels for level in self.levels):
                leaves[tuple(node.labels[level] for level in self.levels)].append(node)
        self._paths = sorted(leaves)
        self._leaves = [leaves[path] for path in self._paths]
        self._rows = {self.name_of(row): row for row in range(len(self._paths))}
        names = {PODS, *(name for leaf in self._leaves for node in leaf for name in node.resources)}
        self._columns = {name: column for column, name in enumerate(names)}
        self._starts = [
            [row for row, path in enumerate(self._paths) if row == 0 or path[:depth] != self._paths[row - 1][:depth]]
            for depth in range(1, len(self.levels) + 1)
        ]
        self.size = np.zeros((len(self._leaves), len(names)), np.int64)
        self.capacity = self.size.copy()  # what Kueue may give out
        for row, leaf in enumerate(self._leaves):
            for node in leaf:
                size = self.vector(node.resources) * node.count
                self.size[row] += size
                if node.usable:
                    self.capacity[row] += size - self.vector(held_by_others.get(node.name, Resources()))

    def name_of(self, row: int) -> tuple[str, ...]:
        """As a Workload's topologyAssignment has it."""
        return self._paths[row][-1:] if self.levels[-1] == HOSTNAME else self._paths[row]

    def row_of(self, placement: Placement) -> int | None:
        return self._rows.get(placement.domain)

    def domain_of(self, placement: Placement, level: str | None) -> tuple[str, ...] | None:
        row = self.row_of(placement)
        return None if row is None else self._paths[row][: self.levels.index(level) + 1 if level else 0]

    @remembered
    def vector(self, resources: Resources) -> Ints:
        return np.array([resources.of(name) for name in self._columns], np.int64)

    def room(self, free: Ints, pod_set: PodSet) -> Ints:
        """How many of the pods each leaf has room for."""
        size = pod_set.size + ONE_POD
        room = self._allowed(pod_set.selectors, pod_set.tolerations) * np.int64(MAX_COUNT)
        for name, amount in size.items():
            room = np.minimum(room, free[:, self._columns[name]] // amount if name in self._columns else 0)
        return np.maximum(room, 0)

    def misfit(self, room: Ints, request: TopologyRequest, pods: int) -> Misfit | None:
        in_all = int(room.sum())
        if not (request.required and request.level and in_all):
            level = request.level if request.required else None
            return Misfit(self.flavor.name, level, pods, in_all, None, in_all) if in_all < pods else None
        depth = self.levels.index(request.level)
        rooms = np.add.reduceat(room, self._starts[depth])
        best = int(rooms.argmax())
        if rooms[best] >= pods:
            return None
        name = self._paths[self._starts[depth][best]][depth]
        return Misfit(self.flavor.name, request.level, pods, int(rooms[best]), name, in_all)

    def choose(self, room: Ints, request: TopologyRequest, pods: int) -> list[tuple[int, int]]:
        """The rows that Kueue takes for pods that fit, each with its number of them."""
        before: list[int] = [0, *room.cumsum().tolist()]

        def domains(depth: int, start: int = 0, end: int = len(room)) -> list[_Domain]:
            starts = self._starts[depth]
            firsts = starts[bisect_left(starts, start) : bisect_left(starts, end)]
            spans = zip(firsts, [*firsts[1:], end], strict=True)
            return [_Domain(before[last] - before[first], first, last) for first, last in spans]

        if request.level is None:
            chosen = _fullest_first(domains(len(self.levels) - 1), pods)
        else:
            depth = self.levels.index(request.level)
            while depth > 0 and max(domains(depth)).room < pods:
                depth -= 1
            chosen = _fewest(domains(depth), pods)
            for lower in range(depth + 1, len(self.levels)):
                chosen = _fewest([part for whole in chosen for part in domains(lower, whole.start, whole.end)], pods)
        return [(leaf.start, leaf.room) for leaf in chosen if leaf.room]

    @remembered
    def _allowed(self, selectors: tuple[Selector, ...], tolerations: tuple[Toleration, ...]) -> Mask:
        """Kueue looks at selectors and taints only where its leaves are single nodes."""
        tolerations += self.flavor.tolerations
        allowed = [
            self.levels[-1] != HOSTNAME
            or (any(one.matches(node.labels) for one in selectors) and not untolerated(node.taints, tolerations))
            for node, *_ in self._leaves
        ]
        return np.array(allowed, np.bool_)


def _fewest(domains: Sequence[_Domain], pods: int) -> list[_Domain]:
    """The roomiest domains, and for the last pods the tightest that holds them. `room` is then what each one gets."""
    ordered = sorted(domains, key=lambda domain: (-domain.room, domain.start))
    chosen = []
    for position, domain in enumerate(ordered):
        if domain.room >= pods:
            chosen.append(min(other for other in ordered[position:] if other.room >= pods)._replace(room=pods))
            break
        chosen.append(domain)
        pods -= domain.room
    return chosen


def _fullest_first(leaves: Sequence[_Domain], pods: int) -> list[_Domain]:
    """Pods that ask for no level fill the gaps, unless one leaf holds them all."""
    ordered, chosen = sorted(leaves), []
    for leaf in [leaf for leaf in ordered if leaf.room >= pods] or ordered:
        chosen.append(leaf._replace(room=min(leaf.room, pods)))
        pods -= chosen[-1].room
    return chosen


class Domains:
    """What is free in the topologies of all flavors. It never changes, so trials can share it."""

    def __init__(self, topologies: Mapping[str, Topology], free: Mapping[str, Ints]) -> None:
        self.topologies, self._free = topologies, free

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Domains":
        """With no topologies where some nodes or pods cannot be seen."""
        flavors = {flavor.name: flavor for queue in snapshot.queues for flavor in queue.kueue.flavors if flavor.levels}
        if not flavors or snapshot.partial:
            return cls({}, {})
        admitted = [workload for queue in snapshot.queues for workload in queue.kueue.admitted]
        placed_pods = {pod for workload in admitted for pod in workload.placed_pods}
        held: defaultdict[str, Resources] = defaultdict(Resources)
        for pod in snapshot.holders:
            if pod.name not in placed_pods:
                held[pod.node] += Resources({**pod.resources, PODS: UNIT}) * pod.count
        topologies = {name: Topology(flavor, snapshot.nodes, held) for name, flavor in flavors.items()}
        unused = cls(topologies, {}).without_workloads()
        return unused.taking([placement for workload in admitted for placement in workload.placed])

    def without_workloads(self) -> "Domains":
        """Pods that Kueue did not place are still there."""
        return Domains(self.topologies, {name: topology.capacity for name, topology in self.topologies.items()})

    def bare(self) -> "Domains":
        """With no pod at all, and every node in service."""
        return Domains(self.topologies, {name: topology.size for name, topology in self.topologies.items()})

    def taking(self, placements: Sequence[Placement]) -> "Domains":
        return self._changed(placements, -1)

    def releasing(self, placements: Sequence[Placement]) -> "Domains":
        return self._changed(placements, 1)

    def has_room(self, placements: Sequence[Placement]) -> bool:
        after = self.taking(placements)
        for placement in placements:
            topology = self.topologies[placement.flavor]
            left = after._free[placement.flavor][topology.row_of(placement)]
            if (left[topology.vector(placement.held) > 0] < 0).any():
                return False
        return True

    def misfit(self, wanted: Sequence[PodsToPlace]) -> Misfit | None:
        """Quicker than `place`, since it does not matter where the last pod set goes."""
        earlier = self.place(wanted[:-1])
        if isinstance(earlier, Misfit):
            return earlier
        flavor, pod_set, count = wanted[-1]
        topology = self.topologies[flavor.name]
        room = topology.room(self.taking(earlier)._free[flavor.name], pod_set)
        return topology.misfit(room, pod_set.topology or _ANYHOW, count)

    def place(self, wanted: Sequence[PodsToPlace]) -> list[Placement] | Misfit:
        """One pod set after the other."""
        placements: list[Placement] = []
        for flavor, pod_set, count in wanted:
            topology, request = self.topologies[flavor.name], pod_set.topology or _ANYHOW
            room = topology.room(self.taking(placements)._free[flavor.name], pod_set)
            if misfit := topology.misfit(room, request, count):
                return misfit
            for row, pods in topology.choose(room, request, count):
                placements.append(Placement(flavor.name, topology.name_of(row), (pod_set.size + ONE_POD) * pods))
        return placements

    def _changed(self, placements: Sequence[Placement], sign: int) -> "Domains":
        if not placements:
            return self
        flavors = {placement.flavor for placement in placements}
        free = {name: amounts.copy() if name in flavors else amounts for name, amounts in self._free.items()}
        for placement in placements:
            topology = self.topologies.get(placement.flavor)
            if topology and (row := topology.row_of(placement)) is not None:
                free[placement.flavor][row] += sign * topology.vector(placement.held)
        return Domains(self.topologies, free)
