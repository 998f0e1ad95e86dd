"""Holders that wait for work which cannot start until they end."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from roomfor.core.explain.causes import Cause
from roomfor.core.explain.cluster import Cluster, hosts, how_many
from roomfor.core.placement.room import Room
from roomfor.model.holders import Holder
from roomfor.model.reasons import Reason
from roomfor.model.resources import NOTHING, Resources
from roomfor.model.work import Work


@dataclass(frozen=True, slots=True)
class Deadlock(Cause):
    reason = Reason.DEADLOCK
    holders: tuple[Holder, ...]


class Deadlocks:
    """Starts by suspecting every holder that waits, and clears each one whose work can still make progress.

    A scheduler overrides the methods before `cause` to say who waits for whom.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, allocation = cluster, cluster.allocation
        awaited: defaultdict[str, list[Work]] = defaultdict(list)
        for index, work in allocation.work.items():
            for key in self.waiters_of(work) if allocation.left(index) else ():
                awaited[key].append(work)
        self._stuck: list[Holder] = []
        if awaited:
            self._settle(awaited)

    def waiters_of(self, work: Work) -> Iterable[str]:
        """The keys of the holders that may be waiting for it."""
        return work.ancestors

    def submitter_of(self, holder: Holder) -> str | None:
        return None

    def may_be_blocked(self, holder: Holder) -> bool:
        return True

    def kept_by(self, holders: Iterable[Holder]) -> Mapping[str, Resources]:
        """By node, what they keep while they wait."""
        kept: defaultdict[str, Resources] = defaultdict(Resources)
        for holder in holders:
            kept[holder.node] += holder.resources * holder.count
        return kept

    def cause(self, work: Work) -> Deadlock | None:
        if not self._stuck or how_many(self._room, work) or not how_many(self._once_unstuck, work):
            return None
        nodes = {node.name for node in hosts(self._cluster.emptied, work)}
        holders = (
            holder
            for holder in self._stuck
            if any(
                node in nodes and kept.keys() & work.resources.keys() for node, kept in self.kept_by([holder]).items()
            )
        )
        return Deadlock(tuple(holders))

    def _settle(self, awaited: Mapping[str, list[Work]]) -> None:
        holders = self._cluster.snapshot.holders
        running: defaultdict[str | None, list[Holder]] = defaultdict(list)
        for holder in holders:
            running[self.submitter_of(holder)].append(holder)
        suspects = {
            holder.key: holder
            for holder in holders
            if (holder.key in awaited or holder.key in running) and self.may_be_blocked(holder)
        }
        children = {id(work): work for entries in awaited.values() for work in entries}
        while suspects:
            endless = (holder for holder in self._endless if holder.key not in suspects)
            self._room = self._with_only([*suspects.values(), *endless])
            can_start = {key for key, work in children.items() if how_many(self._room, work)}
            cleared = [
                key
                for key in suspects
                if any(id(work) in can_start for work in awaited.get(key, ()))
                or any(child.kind == "task" and child.key not in suspects for child in running[key])
                or not (key in awaited or any(child.key in suspects for child in running[key]))
            ]
            if not cleared:
                break
            for key in cleared:
                del suspects[key]
        self._stuck = list(suspects.values())

    @cached_property
    def _endless(self) -> list[Holder]:
        # One that holds nothing, as Ray Data's detached helpers do, does not keep its placement group alive.
        return [holder for holder in self._cluster.snapshot.holders if not holder.ends and holder.resources]

    @cached_property
    def _once_unstuck(self) -> Room:
        """Work that would not fit even here is kept out by something else."""
        stuck = {holder.key for holder in self._stuck}
        return self._with_only(holder for holder in self._endless if holder.key not in stuck)

    def _with_only(self, staying: Iterable[Holder]) -> Room:
        """The usable nodes once all other work has ended."""
        held = self.kept_by(staying)
        return Room.of(
            [
                replace(node, available=node.resources - held.get(node.name, NOTHING), gpu_free=None)
                for node in self._cluster.usable
            ]
        )
