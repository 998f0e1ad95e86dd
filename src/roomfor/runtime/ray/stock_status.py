"""Our state in the two forms that stock `ray status` and Ray's dashboard read."""

from collections import Counter
from typing import Any

from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import Resources, to_number
from roomfor.model.snapshot import Snapshot


def v2_report(snapshot: Snapshot, now: float) -> dict[str, Any]:
    # No shape is reported as infeasible: Ray would fail its tasks, and a changed config may yet run them.
    pending = [
        {
            "ray_node_type_name": node.type,
            "instance_id": node.instance_id,
            "ip_address": node.address or node.instance_id,
            "details": node.note,
        }
        for node in _starting(snapshot)
        if node.instance_id
    ]
    requested = [
        {"ray_node_type_name": node.type, "count": node.count, "request_ts": int(now)}
        for node in _starting(snapshot)
        if not node.instance_id
    ]
    failed = [
        {"ray_node_type_name": each.type, "count": each.count, "reason": each.reason}
        | dict.fromkeys(("start_ts", "failed_ts"), int(now - (each.age_seconds or 0)))
        for each in snapshot.failures
    ]
    return {"pending_instances": pending, "pending_instance_requests": requested, "failed_instance_requests": failed}


def v1_report(snapshot: Snapshot, now: float) -> dict[str, Any]:
    """Ray builds its own classes from these keys, so each must be one that every supported version has."""
    ready = [node for node in snapshot.nodes if node.usable]
    total = Resources.total((node.resources, 1) for node in ready)
    used = total - Resources.total((node.available, 1) for node in ready)
    requested: Counter[str | None] = Counter()
    for node in _starting(snapshot):
        requested[node.type] += 0 if node.instance_id else node.count
    refusals = {
        each.type: {
            "node_type": each.type,
            "is_available": False,
            "last_checked_timestamp": now - (each.age_seconds or 0),
            "unavailable_node_information": {"category": each.reason, "description": each.reason},
        }
        for each in reversed(snapshot.failures)
    }
    groups = [
        (
            {"strategy": gang.strategy, "bundles": [(each.numbers(), n) for each, n in Counter(gang.bundles).items()]},
            gang.count,
        )
        for gang in snapshot.gangs
    ]
    return {
        "time": now,
        "load_metrics_report": {
            "usage": {name: (float(to_number(name, used.of(name))), float(n)) for name, n in total.numbers().items()},
            "resource_demand": [
                (each.resources.numbers(), each.count) for each in snapshot.demands if each.wants_a_node
            ],
            "pg_demand": groups,
            "request_demand": [(each.resources.numbers(), each.count) for each in snapshot.floor],
            "node_types": [],
        },
        "autoscaler_report": {
            "active_nodes": Counter(node.type or ("head" if node.head else "local") for node in ready),
            "idle_nodes": None,
            "legacy": True,
            "pending_nodes": [
                (node.address or node.name, node.type, node.note) for node in _starting(snapshot) if node.instance_id
            ],
            "pending_launches": +requested,
            "failed_nodes": [],
            "node_availability_summary": {"node_availabilities": refusals},
        },
    }


def _starting(snapshot: Snapshot) -> list[Node]:
    return [node for node in snapshot.nodes if node.state is NodeState.STARTING]
