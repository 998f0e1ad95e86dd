"""What Ray's own autoscaler has told the GCS: node types, pending nodes and failures.

A static head runs the same monitor, read-only. It reports too, and must not be taken for an autoscaler.
"""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from roomfor.clients.ray.gcs import Gcs, message_type
from roomfor.model.constraints import Labels
from roomfor.model.nodes import Failure, Node, NodeState, NodeType
from roomfor.model.resources import NOTHING, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.sources.ray.reading.state import SILENT_SECONDS, with_starting

V1_KEY = "__autoscaling_status"
_READ_ONLY_TYPE = re.compile(r"node_[0-9a-f]{16,}")


class _Pending(NamedTuple):
    type: str
    nodes: int
    note: str
    instance_id: str | None = None
    address: str | None = None


def v1_status(gcs: Gcs, now: float) -> dict[str, Any] | None:
    """The latest status that Ray's monitor wrote, unless it has since stopped."""
    status: dict[str, Any] = json.loads(gcs.get(V1_KEY) or "{}")
    return status if "monitor_pid" in status and now - status["time"] < SILENT_SECONDS else None


def v1_scales(status: dict[str, Any]) -> bool:
    """The read-only monitor invents a type for each node."""
    return not all(map(_READ_ONLY_TYPE.fullmatch, (status.get("autoscaler_report") or {}).get("active_nodes", ())))


def v2_scales(nodes: Iterable[Node]) -> bool:
    """Only a launcher gives the head an instance id."""
    return any(node.head and node.instance_id for node in nodes)


def with_v2(gcs: Gcs, snapshot: Snapshot, now: float) -> Snapshot:
    report = gcs.call("GetClusterStatus").autoscaling_state
    config = message_type("ClusterConfig").FromString(gcs.get("__autoscaler_cluster_config", "__autoscaler") or b"")
    pending = [_Pending(each.ray_node_type_name, each.count, "requested") for each in report.pending_instance_requests]
    pending += [
        _Pending(each.ray_node_type_name, 1, each.details, each.instance_id, each.ip_address)
        for each in report.pending_instances
    ]
    failures = [
        Failure(
            each.ray_node_type_name,
            each.reason or "the launch failed, and Ray does not say why",
            each.count,
            age_seconds=max(now - each.failed_ts, 0),
        )
        for each in report.failed_instance_requests
    ]
    managed = report.autoscaler_state_version and v2_scales(snapshot.nodes)
    if not (managed or pending or failures or config.node_group_configs):
        return snapshot
    node_types = tuple(
        NodeType(
            group.name,
            Resources.from_numbers(group.resources),
            min_workers=group.min_count,
            max_workers=None if group.max_count < 0 else group.max_count,
        )
        for group in config.node_group_configs
    )
    return _with_rays(replace(snapshot, node_types=node_types), "v2", pending, failures)


def with_v1(gcs: Gcs, snapshot: Snapshot, now: float) -> Snapshot:
    if (status := v1_status(gcs, now)) is None or not v1_scales(status):
        return snapshot
    report = status["autoscaler_report"]
    type_at = report.get("node_type_mapping") or {}
    nodes = tuple(replace(node, type=node.type or type_at.get(node.address)) for node in snapshot.nodes)
    pending = [_Pending(name, count, "requested") for name, count in report["pending_launches"].items()]
    pending += [_Pending(name, 1, stage, address=address) for address, name, stage in report["pending_nodes"]]
    failures = [Failure(name, "it failed to set up", node=address) for address, name in report["failed_nodes"]]
    for name, record in report["node_availability_summary"]["node_availabilities"].items():
        if refusal := record.get("unavailable_node_information"):
            age = max(now - record["last_checked_timestamp"], 0)
            failures.append(Failure(name, f"{refusal['category']}: {refusal['description']}", age_seconds=age))
    return _with_rays(replace(snapshot, nodes=nodes), "v1", pending, failures)


def _with_rays(snapshot: Snapshot, version: str, pending: list[_Pending], failures: list[Failure]) -> Snapshot:
    node_types = snapshot.node_types or _types_seen(snapshot.nodes)
    sizes = {node_type.name: node_type.resources for node_type in node_types}
    starting = (
        Node(
            each.instance_id or f"{each.type}-pending-{index}",
            sizes.get(each.type, NOTHING),
            sizes.get(each.type, NOTHING),
            each.type,
            each.nodes,
            NodeState.STARTING,
            instance_id=each.instance_id or f"{each.type}-pending-{index}",
            address=each.address or None,
            note=each.note,
        )
        for index, each in enumerate(pending, start=1)
        if each.nodes > 0
    )
    return replace(
        snapshot,
        nodes=with_starting(snapshot.nodes, starting),
        node_types=node_types,
        failures=(*failures, *snapshot.failures),
        autoscaler=f"Ray's autoscaler {version}",
        hidden_types=True,  # even when Ray lists its types, it leaves out their labels
    )


def _types_seen(nodes: Iterable[Node]) -> tuple[NodeType, ...]:
    """The GCS has a place for node types, but Ray's own autoscalers leave it empty. Their workers show some."""
    workers = {node.type: node for node in nodes if node.type and not node.head}
    return tuple(
        NodeType(
            name,
            node.resources.without_markers(),
            labels=Labels({key: value for key, value in node.labels.items() if value != node.id}),
        )
        for name, node in sorted(workers.items())
    )
