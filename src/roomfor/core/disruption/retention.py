"""Which nodes may go, and why each of the others stays."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

from roomfor.core.plan.costs import hourly_price
from roomfor.core.plan.result import Plan
from roomfor.model.constraints import Selector
from roomfor.model.nodes import Node, NodeState, NodeType
from roomfor.model.resources import OBJECT_STORE
from roomfor.model.snapshot import Snapshot

_GROUP_LABELS = ("ray.io/worker-group-replica-name", "ray.io/tpu-slice-name")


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
    KEPT = "kept"  # by `roomfor keep`
    PAUSED = "paused"  # by `roomfor pause`


@dataclass(frozen=True, slots=True)
class Removal:
    node: Node
    count: int


class Kept(Struct, frozen=True):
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
    holding |= may_be_starting_on(snapshot)

    kept: list[Kept] = []
    idle: list[Removal] = []
    for node in snapshot.nodes:
        is_plain = node.count and node.type in types and node.usable and not (node.head or snapshot.controls)
        if is_plain and node.idle_seconds is None:
            kept.append(Kept(node, node.count, Keep.BUSY))  # as nearly all are, which need no closer look
            continue
        staying = 0
        for reason, count, seconds in _reasons_to_stay(snapshot, plan, node, types.get(node.type), needed, holding):
            if count > staying:  # one node can serve several reasons
                kept.append(Kept(node, count - staying, reason, seconds))
                staying = count
        if staying < node.count:
            idle.append(Removal(node, node.count - staying))
    idle.sort(key=lambda each: (-(each.node.idle_seconds or 0), each.node.name))

    if snapshot.partial or snapshot.ordered("pause_removals"):
        reason = Keep.PARTIAL_READ if snapshot.partial else Keep.PAUSED
        kept += [Kept(each.node, each.count, reason) for each in idle]
        idle = []
    remove = _above_minimums(snapshot, _in_whole_groups(idle, kept, types), kept, types) if idle else []
    held = hourly_price((types.get(each.node.type), each.count) for each in kept if each.reason is Keep.UNMET_FLOOR)
    return Retention(tuple(remove), tuple(kept), held)


def group_of(node: Node) -> str | None:
    """Hosts of one group work together, so they stay or go together."""
    return node.group or next((name for label in _GROUP_LABELS if (name := node.labels.value(label))), None)


def may_be_starting_on(snapshot: Snapshot) -> set[str]:
    """Work that asks for nothing leaves no mark on its node until it runs, and until then Ray accepts a drain."""
    selectors: set[Selector] = set()
    for each in snapshot.demands:
        # Work in trouble on a known node is a holder there, and work whose set-up fails loses nothing by a drain.
        accounted_for = each.trouble is not None and (each.trouble.node or each.trouble.reason == "setup_failing")
        if each.state == "starting" and not each.resources and not accounted_for:
            selectors.update(each.need.selectors)
    return {node.name for selector in selectors for node in snapshot.nodes if selector.matches(node.labels)}


def _reasons_to_stay(
    snapshot: Snapshot,
    plan: Plan,
    node: Node,
    node_type: NodeType | None,
    needed: Mapping[str | None, int],
    holding: set[str],
) -> Iterator[tuple[Keep, int, float | None]]:
    """Each reason, with how many of the entry's nodes it keeps, and for how long if that is known."""
    if node.head:
        yield Keep.HEAD, node.count, None
    elif snapshot.controls and any(control.names(node) for control in snapshot.ordered("keep")):
        yield Keep.KEPT, node.count, None
    elif node_type is None and not node.retired:
        yield Keep.NOT_OURS, node.count, None
    elif node.state is not NodeState.READY:
        yield Keep(node.state.value), node.count, None
    elif node.idle_seconds is None or node.name in holding or _in_use(node):
        yield Keep.BUSY, node.count, None
    else:
        yield Keep.NEEDED, needed[node.name], None
        yield Keep.UNMET_FLOOR if plan.floor_unmet else Keep.FLOOR, plan.floor_nodes.get(node.name, 0), None
        own = None if node_type is None else node_type.idle_timeout_minutes
        wait = 60 * (snapshot.idle_timeout_minutes if own is None else own) - node.idle_seconds
        if wait > 0:
            yield Keep.NOT_IDLE_LONG_ENOUGH, node.count, wait


def _in_use(node: Node) -> bool:
    """Spare copies of objects take room in the object store, but are no reason to stay."""
    return any(name != OBJECT_STORE for name in (node.resources - node.available).without_markers())


def _in_whole_groups(idle: list[Removal], kept: list[Kept], types: Mapping[str | None, NodeType]) -> list[Removal]:
    """Those of which no fellow host stays. The others are added to `kept`."""
    staying = {(each.node.type, group) for each in kept if (group := group_of(each.node))}
    going = []
    for each in idle:
        if (each.node.type, group_of(each.node)) in staying:
            kept.append(Kept(each.node, each.count, Keep.STEP))
        else:
            going.append(each)
    return going


def _above_minimums(
    snapshot: Snapshot, idle: list[Removal], kept: list[Kept], types: Mapping[str | None, NodeType]
) -> list[Removal]:
    """As many as `min_workers` lets go, in multiples of each type's step. The others are added to `kept`."""
    idle_of_type: Counter[str | None] = Counter()
    for each in idle:
        idle_of_type[each.node.type] += each.count
    running = snapshot.towards_minimums
    above_minimum, in_whole_steps = idle_of_type.copy(), idle_of_type.copy()
    for name in idle_of_type.keys() & types.keys():
        above_minimum[name] = max(0, min(idle_of_type[name], running[name] - types[name].min_workers))
        in_whole_steps[name] = above_minimum[name] // types[name].step * types[name].step

    by_group: defaultdict[str, list[Removal]] = defaultdict(list)
    for each in idle:
        by_group[group_of(each.node) or each.node.name].append(each)
    going = []
    for each in (each for hosts in by_group.values() for each in hosts):
        count = each.count
        for reason, may_go in ((Keep.MINIMUM, above_minimum), (Keep.STEP, in_whole_steps)):
            allowed = min(count, may_go[each.node.type])
            may_go[each.node.type] -= allowed
            if allowed < count:
                kept.append(Kept(each.node, count - allowed, reason))
            count = allowed
        if count:
            going.append(Removal(each.node, count))
    return going
