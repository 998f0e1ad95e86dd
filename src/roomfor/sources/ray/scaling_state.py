"""What the cluster's autoscaler, Ray's or ours, has told the GCS: node types, pending nodes and failures."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from roomfor.model.constraints import Labels
from roomfor.model.nodes import Failure, Node, NodeState, NodeType
from roomfor.model.resources import NOTHING, Resources, from_number, is_marker
from roomfor.model.snapshot import Snapshot
from roomfor.sources.ray.gcs import Gcs, Message, message_type
from roomfor.sources.ray.shapes import Shape, shape_of
from roomfor.sources.ray.state import DEAD, floor
from roomfor.sources.ray.stock_status import V1_KEY

RAY_V1, RAY_V2, ROOMFOR = "Ray's autoscaler v1", "Ray's autoscaler v2", "roomfor"
RECENT_SECONDS = 30 * 60
_STALE_SECONDS = 120  # an autoscaler that has been silent this long has stopped
_OUR_KEY = "roomfor_autoscaler"
_OUR_FIELDS = ("node_types", "max_workers", "max_usd_per_hour", "idle_timeout_minutes", "failures")
_DEAD_FILTER = 1
_LOSSES = {0: "died", 2: "died", 3: "was preempted"}  # the other reasons are a clean stop and an idle drain


class _Pending(NamedTuple):
    type: str
    nodes: int
    note: str
    instance_id: str | None = None
    address: str | None = None


def publish(gcs: Gcs, snapshot: Snapshot) -> None:
    """Let `status` and `why`, wherever they run, see what `autoscale` may launch, with prices and labels."""
    from roomfor.sources.snapshot_file import to_plain

    starting = tuple(node for node in snapshot.nodes if node.state is NodeState.STARTING)
    ours = Snapshot(
        taken_at=snapshot.taken_at, nodes=starting, **{name: getattr(snapshot, name) for name in _OUR_FIELDS}
    )
    gcs.put(_OUR_KEY, msgspec.json.encode(to_plain(ours)))


def withdraw(gcs: Gcs) -> None:
    gcs.put(_OUR_KEY, b"")


def with_scaling_state(gcs: Gcs, state: Message, snapshot: Snapshot, now: float) -> Snapshot:
    snapshot = replace(snapshot, failures=tuple(_lost_nodes(gcs, state, now)))
    is_v2 = gcs.get("__autoscaler_v2_enabled", "__autoscaler") == b"1"
    if not is_v2:
        snapshot = replace(snapshot, floor=floor(_v1_floor(gcs.get("autoscaler_resource_request"))))
    if published := gcs.get(_OUR_KEY):
        return _with_ours(snapshot, published, now)
    return _with_v2(gcs, snapshot, now) if is_v2 else _with_v1(gcs.get(V1_KEY), snapshot, now)


def _with_ours(snapshot: Snapshot, published: bytes, now: float) -> Snapshot:
    from roomfor.documents import Document  # YAML is slow to import, and only this path needs the reader
    from roomfor.sources.snapshot_file import read

    ours = read(Document("the state that `roomfor autoscale` published", published))
    if now - (ours.taken_at or 0) > _STALE_SECONDS:
        warning = "`roomfor autoscale` has stopped reporting, so nothing may be scaling this cluster."
        return replace(snapshot, warnings=(*snapshot.warnings, warning))
    fields = {name: getattr(ours, name) for name in _OUR_FIELDS}
    known = {(failure.node, failure.reason) for failure in ours.failures}
    fields["failures"] += tuple(each for each in snapshot.failures if (each.node, each.reason) not in known)
    return replace(snapshot, nodes=snapshot.nodes + _not_joined(ours.nodes, snapshot), autoscaler=ROOMFOR, **fields)


def _with_v2(gcs: Gcs, snapshot: Snapshot, now: float) -> Snapshot:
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
    # The read-only monitor of a static head reports too, but nobody gave that head an instance id.
    managed = report.autoscaler_state_version and any(node.head and node.instance_id for node in snapshot.nodes)
    if not (managed or pending or failures or config.node_group_configs):
        return snapshot
    node_types = tuple(
        NodeType(
            group.name,
            Resources({name: from_number(name, amount) for name, amount in group.resources.items()}),
            min_workers=group.min_count,
            max_workers=None if group.max_count < 0 else group.max_count,
        )
        for group in config.node_group_configs
    )
    return _with_rays(replace(snapshot, node_types=node_types), RAY_V2, pending, failures)


def _with_v1(reported: bytes | None, snapshot: Snapshot, now: float) -> Snapshot:
    status = json.loads(reported or "{}")
    report = status.get("autoscaler_report") or {}
    # The read-only monitor invents a type, node_ID, for each node.
    made_up = {f"node_{key}" for key in report.get("node_type_mapping") or ()}
    if now - status.get("time", 0) > _STALE_SECONDS or set(report.get("active_nodes", ())) <= made_up:
        return snapshot
    type_at = report.get("node_type_mapping") or {}
    nodes = tuple(replace(node, type=node.type or type_at.get(node.address)) for node in snapshot.nodes)
    pending = [_Pending(name, count, "requested") for name, count in report["pending_launches"].items()]
    pending += [_Pending(name, 1, stage, address=address) for address, name, stage in report["pending_nodes"]]
    failures = [Failure(name, "it failed to set up", node=address) for address, name in report["failed_nodes"]]
    for name, record in report["node_availability_summary"]["node_availabilities"].items():
        if refusal := record.get("unavailable_node_information"):
            age = max(now - record["last_checked_timestamp"], 0)
            failures.append(Failure(name, f"{refusal['category']}: {refusal['description']}", age_seconds=age))
    return _with_rays(replace(snapshot, nodes=nodes), RAY_V1, pending, failures)


def _with_rays(snapshot: Snapshot, autoscaler: str, pending: list[_Pending], failures: list[Failure]) -> Snapshot:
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
        nodes=snapshot.nodes + _not_joined(starting, snapshot),
        node_types=node_types,
        failures=(*failures, *snapshot.failures),
        autoscaler=autoscaler,
        hidden_types=True,  # even when Ray lists its types, it leaves out their labels
    )


def _types_seen(nodes: Iterable[Node]) -> tuple[NodeType, ...]:
    """The GCS has a place for node types, but Ray's own autoscalers leave it empty. Their workers show some."""
    workers = {node.type: node for node in nodes if node.type and not node.head}
    return tuple(
        NodeType(
            name,
            Resources({key: amount for key, amount in node.resources.items() if not is_marker(key)}),
            labels=Labels({key: value for key, value in node.labels.items() if value != node.id}),
        )
        for name, node in sorted(workers.items())
    )


