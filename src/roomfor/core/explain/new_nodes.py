"""The nodes whose arrival would start one waiting entry. The plan, which weighs all entries together, may differ."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from math import inf

import numpy as np

from roomfor.core.explain.changes import AddNodes, Remedy
from roomfor.core.explain.cluster import Cluster, hosts, how_many
from roomfor.core.explain.verdict import Verdict
from roomfor.core.placement.gangs import as_one, place, single_node_needs
from roomfor.core.placement.room import Room
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.result import Limit
from roomfor.model.constraints import Labels
from roomfor.model.nodes import MAX_GPUS_PER_NODE, Node, NodeType
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import (
    ACCELERATOR_TYPE,
    CPU,
    GPU,
    UNIT,
    Resources,
    ceil_div,
    is_marker,
)
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Strategy, Work

_TYPES_TRIED = 4
_MOST_SIZES_REPACKED = 32  # for a gang with more sizes of bundle, the first packing stands


def by_adding_nodes(cluster: Cluster, verdict: Verdict, count: int, misspelt: bool) -> list[Remedy]:
    """For `count` of the verdict's copies. A type that the caps allow is preferred to a cheaper one."""
    work = cluster.allocation.work[verdict.work]
    if verdict.work in cluster.allocation.on_ready and any(rule.gathers for rule in work.rules):
        return []  # the other copies must follow those that have a place
    there = room_for_gang(cluster, verdict.work, count) if isinstance(work, Gang) else []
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
    if made_up.resources.of(GPU) > MAX_GPUS_PER_NODE * UNIT:
        return []
    nodes = _nodes_needed(work, 1, made_up, there)
    return [Remedy(AddNodes(made_up, nodes, listed=False), 1)] if nodes else []


def room_for_gang(cluster: Cluster, index: int, copies: int) -> list[Node]:
    """Nodes, ready or starting, that could take some of its bundles."""
    gang = cluster.allocation.work[index]
    most = copies * sum(each for _, each in gang.members)
    starting = list(hosts(Room.of(cluster.starting_for(index)), gang)) if cluster.starting else []
    return cluster.as_left(gang, copies=copies) + starting[:most]


def _options(
    cluster: Cluster, work: Work, count: int, there: Sequence[Node], allowance: Allowance
) -> Iterator[tuple[int, int]]:
    """A few types, cheapest first, each with the nodes of it that `count` copies take. Without prices, smallest."""
    types = cluster.snapshot.node_types
    if isinstance(work, Demand):
        per_node = cluster.new_nodes.copies(work.need)
        nodes = np.ceil(count / np.maximum(per_node, 1)).astype(np.int64)
        able = per_node.nonzero()[0]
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
    cheapest_allowed = inf
    for kind in dict.fromkeys(order[:_TYPES_TRIED] + allowed_kinds[:_TYPES_TRIED]):
        price = types[kind].price or 0
        could_be_cheaper = price * _nodes_by_totals(work, count, types[kind], there) < cheapest_allowed
        if could_be_cheaper and (needed := _nodes_needed(work, count, types[kind], there)):
            yield kind, needed
            if allowance.most(kind) >= needed:
                cheapest_allowed = min(cheapest_allowed, price * types[kind].in_whole_groups(needed))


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
    new = node_type.new_nodes(min(len(work.bundles) * count, MAX_COUNT))
    room = Room.of([*there, new])
    filled, placed = place(room.fork(), work, count, tag=0)
    if placed < count:
        return 0
    enough = max(sum(load.nodes for load in filled.loads() if load.entry is new), 1)
    if len(work.members) > _MOST_SIZES_REPACKED:
        return enough

    def are_enough(nodes: int) -> bool:
        room.resize(len(there), nodes)
        return how_many(room, work, count) == count

    # With fewer to choose from, the bundles may be packed more tightly. That is seldom so, and then one trial tells.
    fewer = range(_nodes_by_totals(work, count, node_type, there), enough)
    return fewer[bisect_left(fewer[:-1], True, key=are_enough)] if fewer and are_enough(fewer[-1]) else enough


def _nodes_by_totals(gang: Gang, count: int, node_type: NodeType, there: Sequence[Node]) -> int:
    """No fewer new nodes than this are enough, and the remedy is at least one."""
    size = node_type.new_nodes().resources
    lacking = gang.resources * count - Resources.total((node.available, node.count) for node in there)
    bounds = [1, *(ceil_div(amount, size[name]) for name, amount in lacking.items() if name in size)]
    if gang.strategy is Strategy.STRICT_SPREAD:
        bounds.append(len(gang.bundles) - sum(node.count for node in there))
    return max(bounds)


def _made_to_measure(work: Work) -> NodeType:
    need = work.need if isinstance(work, Demand) else as_one(work)
    terms = (term for term in need.selectors[0].terms if term.lists_values)
    open_domains = {
        rule.label: domain for rule in need.rules for domain, room in reversed(rule.room) if rule.label and room > 0
    }
    labels = Labels(open_domains | {term.key: term.values[0] for term in terms if term.values})
    return NodeType("new", in_whole_units(size_for(work)), labels=labels)


def size_for(work: Work) -> Resources:
    if isinstance(work, Demand):
        return work.resources
    if work.strategy is Strategy.STRICT_PACK:
        return as_one(work).resources
    return Resources({name: max(need.resources.of(name) for need, _ in work.members) for name in work.resources})


def in_whole_units(size: Resources) -> Resources:
    models = [name for name in size if name.startswith(ACCELERATOR_TYPE)]
    return Resources({**size, **{name: ceil_div(size.of(name), UNIT) * UNIT for name in (CPU, GPU, *models)}})
