"""Causes that end when other work does, or when a node arrives."""

from collections.abc import Iterator

from roomfor.core.explain.causes import Cause, Fragmented, Full, NeedsNode, Reserved
from roomfor.core.explain.cluster import Cluster, hosts, how_many
from roomfor.core.placement.gangs import single_node_needs
from roomfor.core.placement.room import Room
from roomfor.model.constraints import DomainRule
from roomfor.model.resources import GPU, Resources, display_order, in_display_order
from roomfor.model.work import Need, Work


def passing_causes(cluster: Cluster, work: Work) -> Iterator[Cause]:
    if not cluster.fits_emptied(work):
        types = {node.type for node in hosts(cluster.new_nodes, work)}
        if types:
            yield NeedsNode(tuple(node_type for node_type in cluster.snapshot.node_types if node_type.name in types))
            return
    if reserved := _reserved(cluster, work):
        yield reserved
    yield _crowded(cluster, work)


def hardest_need(cluster: Cluster, work: Work) -> Need:
    """The part of the work that has the fewest places to go."""
    needs = single_node_needs(work)
    if len(needs) == 1:
        return needs[0]
    nowhere = next((need for need in needs if not cluster.room.has_room(need)), None)
    return nowhere or min(needs, key=cluster.room.places)


def _reserved(cluster: Cluster, work: Work) -> Reserved | None:
    useful = {node: more for node, more in cluster.reserved_unused.items() if more.keys() & work.resources.keys()}
    if not useful or not how_many(room := Room.of(cluster.as_left(work, useful)), work):
        return None
    found = {
        reservation.id: reservation
        for node in hosts(room, work)
        for reservation, slot in cluster.reservations_on.get(node.name, ())
        if slot.unused.keys() & work.resources.keys()
    }
    return Reserved(tuple(found.values())) if found else None


def _crowded(cluster: Cluster, work: Work) -> Fragmented | Full:
    pool, wanted = cluster.pool(work), work.resources
    free = pool.free_in_total(wanted)
    if own := cluster.held_open_for.get(work.job, ()):
        free += Resources.total((slot.unused, 1) for slot in own)
    need = hardest_need(cluster, work)
    short = in_display_order(tuple(wanted - free))
    if (rule := _blocking_rule(cluster.room, need)) or short:
        lasting = cluster.lasting_room is not None and not how_many(cluster.lasting_room, work)
        return Full(short, free, pool.installed(wanted), rule, lasting)
    pool = cluster.pool(need)
    for name in sorted(need.resources, key=lambda name: (name != GPU, display_order(name))):
        most = max([pool.most_on_one_node(name), *(slot.unused.of(name) for slot in own)])
        if most < need.resources[name]:
            return Fragmented(need.resources, name, free[name], most)
    return Fragmented(need.resources, None)


def _blocking_rule(room: Room, need: Need) -> DomainRule | None:
    """One that other work's presence sets. A lasting one only says which nodes count, as a selector does."""
    if not need.rules:
        return None
    lasting = tuple(rule for rule in need.rules if rule.lasting and not rule.gathers)
    passing = [rule for rule in need.rules if rule not in lasting]
    if not passing or room.copies(need).any() or not room.copies(need._replace(rules=lasting)).any():
        return None
    return next((rule for rule in passing if not room.copies(need._replace(rules=(*lasting, rule))).any()), passing[0])
