"""Whether running work ends by itself, and whether it survives the closing of its node."""

from collections.abc import Iterable

from roomfor.sources.ray.jobs import ENTRYPOINT
from roomfor.sources.ray.libraries.owners import PROXY, REPLICA
from roomfor.sources.ray.reading.records import GROUP_REMOVED, Stage, Tables, Unit
from roomfor.sources.ray.reading.shapes import IMPLICIT_PREFIX
from roomfor.sources.ray.reading.version import RayVersion

MOVABLE_LABEL = "roomfor/movable"
_NODE_ID_LABEL = "ray.io/node-id"


def ends(unit: Unit) -> bool:
    return unit.actor is None or unit.kind == ENTRYPOINT or not unit.actor.is_detached


def comes_back(unit: Unit) -> bool:
    return unit.kind in (REPLICA, PROXY)


class Survival:
    def __init__(self, tables: Tables, units: Iterable[Unit], version: RayVersion) -> None:
        self._version = version
        # Ray ends a task, an actor or a group with the process that made it, unless it is detached.
        self._owning_workers: set[bytes] = set()
        self._owning_actors: set[str | None] = {
            group.creator_actor_id.hex()
            for group in tables.groups
            if group.state != GROUP_REMOVED and not group.is_detached
        }
        for unit in units:
            if unit.actor is None:
                self._owning_actors.add(unit.parent)
            elif not unit.actor.is_detached:
                self._owning_workers.add(unit.actor.owner_address.worker_id)

    def is_movable(self, unit: Unit) -> bool:
        if (actor := unit.actor) is None or unit.shape.group is not None or _is_pinned(unit):
            return False
        if unit.stage is not Stage.RUNNING:
            return False
        if unit.id in self._owning_actors or actor.address.worker_id in self._owning_workers:
            return False
        if unit.kind == REPLICA:
            return self._version.moves_replicas
        # Ray does not count a restart after a drain against the limit, so any limit but 0 will do.
        return bool(actor.max_restarts != 0 and actor.labels.get(MOVABLE_LABEL) == "true")


def _is_pinned(unit: Unit) -> bool:
    by_resource = any(
        name.startswith("node:") and not name.startswith(IMPLICIT_PREFIX) for name in unit.shape.resources
    )
    return by_resource or any(term.key == _NODE_ID_LABEL and not term.negated for term in unit.shape.selectors[0].terms)
