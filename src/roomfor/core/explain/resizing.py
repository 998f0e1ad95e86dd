"""The remedy of asking an owner, such as a deployment or a worker group, for fewer."""

from bisect import bisect_left
from collections.abc import Iterator

from msgspec.structs import replace

from roomfor.core.explain.changes import Remedy, Resize
from roomfor.core.explain.cluster import Cluster, how_many
from roomfor.core.explain.new_nodes import room_for_gang
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.room import Room
from roomfor.model.work import Gang


def by_asking_for_fewer(cluster: Cluster, verdict: Verdict) -> Iterator[Remedy]:
    """Offered only where no launch that is allowed would start all of it."""
    work = cluster.allocation.work[verdict.work]
    owner = work.owner
    if owner is None or owner.setting is None or owner.wanted is None or verdict.bought == verdict.count:
        return
    # A worker group counts the bundles of its one gang, but an experiment counts its trials, each a gang.
    if isinstance(work, Gang) and not owner.running and verdict.count == 1 and owner.wanted > 1:
        size = _most_workers(cluster, verdict.work, work, owner.wanted)
    else:
        size = owner.wanted - (verdict.count - verdict.bought)
    if 0 < size < owner.wanted:
        yield Remedy(Resize(owner, size), verdict.count)


def _most_workers(cluster: Cluster, index: int, gang: Gang, wanted: int) -> int:
    """A gang's workers are its last bundles. Any before them, such as a coordinator's, stay."""
    others = len(gang.bundles) - wanted
    if others < 0:
        return 0
    there = room_for_gang(cluster, index, 1)
    rooms = [Room.of(there)]
    for kind, node_type in enumerate(cluster.snapshot.node_types if cluster.snapshot.autoscaler else ()):
        if nodes := min(cluster.allowance_after_plan.most(kind), len(gang.bundles)):
            rooms.append(Room.of([*there, node_type.new_nodes(nodes)]))

    def is_too_many(workers: int) -> bool:
        size = others + workers
        smaller = replace(gang, bundles=gang.bundles[:size], bundle_selectors=gang.bundle_selectors[:size])
        return not any(how_many(room, smaller) for room in rooms)

    return bisect_left(range(1, wanted), True, key=is_too_many)
