"""Spare nodes for a mixed burst, so that none of it waits for a second boot.

Ray does not place work as it was packed: a small task may take the node that was bought for a large one. So the
burst is placed on trial as Ray would place it, and nodes are added for what is left over.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from roomfor.core.placement.room import Room
from roomfor.core.plan import plan_capacity
from roomfor.core.plan.result import Plan
from roomfor.core.plan.solver.candidates import FixedRandom
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import GPU, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand

_TOLERATED_SHARE = 0.02  # of the burst, that may be left over
_TOLERATED_COPIES = 2
_MOST_TRIALS = 5
_MOST_NODES, _MOST_SIZES = 2000, 200  # past these a trial would hold up the launch
_SPREADING_PASSES = 4
_ONE_PER_NODE = "\0one for each node"


def spare_nodes(snapshot: Snapshot, plan: Plan) -> Counter[str]:
    """By type, and within the limits that the plan leaves."""
    burst, spare = _burst(snapshot, plan), Counter[str]()
    if not 1 < len(burst) <= _MOST_SIZES or any(each.limit for each in plan.unplaced):
        return spare
    tolerated = max(_TOLERATED_SHARE * sum(each.count for each in burst), _TOLERATED_COPIES)
    types, chance = {each.name: each for each in snapshot.node_types}, FixedRandom()
    starting = [node for node in snapshot.nodes if node.state is NodeState.STARTING]
    for _ in range(_MOST_TRIALS):
        ordered = [types[name].new_nodes(count) for name, count in (spare + Counter(plan.launch)).items()]
        coming = [*starting, *ordered]
        if sum(node.count for node in coming) > _MOST_NODES:
            break
        left = _left_over(burst, [replace(node, count=1) for node in coming for _ in range(node.count)], chance)
        if sum(each.count for each in left) <= tolerated:
            break
        # The nodes count against the limits, and take no work.
        paid_for = tuple(replace(node, state=NodeState.DRAINING) for node in (*snapshot.nodes, *ordered))
        without_minimums = tuple(replace(each, min_workers=0) for each in snapshot.node_types)
        rest = replace(snapshot, nodes=paid_for, node_types=without_minimums, demands=tuple(left), gangs=(), floor=())
        if not (more := plan_capacity(rest, "fast").launch):
            break
        spare.update(more)
    return spare


def _burst(snapshot: Snapshot, plan: Plan) -> list[Demand]:
    """The requests that wait for a node to come. Those under a quota are left out, since spares could pass it."""
    if not plan.launch:
        return []
    ready = {node.name for node in snapshot.nodes if node.usable}
    counts: Counter[int] = Counter()
    for placement in (each for each in plan.placements if each.node not in ready):
        for hold in placement.holds:
            counts[hold.work] += hold.count * placement.count
    return [
        replace(demand, count=counts[index])
        for index, demand in enumerate(snapshot.demands)
        if counts[index] and not (demand.quotas or demand.rules)
    ]


def _left_over(burst: Sequence[Demand], nodes: Sequence[Node], chance: FixedRandom) -> list[Demand]:
    """Ray spreads each size over the nodes in no set order, and keeps work off GPU nodes if it needs none."""
    room = Room.of(nodes)
    without_gpus = room.table.total(GPU) == 0
    left = []
    for demand in burst:
        count, need = demand.count, demand.need
        one_each = need._replace(resources=need.resources + Resources({_ONE_PER_NODE: 1}))
        rank = np.argsort(chance.uniform(len(nodes))[:, 0], kind="stable")
        for among in (None,) if GPU in need.resources else (without_gpus, None):
            for _ in range(_SPREADING_PASSES):
                room.grant(_ONE_PER_NODE, 1)
                count -= room.take(one_each, count, rank=rank, among=among)
            count -= room.take(need, count, rank=rank, among=among)
        if count:
            left.append(replace(demand, count=count))
    return left
