"""The nodes whose arrival would start one waiting entry. The plan, which weighs all entries together, may differ."""

from collections.abc import Iterator, Sequence

import numpy as np

from roomfor.core.explain.cluster import Cluster, hosts, how_many
from roomfor.core.explain.verdict import AddNodes, Remedy, Verdict
from roomfor.core.placement.gangs import as_one, single_node_needs
from roomfor.core.placement.room import Room
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.result import Limit
from roomfor.model.constraints import Labels
from roomfor.model.nodes import Node, NodeType
from roomfor.model.resources import CPU, GPU, UNIT, Resources, is_marker
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Strategy, Work

_TYPES_TRIED = 4


def by_adding_nodes(cluster: Cluster, verdict: Verdict, count: int, misspelt: bool) -> list[Remedy]:
    """For `count` of the verdict's copies. A type that the caps allow is preferred to a cheaper one."""
    work = cluster.allocation.work[verdict.work]
    if verdict.work in cluster.allocation.on_ready and any(rule.gathers for rule in work.rules):
        return []  # the other copies must follow those that have a place
    there = room_for_gang(cluster, verdict.work, len(work.bundles) * count) if isinstance(work, Gang) else []
    # What the plan launches for other work is no longer there to be had.
    allowance = cluster.allowance if verdict.bought else cluster.allowance_after_plan
    offers = [
        _priced_against_limits(cluster.snapshot, allowance, kind, nodes)
        for kind, nodes in _options(cluster, work, count, there, allowance)
    ]
    if offers:
        on_offer = [offer for offer in offers if offer.type.unavailable is None]
        on_offer.sort(key=lambda offer: (bool(offer.raised), (offer.type.price or 0) * offer.count))
        return [Remedy(offer, count) for offer in on_offer[:1]]
    if misspelt or any(map(is_marker, work.resources)):
        return []
    made_up = _made_to_measure(work)
    nodes = _nodes_needed(work, 1, made_up, there)
    return [Remedy(AddNodes(made_up, nodes, listed=False), 1)] if nodes else []


def room_for_gang(cluster: Cluster, index: int, most: int) -> list[Node]:
    """Nodes, ready or starting, that could take some of its bundles."""
    gang = cluster.allocation.work[index]
    return cluster.as_left(gang)[:most] + hosts(Room.of(cluster.starting_for(index)), gang)[:most]


def _options(
    cluster: Cluster, work: Work, count: int, there: Sequence[Node], allowance: Allowance
) -> Iterator[tuple[int, int]]:
    """A few types, cheapest first, each with the nodes of it that `count` copies take. Without prices, smallest."""
    types = cluster.snapshot.node_types
    if isinstance(work, Demand):
        each = cluster.new_nodes.copies(work.need)
        nodes = -(-count // np.maximum(each, 1))
        able = each.nonzero()[0]
        order = able[np.lexsort((nodes[able], *(cost[able] * nodes[able] for cost in cluster.type_costs)))].tolist()
        allowed = next((kind for kind in order if allowance.most(kind) >= nodes[kind]), None)
        for kind in order[:1] if allowed is None else [allowed]:
            if not work.rules or how_many(Room.of([types[kind].new_nodes(int(nodes[kind]))]), work, count) == count:
                yield kind, int(nodes[kind])
        return
    fits = [cluster.new_nodes.copies(need) > 0 for need in single_node_needs(work)]
    holds_some, holds_all = np.logical_or.reduce(fits), np.logical_and.reduce(fits)
    order = [kind for kind in np.lexsort((*cluster.type_costs, ~holds_all)).tolist() if holds_some[kind]]
    allowed_kinds = [kind for kind in order if allowance.most(kind)]
    for kind in dict.fromkeys(order[:_TYPES_TRIED] + allowed_kinds[:_TYPES_TRIED]):
        if needed := _nodes_needed(work, count, types[kind], there):
            yield kind, needed


def _priced_against_limits(snapshot: Snapshot, allowance: Allowance, kind: int, nodes: int) -> AddNodes:
    node_type = snapshot.node_types[kind]
    nodes = node_type.in_whole_groups(nodes)

    def raised(limit: Limit, excess: float) -> tuple[Limit, float]:
        now = {
            "max_workers": snapshot.max_workers,
            "type_max_workers": node_type.max_workers,
            "max_usd_per_hour": snapshot.max_usd_per_hour,
        }[limit.setting]
        return limit, (now or 0) + excess

    return AddNodes(node_type, nodes, raised=tuple(raised(*each) for each in allowance.shortfalls(kind, nodes)))


def _nodes_needed(work: Work, count: int, node_type: NodeType, there: Sequence[Node]) -> int:
    """The fewest new nodes with which, beside those that are `there`, all copies fit. Zero if none do."""
    if isinstance(work, Demand):
        return how_many(Room.of([node_type.new_nodes()]), work) * count
    bundles = len(work.bundles) * count
    low, high = 1, bundles + 1
    while low < high:
        middle = (low + high) // 2
        if how_many(Room.of([*there, node_type.new_nodes(middle)]), work, count) == count:
            high = middle
        else:
            low = middle + 1
    return low if low <= bundles else 0


def _made_to_measure(work: Work) -> NodeType:
    need = work.need if isinstance(work, Demand) else as_one(work)
    resources = need.resources
    if isinstance(work, Gang) and work.strategy is not Strategy.STRICT_PACK:
        resources = Resources({name: max(bundle.of(name) for bundle in work.bundles) for name in resources})
    whole = {name: -(-resources.of(name) // UNIT) * UNIT for name in (CPU, GPU)}
    terms = (term for term in need.selectors[0].terms if term.operator == "in" and not term.negated)
    labels = Labels({term.key: term.values[0] for term in terms if term.values})
    return NodeType("new", Resources({**resources, **whole}), labels=labels)
