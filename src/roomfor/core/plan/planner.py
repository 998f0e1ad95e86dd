"""The order of planning: the minimums, then the waiting work, then the floor."""

from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace

from roomfor.core.plan.fitting import Fitted, fit_work
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.result import Effort, Placement, Plan, Unplaced
from roomfor.core.plan.supply import Supply
from roomfor.model.nodes import Node, NodeState
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Gang


def plan_capacity(snapshot: Snapshot, effort: Effort = "best") -> Plan:
    types = sorted(snapshot.node_types, key=lambda each: each.name)
    allowance = Allowance(snapshot, types)
    _launch_minimums(snapshot, allowance)
    work = {
        i: each for i, each in enumerate(snapshot.work) if each.count and (isinstance(each, Gang) or each.wants_a_node)
    }
    if not work and not snapshot.floor:
        return Plan(_launches(allowance), allowance.price(), minimum=_launches(allowance))
    nodes = _in_order_of_use(snapshot, ())
    supply = Supply([*nodes, *_ordered(allowance)], allowance, empty=False)
    fitted = fit_work(supply, work, effort)
    placements = _placements(supply, len(nodes), fitted)

    spent, floor_nodes, floor_unmet = fitted.spent, Counter[str](), 0
    if any(each.count for each in snapshot.floor):
        spent, floor_nodes, floor_unmet = _hold_floor(snapshot, spent, {each.node for each in placements}, effort)
    launch = _launches(spent)
    return Plan(
        launch=launch,
        usd_per_hour=spent.price(),
        placements=placements,
        unplaced=tuple(
            Unplaced(index, each.count - fitted.placed[index], supply.limit(each, spent))
            for index, each in work.items()
            if fitted.placed[index] < each.count
        ),
        minimum=_launches(allowance),
        for_floor=dict(Counter(launch) - Counter(_launches(fitted.spent))),
        floor_nodes=dict(floor_nodes),
        floor_unmet=floor_unmet,
        lower_bound=_lower_bound(fitted, allowance) if effort == "best" and spent.used == fitted.spent.used else None,
    )


def _launch_minimums(snapshot: Snapshot, allowance: Allowance) -> None:
    staying = snapshot.towards_minimums
    for kind, node_type in enumerate(allowance.types):
        if (short := node_type.min_workers - staying[node_type.name]) > 0:
            allowance.use(kind, min(-(-short // node_type.step) * node_type.step, allowance.most(kind)))


def _lower_bound(fitted: Fitted, minimums: Allowance) -> float | None:
    price, given = fitted.spent.price(), minimums.price()
    if price is None or given is None or price == given:
        return None
    from roomfor.core.plan.solver.bound import lower_bound  # HiGHS takes a while to import

    bound = lower_bound(fitted.problem, fitted.problem.placed(fitted.packing))
    return None if bound is None else min(round(given + bound, 6), price)


def _launches(allowance: Allowance) -> dict[str, int]:
    return {each.name: allowance.launched(kind) for kind, each in enumerate(allowance.types) if allowance.used[kind]}


def _ordered(allowance: Allowance) -> list[Node]:
    """The nodes that the plan has ordered so far."""
    return [
        replace(each.new_nodes(allowance.launched(kind)), state=NodeState.STARTING)
        for kind, each in enumerate(allowance.types)
        if allowance.used[kind]
    ]


def _in_order_of_use(snapshot: Snapshot, wanted: Collection[str | None]) -> list[Node]:
    """Nodes that stay anyway come first, so that those which have idled longest are left free to go."""
    with_minimum = {each.name for each in snapshot.node_types if each.min_workers}
    workers = {node.name for node in snapshot.workers}

    def rank(node: Node) -> tuple[bool, bool, bool, float, str]:
        may_go = node.idle_seconds is not None and node.name in workers and node.name not in wanted
        starting = node.state is NodeState.STARTING and not snapshot.floor
        return starting, may_go, may_go and node.type not in with_minimum, node.idle_seconds or 0, node.name

    return sorted((node for node in snapshot.nodes if node.takes_work), key=rank)


def _placements(supply: Supply, existing: int, fitted: Fitted) -> tuple[Placement, ...]:
    entries = supply.room.table.nodes
    return tuple(
        Placement(nodes, holds, node=entries[entry].name)
        if entry < existing
        else Placement(nodes, holds, type=entries[entry].type)
        for entry, nodes, holds in fitted.loads
    )


def _hold_floor(
    snapshot: Snapshot, spent: Allowance, wanted: Collection[str | None], effort: Effort
) -> tuple[Allowance, Counter[str], int]:
    """The floor is a size to hold, so it is packed on whole nodes, whatever runs on them."""
    ordered, nodes = _ordered(spent), _in_order_of_use(snapshot, wanted)
    spent = spent.fork()
    for kind in range(len(spent.types)):
        spent.use(kind, spent.launched(kind) - spent.used[kind])
    floor = {index: each for index, each in enumerate(snapshot.floor) if each.count}
    fitted = fit_work(Supply([*ordered, *nodes], spent, empty=True), floor, effort)
    held: Counter[str] = Counter()
    for load in fitted.loads:
        if 0 <= load.entry - len(ordered) < len(nodes):
            held[nodes[load.entry - len(ordered)].name] += load.nodes
    return fitted.spent, held, sum(each.count for each in snapshot.floor) - fitted.placed.total()
