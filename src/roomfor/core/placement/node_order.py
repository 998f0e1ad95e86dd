"""Which nodes take work first, in a cluster that is scaled."""

from collections.abc import Collection, Iterable

from roomfor.model.nodes import Node, NodeState
from roomfor.model.snapshot import Snapshot


def staying_first(nodes: Iterable[Node], snapshot: Snapshot, needed: Collection[str | None] = ()) -> list[Node]:
    """Nodes that stay anyway come first, so that those which have idled longest are left free to go.

    Equal nodes keep their order. `needed` names those that other work is to use.
    """
    with_minimum = {each.name for each in snapshot.node_types if each.min_workers}
    workers = {node.name for node in snapshot.workers}

    def rank(node: Node) -> tuple[bool, bool, bool, float]:
        may_go = node.idle_seconds is not None and node.name in workers and node.name not in needed
        starting = node.state is NodeState.STARTING and not snapshot.floor
        return starting, may_go, may_go and node.type not in with_minimum, node.idle_seconds or 0

    return sorted(nodes, key=rank)
