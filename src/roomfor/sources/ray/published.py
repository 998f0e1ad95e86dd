"""What `roomfor autoscale` leaves in the GCS for every other roomfor command to read."""

import msgspec
from msgspec.structs import replace

from roomfor.clients.ray.gcs import Gcs
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import NOTHING
from roomfor.model.snapshot import Snapshot
from roomfor.sources.ray.state import SILENT_SECONDS, with_starting

# One key for each version of the snapshot format, newest first, since a reader may be older than the scaler.
_KEYS = {2: "roomfor_autoscaler_2", 1: "roomfor_autoscaler"}
_FIELDS = ("node_types", "max_workers", "max_usd_per_hour", "idle_timeout_minutes", "failures")


def publish(gcs: Gcs, snapshot: Snapshot) -> None:
    """Let `status` and `why`, wherever they run, see what `autoscale` may launch, with prices and labels."""
    from roomfor.sources.snapshot_file import to_plain

    starting = tuple(node for node in snapshot.nodes if node.state is NodeState.STARTING)
    # Workers of Ray's v1 autoscaler carry neither an instance id nor a type, so only their tags tell.
    adopted = tuple(
        Node(node.name, NOTHING, NOTHING, node.type, id=node.id)
        for node in snapshot.nodes
        if node.id and node.instance_id not in (None, node.name)
    )
    fields = {name: getattr(snapshot, name) for name in _FIELDS}
    ours = Snapshot(taken_at=snapshot.taken_at, nodes=starting + adopted, **fields)
    for version, key in _KEYS.items():
        gcs.put(key, msgspec.json.encode(to_plain(ours, version)))


def withdraw(gcs: Gcs) -> None:
    for key in _KEYS.values():
        gcs.put(key, b"")


def with_report(gcs: Gcs, snapshot: Snapshot, now: float) -> Snapshot | None:
    """None if nothing is published."""
    if not (published := next(filter(None, map(gcs.get, _KEYS.values())), None)):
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
    types = {node.id: node.type for node in ours.nodes if node.id}
    live = tuple(replace(node, type=types[node.id]) if node.id in types else node for node in snapshot.nodes)
    starting = (node for node in ours.nodes if node.state is NodeState.STARTING)
    return replace(snapshot, nodes=with_starting(live, starting), autoscaler="roomfor", **fields)
