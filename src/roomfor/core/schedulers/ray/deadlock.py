"""Who waits for whom on Ray, and the way out of a deadlock there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from roomfor.core.explain.changes import AddNodes, End, FreeUp, Remedy, Resize
from roomfor.core.explain.cluster import Cluster, how_many
from roomfor.core.explain.deadlock import Deadlock, Deadlocks
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.room import Room
from roomfor.model.holders import Holder, Owner, Reservation
from roomfor.model.resources import CPU, NOTHING, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work

_MOST_GIVEN_UP = 8  # of an owner's members; each number costs a trial placement


def with_ancestors(snapshot: Snapshot) -> Snapshot:
    """Ray does not record who made a placement group, so any actor of its job may have, unless a library owns it."""
    jobs = {gang.job for gang in snapshot.gangs if gang.job and not gang.owner}
    if not jobs and all(len(demand.ray.parents) != 1 for demand in snapshot.demands):
        return snapshot
    actors: defaultdict[str | None, list[str]] = defaultdict(list)
    for holder in snapshot.holders if jobs else ():
        if holder.job in jobs and holder.kind == "actor" and not (holder.owner or holder.group):
            actors[holder.job].append(holder.key)
    gangs = (gang if gang.owner else replace(gang, ancestors=tuple(actors[gang.job])) for gang in snapshot.gangs)
    # Of several parents, one may be stopped for the sake of the others' children.
    demands = (
        replace(demand, ancestors=demand.ray.parents) if len(demand.ray.parents) == 1 else demand
        for demand in snapshot.demands
    )
    return replace(snapshot, demands=tuple(demands), gangs=tuple(gangs))


class RayDeadlocks(Deadlocks):
    def waiters_of(self, work: Work) -> Iterable[str]:
        return work.ray.parents

    def submitter_of(self, holder: Holder) -> str | None:
        return holder.ray.parent

    def may_be_blocked(self, holder: Holder) -> bool:
        return holder.ray.blocked is not False

    def kept_by(self, holders: Iterable[Holder]) -> Mapping[str, Resources]:
        return _kept_by(holders, self._reservations)

    @cached_property
    def _reservations(self) -> dict[str, Reservation]:
        return {reservation.id: reservation for reservation in self._cluster.snapshot.reservations}


class GuessedDeadlocks(RayDeadlocks):
    """Also takes a job's actors to wait for its placement groups. That is too weak to judge any other work by."""

    def waiters_of(self, work: Work) -> Iterable[str]:
        return work.ray.parents or work.ancestors

    def cause(self, work: Work) -> Deadlock | None:
        found = super().cause(work)
        return found if found and any(holder.key in work.ancestors for holder in found.holders) else None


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
