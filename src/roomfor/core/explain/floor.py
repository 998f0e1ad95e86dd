"""Whether the cluster is as large as `request_resources()` asks."""

from msgspec.structs import replace

from roomfor.core.explain.explainer import Explainer
from roomfor.model.reasons import Group, Reason
from roomfor.model.snapshot import Snapshot


def floor_reasons(snapshot: Snapshot) -> list[Reason]:
    """A floor counts whole nodes, busy or not, so it is judged as demand on an empty cluster."""
    if not snapshot.floor:
        return []
    nodes = tuple(replace(node, available=node.resources, gpu_free=None) for node in snapshot.nodes)
    emptied = replace(snapshot, nodes=nodes, demands=snapshot.floor, gangs=(), holders=(), reservations=(), floor=())
    reasons = [Reason.FITS] * len(snapshot.floor)
    for verdict in Explainer.of(emptied).verdicts(evidence=False):
        reasons[verdict.work] = Reason.NEEDS_NODE if Group.CROWDED in verdict.reason.groups else verdict.reason
    return reasons
