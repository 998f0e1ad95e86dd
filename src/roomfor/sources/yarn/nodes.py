"""NodeManagers as the model's nodes."""

from collections import Counter
from collections.abc import Sequence

from roomfor.model.constraints import Labels, Selector, Term
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import NOTHING, Resources
from roomfor.sources.yarn.replies import Metrics, NodeInfo, Size, items, resources

PARTITION = "partition"
DEFAULT_PARTITION = "DEFAULT_PARTITION"  # as YARN's own pages call the nodes without a label

_TYPE = "NodeManager"
_STATES = {"RUNNING": NodeState.READY, "NEW": NodeState.STARTING, "DECOMMISSIONING": NodeState.DRAINING}
_GONE = ("DECOMMISSIONED", "SHUTDOWN")
NODE_STATES = {*_STATES, *_GONE, "UNHEALTHY", "LOST", "REBOOTED"}


def in_partition(partition: str) -> Selector:
    return Selector([Term(PARTITION, values=(partition or DEFAULT_PARTITION,))])


def partition_of(node: Node) -> str:
    return "" if (label := node.labels.value(PARTITION)) in (None, DEFAULT_PARTITION) else label or ""


def read_nodes(infos: Sequence[NodeInfo]) -> list[Node]:
    seen = Counter[str]()
    nodes = []
    for info in infos:
        if info.state not in _GONE:
            seen[info.id] += 1
            nodes.append(_node(info, info.id if seen[info.id] == 1 else f"{info.id} #{seen[info.id]}"))
    return nodes


def pooled(metrics: Metrics) -> list[Node]:
    """All that the cluster's totals can say: one node that stands for them all."""
    total = resources(Size(metrics.total_mb, metrics.total_virtual_cores, gpus=metrics.total_gpus))
    free = resources(Size(metrics.available_mb, metrics.available_virtual_cores, gpus=metrics.available_gpus))
    labels = Labels({PARTITION: DEFAULT_PARTITION})
    return [Node("all nodes together", total, free.capped(total), _TYPE, labels=labels)] if total else []


def _node(info: NodeInfo, name: str) -> Node:
    used = Size(info.used_mb, info.used_virtual_cores, gpus=info.used_gpus).amounts()
    free = Size(info.free_mb, info.available_virtual_cores, gpus=info.free_gpus).amounts()
    used |= info.used_resource.amounts() if info.used_resource else {}
    free |= info.available_resource.amounts() if info.available_resource else {}
    # Summed before clipping, since an overcommitted node has less than nothing free.
    total = Resources(
        {key: used.get(key, 0) + free.get(key, 0) for key in used | free} | {**resources(info.total_resource)}
    )
    state = _STATES.get(info.state, NodeState.UNHEALTHY)
    partition = next(iter(items(info.node_labels)), "")
    note = None
    if state is not NodeState.READY:
        said = [info.state.lower()] if info.state != "UNHEALTHY" else []
        note = ": ".join(said + ([info.health_report] if info.health_report else [])) or None
    return Node(
        name,
        total,
        NOTHING if state is NodeState.UNHEALTHY else Resources(free).capped(total),
        f"{_TYPE} ({partition})" if partition else _TYPE,
        state=state,
        labels=Labels({PARTITION: partition or DEFAULT_PARTITION} | ({"rack": info.rack} if info.rack else {})),
        address=info.node_host_name,
        note=note,
    )
