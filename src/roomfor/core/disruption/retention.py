"""Which nodes may go, and why each of the others stays."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from roomfor.core.plan.costs import hourly_price
from roomfor.core.plan.result import Plan
from roomfor.model.nodes import Node, NodeState, NodeType
from roomfor.model.resources import OBJECT_STORE
from roomfor.model.snapshot import Snapshot


class Keep(StrEnum):
    HEAD = "head"
    NOT_OURS = "not_ours"  # its type is not one that may be launched
    STARTING = "starting"
    DRAINING = "draining"
    UNHEALTHY = "unhealthy"
    BUSY = "busy"
    NEEDED = "needed"  # by waiting work
    NOT_IDLE_LONG_ENOUGH = "not_idle_long_enough"
    FLOOR = "floor"
    UNMET_FLOOR = "unmet_floor"  # held by a floor that no allowed fleet can meet
    MINIMUM = "minimum"
    STEP = "step"  # its type goes in whole groups, and too few of them may go
    PARTIAL_READ = "partial_read"


@dataclass(frozen=True, slots=True)
class Removal:
    node: Node
    count: int


@dataclass(frozen=True, slots=True)
class Kept:
    node: Node
    count: int
    reason: Keep
    seconds_left: float | None = None  # until it has been idle long enough


@dataclass(frozen=True, slots=True)
class Retention:
    remove: tuple[Removal, ...] = ()  # the longest idle first
    kept: tuple[Kept, ...] = ()
    unmet_floor_usd_per_hour: float | None = 0.0  # of the nodes kept for UNMET_FLOOR; None without prices


def review_nodes(snapshot: Snapshot, plan: Plan) -> Retention:
    types: dict[str | None, NodeType] = {each.name: each for each in snapshot.node_types}
    needed: Counter[str | None] = Counter()
    for placement in plan.placements:
        needed[placement.node] += placement.count
    holding = {holder.node for holder in snapshot.holders}
    holding |= {slot.node for reservation in snapshot.reservations for slot in reservation.slots}
    holding |= _may_be_starting_on(snapshot)

    kept: list[Kept] = []
    idle: list[Removal] = []
    for node in snapshot.nodes:
        left = node.count
        for reason, count, seconds in _claims(snapshot, plan, node, types.get(node.type), needed, holding):
            if (more := count - (node.count - left)) > 0:
                kept.append(Kept(node, more, reason, seconds))
                left -= more
        if left:
            idle.append(Removal(node, left))

    remove = []
    quotas = _removable(snapshot, idle, types)
    for each in sorted(idle, key=lambda each: (-(each.node.idle_seconds or 0), each.node.name)):
        left = each.count
        for reason, quota in quotas:
            allowed = min(left, quota[each.node.type])
            quota[each.node.type] -= allowed
            kept += [Kept(each.node, left - allowed, reason)] * (allowed < left)
            left = allowed
        remove += [Removal(each.node, left)] * (left > 0)
    held = hourly_price((types[each.node.type], each.count) for each in kept if each.reason is Keep.UNMET_FLOOR)
    return Retention(tuple(remove), tuple(kept), held)


def _may_be_starting_on(snapshot: Snapshot) -> set[str]:
    """Work that asks for nothing leaves no mark on its node until it runs, and until then Ray accepts a drain."""
    starting = (each for each in snapshot.demands if each.state == "starting" and not each.resources)
    selectors = {selector for each in starting for selector in each.need.selectors}
    return {node.name for node in snapshot.nodes if any(selector.matches(node.labels) for selector in selectors)}


def _claims(
    snapshot: Snapshot,
    plan: Plan,
    node: Node,
    node_type: NodeType | None,
    needed: Mapping[str | None, int],
    holding: set[str],
) -> Iterator[tuple[Keep, int, float | None]]:
    """Each reason, with how many of the entry's nodes it keeps. One node can serve several reasons."""
    if node.head or node_type is None:
        yield Keep.HEAD if node.head else Keep.NOT_OURS, node.count, None
    elif node.state is not NodeState.READY:
        yield Keep(node.state.value), node.count, None
    elif node.idle_seconds is None or node.name in holding or _in_use(node):
        yield Keep.BUSY, node.count, None
    else:
        yield Keep.NEEDED, needed[node.name], None
        own = node_type.idle_timeout_minutes
        wait = 60 * (snapshot.idle_timeout_minutes if own is None else own) - node.idle_seconds
        yield Keep.UNMET_FLOOR if plan.floor_unmet else Keep.FLOOR, plan.floor_nodes.get(node.name, 0), None
        if wait > 0:
            yield Keep.NOT_IDLE_LONG_ENOUGH, node.count, wait


def _in_use(node: Node) -> bool:
    """Spare copies of objects take room in the object store, but are no reason to stay."""
    return any(name != OBJECT_STORE for name in (node.resources - node.available).without_markers())


def _removable(
    snapshot: Snapshot, idle: list[Removal], types: Mapping[str | None, NodeType]
) -> list[tuple[Keep, Counter[str | None]]]:
    """For each limit on removal, how many nodes of each type it lets go."""
    spare = snapshot.towards_minimums
    timed_out: Counter[str | None] = Counter()
    for each in idle:
        timed_out[each.node.type] += each.count
    over = Counter(
        {name: max(0, min(count, spare[name] - types[name].min_workers)) for name, count in timed_out.items()}
    )
    in_steps = Counter({name: count - count % types[name].step for name, count in over.items()})
    return [
        (Keep.MINIMUM, over),
        (Keep.STEP, in_steps),
        *([(Keep.PARTIAL_READ, Counter[str | None]())] * snapshot.partial),
    ]