def _not_joined(starting: Iterable[Node], snapshot: Snapshot) -> tuple[Node, ...]:
    joined = {name for node in snapshot.nodes for name in (node.name, node.instance_id) if name}
    return tuple(node for node in starting if not {node.name, node.instance_id} & joined)


def _v1_floor(written: bytes | None) -> Counter[Shape]:
    bundles: list[dict[str, Any]] = json.loads(written or "[]")
    counts = Counter(tuple(bundle.get("resources", bundle).items()) for bundle in bundles)
    return sum((Counter({shape_of(dict(amounts), ()): count}) for amounts, count in counts.items()), Counter())


def _lost_nodes(gcs: Gcs, state: Message, now: float) -> Iterator[Failure]:
    dead = {node.node_id: node for node in state.node_states if node.status == DEAD}
    for info in gcs.call("GetAllNodeInfo", state_filter=_DEAD_FILTER).node_info_list if dead else ():
        age, death = max(now - info.end_time_ms / 1000, 0), info.death_info
        if (node := dead.get(info.node_id)) is not None and death.reason in _LOSSES and age < RECENT_SECONDS:
            reason = f"it {_LOSSES[death.reason]}: {death.reason_message}".removesuffix(": ")
            name = node.instance_id or node.node_id.hex()[:8]
            yield Failure(node.ray_node_type_name or None, reason, node=name, age_seconds=age)
