"""The nodes whose arrival would start one waiting entry. The plan, which weighs all entries together, may differ."""

import numpy as np

from roomfor.core.explain.cluster import Cluster, hosts, how_many
from roomfor.core.explain.verdict import (
    AddNodes,
    Remedy,
)
from roomfor.core.placement.gangs import as_one, single_node_needs
from roomfor.core.placement.room import Room
from roomfor.model.constraints import Labels
from roomfor.model.nodes import NodeType
from roomfor.model.resources import CPU, GPU, UNIT, Resources, is_marker
from roomfor.model.work import Demand, Gang, Strategy, Work

_TYPES_TRIED_FOR_A_GANG = 4


def by_adding_nodes(cluster: Cluster, work: Work, count: int, misspelt: bool) -> list[Remedy]:
    if cheapest := cheapest_nodes(cluster, work, count):
        return [Remedy(cheapest, count)]
    if misspelt or any(map(is_marker, work.resources)):
        return []
    made_up = _made_to_measure(work)
    nodes = _nodes_needed(cluster, work, 1, made_up)
    return [Remedy(AddNodes(made_up, nodes, listed=False), 1)] if nodes else []


def cheapest_nodes(cluster: Cluster, work: Work, count: int) -> AddNodes | None:
    """Of one type, enough for `count` copies. Without prices, the smallest that will do."""
    types = cluster.snapshot.node_types
    if isinstance(work, Demand):
        each = cluster.new_nodes.copies(work.need)
        nodes = -(-count // np.maximum(each, 1))
        able = each.nonzero()[0]
        costs = [column[able] * nodes[able] for column in cluster.type_costs]
        if not len(able):
            return None
        best = int(able[np.lexsort((nodes[able], *costs))[0]])
        offers = [AddNodes(types[best], int(nodes[best]))]
        if work.rules and how_many(Room.of([types[best].new_nodes(offers[0].count)]), work, count) < count:
            return None
    else:
        names = {node.type for node in hosts(cluster.new_nodes, work)}
        whole = np.logical_and.reduce([cluster.new_nodes.copies(need) > 0 for need in single_node_needs(work)])
        order = [int(at) for at in np.lexsort((*cluster.type_costs, ~whole)) if types[at].name in names]
        offers = [
            AddNodes(types[at], _nodes_needed(cluster, work, count, types[at]))
            for at in order[:_TYPES_TRIED_FOR_A_GANG]
        ]
    offers = [_in_whole_groups(offer) for offer in offers if offer.count]
    return min(offers, key=lambda offer: (offer.type.price or 0) * offer.count, default=None)


def _in_whole_groups(offer: AddNodes) -> AddNodes:
    return AddNodes(offer.type, -(-offer.count // offer.type.step) * offer.type.step)


def _nodes_needed(cluster: Cluster, work: Work, count: int, node_type: NodeType) -> int:
    """The fewest new nodes with which, beside the room that is left, all copies fit. Zero if none do."""
    if isinstance(work, Demand):
        return how_many(Room.of([node_type.new_nodes()]), work) * count
    bundles = len(work.bundles) * count
    left = cluster.as_left(work)[:bundles]
    low, high = 1, bundles + 1
    while low < high:
        middle = (low + high) // 2
        if how_many(Room.of([*left, node_type.new_nodes(middle)]), work, count) == count:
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
