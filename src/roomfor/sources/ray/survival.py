"""Whether running work ends by itself, and whether it survives the closing of its node."""

from collections.abc import Iterable

from roomfor.sources.ray.records import Tables, Unit
from roomfor.sources.ray.shapes import IMPLICIT_PREFIX

MOVABLE_LABEL = "roomfor/movable"
_NODE_ID_LABEL = "ray.io/node-id"
_GROUP_REMOVED = 3


def is_replica(unit: Unit) -> bool:
    return (unit.alias or "").startswith("SERVE_REPLICA::")


def is_proxy(unit: Unit) -> bool:
    return (unit.alias or "").startswith("SERVE_PROXY_ACTOR")


def ends(unit: Unit) -> bool:
    return not (unit.kind == "actor" and unit.actor is not None and unit.actor.is_detached)


def comes_back(unit: Unit) -> bool:
    return is_replica(unit) or is_proxy(unit)


class Survival:
    def __init__(self, tables: Tables, units: Iterable[Unit]) -> None:
        # Ray ends a task, an actor or a group with the process that made it, unless it is detached.
        self._owning_workers: set[bytes] = set()
        self._owning_actors: set[str | None] = {
            group.creator_actor_id.hex()
            for group in tables.groups
            if group.state != _GROUP_REMOVED and not group.is_detached
        }
        for unit in units:
            if unit.actor is None:
                self._owning_actors.add(unit.parent)
            elif not unit.actor.is_detached:
                self._owning_workers.add(unit.actor.owner_address.worker_id)

    def is_movable(self, unit: Unit) -> bool:
        if (actor := unit.actor) is None or unit.shape.group is not None or _is_pinned(unit):
            return False
        if unit.id in self._owning_actors or actor.address.worker_id in self._owning_workers:
            return False
        if is_replica(unit):
            return True
        # Ray does not count a restart after a drain against the limit, so any limit but 0 will do.
        return bool(actor.max_restarts != 0 and actor.labels.get(MOVABLE_LABEL) == "true")


def _is_pinned(unit: Unit) -> bool:
    by_resource = any(
        name.startswith("node:") and not name.startswith(IMPLICIT_PREFIX) for name in unit.shape.resources
    )
    return by_resource or any(term.key == _NODE_ID_LABEL and not term.negated for term in unit.shape.selectors[0].terms)
