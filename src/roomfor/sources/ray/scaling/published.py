"""What `roomfor autoscale` leaves in the GCS for every other roomfor command to read."""

from typing import Any

import msgspec
from msgspec.structs import replace

from roomfor.clients.ray.gcs import Gcs
from roomfor.model.nodes import Node, NodeState
from roomfor.model.ray import NO_WAITING_TASK
from roomfor.model.resources import NOTHING
from roomfor.model.snapshot import Snapshot
from roomfor.model.stuck import Stuck, need_key, with_stuck_apart
from roomfor.sources.ray.reading.state import SILENT_SECONDS, with_starting

_KEY = "roomfor_autoscaler_2"
_FIELDS = (
    "node_types",
    "max_workers",
    "max_usd_per_hour",
    "idle_timeout_minutes",
    "failures",
    "stopped",
    "consolidate",
    "lifetimes",
)


def publish(gcs: Gcs, snapshot: Snapshot) -> None:
    """Let `status` and `why`, wherever they run, see what `autoscale` may launch, with prices and labels."""
    from roomfor.sources.snapshot_file import to_plain

    starting = tuple(node for node in snapshot.nodes if node.state is NodeState.STARTING)
    # Workers of Ray's v1 autoscaler carry neither an instance id nor a type, so only their tags tell.
    # And only the scaler knows the head's price, that of a machine whose type has changed, and why a node is closed.
    of_type = {each.name: each.price for each in snapshot.node_types}
    adopted = tuple(
        Node(node.name, NOTHING, NOTHING, node.type, id=node.id, instance_id=node.instance_id, **_as_bought(node))
        for node in snapshot.nodes
        if node.id and (node.instance_id or node.head) and _scaler_knows_more(node, of_type.get(str(node.type)))
    )
    stuck = tuple(
        replace(each, ids=(), ray=NO_WAITING_TASK) for each in snapshot.demands if each.failed_on or each.passed_over
    )
    fields = {name: getattr(snapshot, name) for name in _FIELDS}
    ours = Snapshot(taken_at=snapshot.taken_at, nodes=starting + adopted, demands=stuck, **fields)
    gcs.put(_KEY, msgspec.json.encode(to_plain(ours)))


def withdraw(gcs: Gcs) -> None:
    gcs.put(_KEY, b"")


def with_report(gcs: Gcs, snapshot: Snapshot, now: float) -> Snapshot | None:
    """None if nothing is published."""
    if not (published := gcs.get(_KEY)):
        return None
    from roomfor.documents import Document  # YAML is slow to import, and only this path needs the reader
    from roomfor.sources.snapshot_file import read

    ours = read(Document("the state that `roomfor autoscale` published", published))
    if now - (ours.taken_at or 0) > SILENT_SECONDS:
        warning = "`roomfor autoscale` has stopped reporting, so nothing may be scaling this cluster."
        return replace(snapshot, warnings=(*snapshot.warnings, warning))
    fields = {name: getattr(ours, name) for name in _FIELDS}
    known = {(failure.node, failure.reason) for failure in ours.failures}
    fields["failures"] += tuple(each for each in snapshot.failures if (each.node, each.reason) not in known)
    by_id = {node.id: node for node in ours.nodes if node.id}
    live = tuple(
        _with_what_the_scaler_knows(node, by_id[node.id]) if node.id in by_id else node for node in snapshot.nodes
    )
    stuck = (
        Stuck(need_key(each.need), each.name, each.job, each.count, each.failed_on, each.passed_over)
        for each in ours.demands
    )
    fields["demands"] = tuple(with_stuck_apart(snapshot.demands, stuck))
    starting = (node for node in ours.nodes if node.state is NodeState.STARTING)
    return replace(snapshot, nodes=with_starting(live, starting), autoscaler="roomfor", **fields)


def _scaler_knows_more(node: Node, types_price: float | None) -> bool:
    if node.head:
        return node.price is not None
    is_unusual = node.group is not None or node.retired or node.state is NodeState.DRAINING
    return is_unusual or node.instance_id != node.name or node.price != types_price


def _as_bought(node: Node) -> dict[str, Any]:
    why_closed = {"note": node.note} if node.state is NodeState.DRAINING and node.note else {}
    return {"group": node.group, "price": node.price, "retired": node.retired, **why_closed}


def _with_what_the_scaler_knows(node: Node, ours: Node) -> Node:
    known = _as_bought(ours) | {"note": ours.note or node.note}
    return replace(node, type=ours.type, instance_id=ours.instance_id or node.instance_id, **known)
