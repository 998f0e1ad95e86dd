"""Causes that no amount of waiting removes."""

from collections.abc import Iterator

import numpy as np

from roomfor.core.explain.causes import Cause, NoMatchingNode, TooFewNodes, TooLarge, Unhealthy, UnknownResource
from roomfor.core.explain.cluster import Cluster, hosts, how_many
from roomfor.core.placement.node_table import Mask, NodeTable, untolerated
from roomfor.core.placement.room import Room
from roomfor.model.constraints import Toleration
from roomfor.model.resources import ACCELERATOR_TYPE, CPU, GPU, MEMORY, NODE_PIN, NOTHING, Resources, is_marker
from roomfor.model.work import Gang, Need, Strategy, Work
from roomfor.spelling import nearest

_LIKENESS = 0.7  # any less, and TPU and GPU would be misspellings of CPU
_MIG = "nvidia.com/mig-"
_EVERYTHING = (Toleration(),)
_OTHER_NAMES = {
    **dict.fromkeys(("num_cpus", "cpus", "cores", "vcores", "vcpu", "vcpus"), CPU),
    **dict.fromkeys(("num_gpus", "gpus", "nvidia.com/gpu"), GPU),
    **dict.fromkeys(("mem", "ram"), MEMORY),
}


def lasting_causes(cluster: Cluster, work: Work) -> list[Cause]:
    if cluster.fits_emptied(work) or how_many(cluster.healthy, work):
        return []
    if not cluster.anything.table.nodes and not cluster.snapshot.hidden_types:
        return [NoMatchingNode(Need(work.resources))]
    causes = [cause for need, _ in work.members for cause in _never_fits(cluster, need)]
    if causes:
        return causes
    if isinstance(work, Gang) and not how_many(cluster.anything, work):
        return [_too_few_nodes(cluster.anything, work)]
    names = {node.name for node in hosts(Room.of(cluster.mended, empty=True), work)}
    return [Unhealthy(tuple(node for node in cluster.ailing if node.name in names))]


def _never_fits(cluster: Cluster, need: Need) -> Iterator[Cause]:
    room, table = cluster.anything, cluster.anything.table
    if room.copies(need).any():
        return
    unknown = [name for name in sorted(need.resources) if not table.total(name).any()]
    for name in unknown:
        if name.startswith(ACCELERATOR_TYPE):
            yield _unknown_accelerator(cluster, name)
            continue
        if name.startswith(NODE_PIN):  # a near address is another machine
            yield UnknownResource(name, None)
            continue
        known = {other for other in cluster.resource_names if is_marker(other) == is_marker(name)}
        alias = _OTHER_NAMES.get(name.lower())
        if cluster.snapshot.aliases and name.lower() == "nvidia.com/gpu":
            alias = None  # on Kubernetes, one vendor's name does not stand for another's cards
        if name.startswith(_MIG):  # a slice of another size is no misspelling
            known = {other for other in known if not other.startswith(_MIG)}
        yield UnknownResource(name, alias if alias in known else nearest(name, known - set(need.resources), _LIKENESS))
    need = need._replace(resources=need.resources.only(lambda name: name not in unknown))
    matching = table.matching(need.selectors)
    if not matching.any():
        if any(need.selectors) or not unknown:
            yield _unmatched(table, need)
        return
    if room.copies(need).any():
        return
    # A rule that only names nodes, as a volume's zone does, narrows the question as a selector would.
    pins = tuple(rule for rule in need.rules if rule.lasting and not rule.members)
    for rule in pins:
        matching = matching & (room.left_by(rule) > 0)
        if not matching.any():
            yield NoMatchingNode(need, rule=rule)
            return
    anywhere = need._replace(rules=pins, tolerations=_EVERYTHING)
    if not (large_enough := room.copies(anywhere) > 0).any():
        largest = {name: int(table.total(name)[matching].max()) for name in need.resources}
        over = need.resources - Resources(largest) or need.resources
        overheads = (cluster.overhead.get(table.nodes[row].name, NOTHING) for row in matching.nonzero()[0].tolist())
        yield TooLarge(
            need.resources, Resources(largest), overhead=any(name in held for held in overheads for name in over)
        )
    elif not room.copies(need._replace(rules=pins)).any():
        yield _tainted(table, need, large_enough)
    else:
        alone = (rule for rule in need.rules if not room.copies(need._replace(rules=(*pins, rule))).any())
        yield NoMatchingNode(need, rule=next(alone, need.rules[0]))


def _unknown_accelerator(cluster: Cluster, wanted: str) -> UnknownResource:
    """Models' names are much alike, so only a difference in letter case is a misspelling."""
    known = sorted(name for name in cluster.resource_names if name.startswith(ACCELERATOR_TYPE))
    near = next((name for name in known if name.lower() == wanted.lower()), None)
    return UnknownResource(wanted, near, tuple(name.removeprefix(ACCELERATOR_TYPE) for name in known))


def _unmatched(table: NodeTable, need: Need) -> NoMatchingNode:
    term = next((term for term in need.selectors[0].terms if not table.accepted(term).any()), None)
    if term is None:
        return NoMatchingNode(need)
    values = tuple(sorted(value for value in table.label(term.key)[0] if value is not None))
    near_key = None if values else nearest(term.key, {key for node in table.nodes for key in node.labels}, _LIKENESS)
    return NoMatchingNode(need, term, values, near_key)


def _tainted(table: NodeTable, need: Need, large_enough: Mask) -> NoMatchingNode:
    nodes = (table.nodes[row] for row in large_enough.nonzero()[0].tolist())
    taints = {taint: None for node in nodes for taint in untolerated(node.taints, need.tolerations)}
    return NoMatchingNode(need, taints=tuple(taints))


def _too_few_nodes(room: Room, gang: Gang) -> TooFewNodes:
    counts = room.counts * np.logical_or.reduce([room.copies(need) > 0 for need, _ in gang.members])
    if gang.strategy is Strategy.STRICT_PACK:
        most = {name: int(room.free(name)[counts > 0].max()) for name in gang.resources}
    else:
        most = {name: int(room.free(name).astype(float) @ counts) for name in gang.resources}
    return TooFewNodes(int(counts.sum()), Resources(most))
