"""Whether the cluster is as large as `request_resources()` asks."""

from msgspec.structs import replace

from roomfor.core.explain.explainer import judge
from roomfor.model.snapshot import Snapshot


def floor_reasons(snapshot: Snapshot) -> list[str]:
    """A floor counts whole nodes, busy or not, so it is judged as demand on an empty cluster."""
    if not snapshot.floor:
        return []
    nodes = tuple(replace(node, available=node.resources, gpu_free=None) for node in snapshot.nodes)
    emptied = replace(snapshot, nodes=nodes, demands=snapshot.floor, gangs=(), holders=(), reservations=(), floor=())
    reasons = {verdict.work: verdict.reason for verdict in judge(emptied, evidence=False)}
    too_small = {"full": "needs_node", "fragmented": "needs_node"}
    return [too_small.get(reason := reasons.get(index, "fits"), reason) for index in range(len(snapshot.floor))]
