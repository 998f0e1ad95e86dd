"""Holders that wait for work which cannot start until they end."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from roomfor.core.explain.causes import Deadlock
from roomfor.core.explain.cluster import Cluster, hosts, how_many
from roomfor.core.placement.room import Room
from roomfor.model.holders import Holder
from roomfor.model.resources import CPU, NOTHING, Resources
from roomfor.model.work import Demand, Work


class Deadlocks:
    """Starts by suspecting every parent, and clears each one whose children can still make progress."""

    def __init__(self, cluster: Cluster, unplaced: Sequence[Work]) -> None:
        self._cluster = cluster
        waiting: defaultdict[str, list[Demand]] = defaultdict(list)
        for demand in (work for work in unplaced if isinstance(work, Demand)):
            for parent in demand.parents:
                waiting[parent].append(demand)
        self._stuck: list[Holder] = []
        if waiting:
            self._settle(waiting)

    def cause(self, work: Work) -> Deadlock | None:
        if not self._stuck or how_many(self._room, work):
            return None
        nodes = {node.name for node in hosts(self._cluster.emptied, work)}
        holders = (each for each in self._stuck if each.node in nodes and _kept(each).keys() & work.resources.keys())
        return Deadlock(tuple(holders))

    def _settle(self, waiting: Mapping[str, list[Demand]]) -> None:
        holders = self._cluster.snapshot.holders
        running: defaultdict[str | None, list[Holder]] = defaultdict(list)
        for holder in holders:
            running[holder.parent].append(holder)
        suspects = {each.id: each for each in holders if each.id and each.blocked is not False}
        suspects = {key: each for key, each in suspects.items() if key in waiting or key in running}
        children = {id(demand): demand for demands in waiting.values() for demand in demands}
        while suspects:
            self._room = self._without(list(suspects.values()))
            can_start = {key for key, demand in children.items() if how_many(self._room, demand)}
            cleared = [
                key
                for key in suspects
                if any(id(demand) in can_start for demand in waiting.get(key, ()))
                or any(child.kind == "task" and child.id not in suspects for child in running[key])
                or not (key in waiting or any(child.id in suspects for child in running[key]))
            ]
            if not cleared:
                break
            for key in cleared:
                del suspects[key]
        self._stuck = list(suspects.values())

    def _without(self, stuck: Sequence[Holder]) -> Room:
        """The usable nodes once everything but the stuck work has ended."""
        held: dict[str, Resources] = {}
        for holder in stuck:
            if holder.group is None:
                held[holder.node] = held.get(holder.node, NOTHING) + _kept(holder) * holder.count
        return Room.of(
            [
                replace(node, available=node.resources - held.get(node.name, NOTHING), gpu_free=None)
                for node in self._cluster.usable
            ]
        )


def _kept(holder: Holder) -> Resources:
    """A Ray task gives back its CPU while it is blocked. An actor keeps everything."""
    return holder.resources - Resources({CPU: holder.resources.of(CPU) * (holder.kind == "task")})
