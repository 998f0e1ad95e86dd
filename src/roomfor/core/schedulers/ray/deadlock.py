"""Holders that wait for work which cannot start until they end."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from roomfor.core.explain.causes import Cause
from roomfor.core.explain.changes import AddNodes, End, FreeUp, Remedy, Resize
from roomfor.core.explain.cluster import Cluster, hosts, how_many
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.room import Room
from roomfor.model.holders import Holder, Owner, Reservation
from roomfor.model.reasons import Reason
from roomfor.model.resources import CPU, NOTHING, Resources
from roomfor.model.work import Demand, Work

_MOST_GIVEN_UP = 8  # of an owner's members; each number costs a trial placement


@dataclass(frozen=True, slots=True)
class Deadlock(Cause):
    reason = Reason.DEADLOCK
    holders: tuple[Holder, ...]


class Deadlocks:
    """Starts by suspecting every parent, and clears each one whose children can still make progress."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, allocation = cluster, cluster.allocation
        self._reservations = {reservation.id: reservation for reservation in cluster.snapshot.reservations}
        waiting: defaultdict[str, list[Demand]] = defaultdict(list)
        for index, work in allocation.work.items():
            if isinstance(work, Demand) and allocation.left(index):
                for parent in work.ray.parents:
                    waiting[parent].append(work)
        self._stuck: list[Holder] = []
        if waiting:
            self._settle(waiting)

    def cause(self, work: Work) -> Deadlock | None:
        if not self._stuck or how_many(self._room, work) or not how_many(self._once_unstuck, work):
            return None
        nodes = {node.name for node in hosts(self._cluster.emptied, work)}
        holders = (
            holder
            for holder in self._stuck
            if any(
                node in nodes and kept.keys() & work.resources.keys()
                for node, kept in _kept_by([holder], self._reservations).items()
            )
        )
        return Deadlock(tuple(holders))

    def _settle(self, waiting: Mapping[str, list[Demand]]) -> None:
        holders = self._cluster.snapshot.holders
        running: defaultdict[str | None, list[Holder]] = defaultdict(list)
        for holder in holders:
            running[holder.ray.parent].append(holder)
        suspects = {other.id: other for other in holders if other.id and other.ray.blocked is not False}
        suspects = {key: other for key, other in suspects.items() if key in waiting or key in running}
        children = {id(demand): demand for demands in waiting.values() for demand in demands}
        while suspects:
            endless = (other for other in self._endless if other.id not in suspects)
            self._room = self._with_only([*suspects.values(), *endless])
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

    @cached_property
    def _endless(self) -> list[Holder]:
        # One that holds nothing, as Data's detached helpers do, does not keep its placement group alive.
        return [holder for holder in self._cluster.snapshot.holders if not holder.ends and holder.resources]

    @cached_property
    def _once_unstuck(self) -> Room:
        """Work that would not fit even here is kept out by something else."""
        stuck = {holder.id for holder in self._stuck}
        return self._with_only(holder for holder in self._endless if holder.id not in stuck)

    def _with_only(self, staying: Iterable[Holder]) -> Room:
        """The usable nodes once all other work has ended."""
        held = _kept_by(staying, self._reservations)
        return Room.of(
            [
                replace(node, available=node.resources - held.get(node.name, NOTHING), gpu_free=None)
                for node in self._cluster.usable
            ]
        )


def out_of_deadlock(cluster: Cluster, verdict: Verdict, offers: Iterable[Remedy]) -> list[Remedy]:
    """The way out that lasts, which is to run fewer of the stuck holders, and then those `offers` that would work.

    While their owner has more waiting, as a Tune experiment has trials, any room that is made may go to those.
    """
    stuck = verdict.cause.holders if isinstance(verdict.cause, Deadlock) else ()
    owners = list(dict.fromkeys(holder.owner for holder in stuck if holder.owner))
    fewer = [Remedy(resize, verdict.count) for owner in owners for resize in _fewer_of(cluster, owner)]
    work = cluster.allocation.work[verdict.work]
    if work.owner in owners:
        return fewer
    if any(entry.owner in owners and entry.wants_a_node for entry in cluster.snapshot.work):
        offers = [offer for offer in offers if not isinstance(offer.change, End | FreeUp | AddNodes)]
    return [*fewer, *offers]


def _fewer_of(cluster: Cluster, owner: Owner) -> Iterator[Resize]:
    """The largest size at which what its members wait for has room."""
    if owner.setting is None or owner.running is None:
        return
    members = [holder for holder in cluster.snapshot.holders if holder.owner == owner]
    members.sort(key=lambda holder: holder.node)
    ids, reservations = (
        {holder.id for holder in members},
        {reservation.id: reservation for reservation in cluster.snapshot.reservations},
    )
    awaited = [
        demand for demand in cluster.snapshot.demands if demand.wants_a_node and not ids.isdisjoint(demand.ray.parents)
    ]
    for given_up in range(1, min(owner.running, _MOST_GIVEN_UP + 1)):
        freed = _kept_by(members[:given_up], reservations)
        if all(how_many(Room.of(cluster.as_left(demand, freed)), demand) for demand in awaited):
            yield Resize(owner, owner.running - given_up)
            return


def _kept_by(holders: Iterable[Holder], reservations: Mapping[str, Reservation]) -> dict[str, Resources]:
    """By node. A holder in a placement group keeps the whole of that group."""
    kept: defaultdict[str, Resources] = defaultdict(Resources)
    groups = set()
    for holder in holders:
        if holder.group is not None:
            groups.add(holder.group)
        else:
            # A Ray task gives back its CPU while it is blocked. An actor keeps everything.
            given_back = Resources({CPU: holder.resources.of(CPU)}) if holder.kind == "task" else NOTHING
            kept[holder.node] += (holder.resources - given_back) * holder.count
    for group in groups & reservations.keys():
        for slot in reservations[group].per_node:
            kept[slot.node] += slot.resources
    return kept
