"""What the GCS knows of scaling: the floor, lost nodes, and the report of Ray's autoscaler or ours."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from roomfor.clients.ray.gcs import Gcs, Message
from roomfor.model.controls import in_force
from roomfor.model.nodes import RECENT_SECONDS, Failure
from roomfor.model.snapshot import Snapshot
from roomfor.sources.ray.reading.shapes import Shape, shape_of
from roomfor.sources.ray.reading.state import DEAD
from roomfor.sources.ray.reading.version import NEWEST, RayVersion
from roomfor.sources.ray.scaling import published, stock_autoscaler
from roomfor.sources.ray.scaling.controls import CLOSED_BY_US, read_controls

_DEAD_FILTER = 1
_LOSSES = {0: "died", 2: "died", 3: "was preempted"}  # the other reasons are a clean stop and an idle drain


def is_v2(gcs: Gcs) -> bool:
    return gcs.get("__autoscaler_v2_enabled", "__autoscaler") == b"1"


def with_scaling_state(
    gcs: Gcs, state: Message, snapshot: Snapshot, now: float, v2: bool, version: RayVersion = NEWEST
) -> Snapshot:
    snapshot = replace(snapshot, failures=tuple(_lost_nodes(gcs, state, version, now)))
    if (controls := read_controls(gcs)) is not None:
        snapshot = replace(snapshot, controls=in_force(controls, now))
    if (ours := published.with_report(gcs, snapshot, now)) is not None:
        return ours
    return (stock_autoscaler.with_v2 if v2 else stock_autoscaler.with_v1)(gcs, snapshot, now)


def v1_floor(gcs: Gcs) -> Counter[Shape]:
    bundles: list[dict[str, Any]] = json.loads(gcs.get("autoscaler_resource_request") or "[]")
    counts = Counter(tuple(bundle.get("resources", bundle).items()) for bundle in bundles)
    return sum((Counter({shape_of(dict(amounts), ()): count}) for amounts, count in counts.items()), Counter())


def _lost_nodes(gcs: Gcs, state: Message, version: RayVersion, now: float) -> Iterator[Failure]:
    dead = {node.node_id: node for node in state.node_states if node.status == DEAD}
    only_dead: dict[str, Any] = {"state_filter": _DEAD_FILTER} if version.filters_nodes else {}
    for info in gcs.call("GetAllNodeInfo", **only_dead).node_info_list if dead else ():
        age, death = max(now - info.end_time_ms / 1000, 0), info.death_info
        if death.reason_message == CLOSED_BY_US:
            continue
        if (node := dead.get(info.node_id)) is not None and death.reason in _LOSSES and age < RECENT_SECONDS:
            reason = f"it {_LOSSES[death.reason]}: {death.reason_message}".removesuffix(": ")
            name = node.instance_id or node.node_id.hex()[:8]
            yield Failure(node.ray_node_type_name or None, reason, node=name, age_seconds=age)
