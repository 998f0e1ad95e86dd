"""The floor, which `request_resources()` sets: a size to hold, packed on whole nodes whatever runs on them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.core.plan.fitting import fit_work
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.result import Effort, Unplaced
from roomfor.core.plan.supply import Supply
from roomfor.model.nodes import Node
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Gang


class HeldFloor(NamedTuple):
    spent: Allowance
    nodes: Mapping[str, int]  # the existing nodes that make it up, by entry
    unplaced: tuple[Unplaced, ...] = ()


def mirrored_gangs(snapshot: Snapshot, unplaced: Sequence[Unplaced]) -> dict[int, int]:
    """For each floor entry, how many of its requests only repeat the bundles of a gang that the plan cannot start.

    Ray Train asks for its workers both ways. Part of such a floor is of no use, though part of any other floor is.
    """
    mirrors: Counter[int] = Counter()
    everything = snapshot.work
    for each in unplaced if snapshot.floor else ():
        if isinstance(gang := everything[each.work], Gang):
            mirrors += _one_mirror(snapshot, gang, mirrors)
    return dict(mirrors)


def _one_mirror(snapshot: Snapshot, gang: Gang, taken: Counter[int]) -> Counter[int]:
    """Empty unless the floor has every bundle."""
    found, bundles = Counter[int](), Counter(gang.bundles)
    for index, request in enumerate(snapshot.floor):
        if request.resources in bundles and (request.owner is None or request.owner.is_same(gang.owner)):
            found[index] = min(request.count - taken[index], bundles[request.resources])
            bundles[request.resources] -= found[index]
    return Counter() if bundles.total() else found


def hold_floor(
    snapshot: Snapshot, nodes: Sequence[Node], spent: Allowance, mirrors: Mapping[int, int], effort: Effort
) -> HeldFloor:
    floor = {
        index: replace(request, count=count)
        for index, request in enumerate(snapshot.floor)
        if request.wants_a_node and (count := request.count - mirrors.get(index, 0))
    }
    if not floor:
        return HeldFloor(spent, {})
    supply = Supply(nodes, spent, empty=True)
    fitted = fit_work(supply.fork(), floor, floor, effort)
    held: Counter[str] = Counter()
    for placement in fitted.placements:
        if placement.node is not None:
            held[placement.node] += placement.count
    unplaced = tuple(
        Unplaced(index, request.count - fitted.placed[index], supply.limit(request, fitted.spent))
        for index, request in floor.items()
        if fitted.placed[index] < request.count
    )
    return HeldFloor(fitted.spent, dict(held), unplaced)
