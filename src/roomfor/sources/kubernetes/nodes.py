"""Kubernetes nodes as the model's, before any pod is counted against them."""

from collections.abc import Iterable

from msgspec import Struct

from roomfor.model.constraints import Labels, Taint
from roomfor.model.kubernetes import CORDON
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import Resources
from roomfor.sources.kubernetes.gpus import is_gpu
from roomfor.sources.kubernetes.objects import core
from roomfor.sources.kubernetes.objects.quantities import resources
from roomfor.sources.kubernetes.objects.selectors import NODE_NAME

_NOT_READY = {"False": Taint("node.kubernetes.io/not-ready"), "Unknown": Taint("node.kubernetes.io/unreachable")}
_LEAVING = {
    CORDON.key: "cordoned",
    "ToBeDeletedByClusterAutoscaler": "being removed by Cluster Autoscaler",
    "karpenter.sh/disrupted": "being removed by Karpenter",
}
_AILING = {
    f"node.kubernetes.io/{name}": name.replace("-", " ")
    for name in (
        *("not-ready", "unreachable", "out-of-service"),
        *("memory-pressure", "disk-pressure", "pid-pressure", "network-unavailable"),
    )
}
_TYPE_LABELS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")


class NodeSummary(Struct, frozen=True):
    empty: Node  # GPUs still have their vendors' names
    all_taints: tuple[Taint, ...]  # with those that became its state
    seen_at: float | None
    has_kubelet: bool


def summary(node: core.Node) -> NodeSummary:
    metadata, status = node.metadata, node.status
    taints = binding_taints(node.spec.taints)
    ready = core.condition(status.conditions, "Ready") or core.Condition()
    out_of_service = [taint for taint in taints if taint.key in _AILING or taint.key in _LEAVING]
    out_of_service += [_NOT_READY[ready.status]] if ready.status in _NOT_READY else []
    out_of_service += [CORDON] if node.spec.unschedulable else []
    keys = dict.fromkeys(taint.key for taint in out_of_service)
    state = NodeState.UNHEALTHY if keys.keys() & _AILING else NodeState.DRAINING if keys else NodeState.READY
    report = f": {ready.message.rstrip('.')}" if ready.status in _NOT_READY and ready.message else ""
    capacity = resources(status.capacity)
    allocatable = capacity if status.allocatable is None else resources(status.allocatable)
    empty = Node(
        metadata.name,
        allocatable,
        allocatable,
        next((metadata.labels[key] for key in _TYPE_LABELS if key in metadata.labels), "node"),
        state=state,
        labels=Labels(metadata.labels | {NODE_NAME: metadata.name}),
        taints=tuple(taint for taint in taints if taint.key not in keys),
        barred_by=tuple(dict.fromkeys(out_of_service)),
        withdrawn=Resources({name: amount - allocatable.of(name) for name, amount in capacity.items() if is_gpu(name)}),
        instance_id=node.spec.provider_id.rpartition("/")[2] or None,
        address=next((address.address for address in status.addresses if address.type == "InternalIP"), None),
        note=", ".join(_AILING.get(key) or _LEAVING[key] for key in keys) + report or None,
    )
    return NodeSummary(empty, taints, core.seconds(ready.last_heartbeat_time), bool(status.node_info.kubelet_version))


def binding_taints(written: Iterable[core.Taint]) -> tuple[Taint, ...]:
    """PreferNoSchedule keeps no pod off a node."""
    binding = (taint for taint in written if taint.effect in ("NoSchedule", "NoExecute"))
    return tuple(Taint(taint.key, taint.value, taint.effect) for taint in binding)
