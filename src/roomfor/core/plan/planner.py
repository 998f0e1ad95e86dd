"""The order of planning: the minimums, then the waiting work, then the floor."""

from collections import Counter
from collections.abc import Mapping

from roomfor.core.admission.allocation import Allocation, allocate
from roomfor.core.admission.quotas import QuotaUsage
from roomfor.core.placement.node_order import staying_first
from roomfor.core.plan.floor import hold_floor, mirrored_gangs
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.priorities import Draft, Packer
from roomfor.core.plan.result import Effort, Plan, Unplaced
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work

_QUOTA_ROUNDS = 4


def plan_capacity(snapshot: Snapshot, effort: Effort = "best", allocation: Allocation | None = None) -> Plan:
    """For the work that the allocation, made here if none is given, leaves waiting."""
    allocation = allocation or allocate(snapshot)
    if not (allocation.work or snapshot.floor or any(node_type.min_workers for node_type in snapshot.node_types)):
        return Plan()
    minimums = _with_minimums(snapshot)
    start = Draft(minimums, tuple(allocation.placements()))
    left = {index: count for index in allocation.work if (count := allocation.left(index))}
    nodes = sorted((node for node in snapshot.nodes if node.takes_work), key=lambda node: node.name)

    draft, unplaced = start, [Unplaced(index, count, None) for index, count in left.items()]
    if left and (snapshot.node_types or allocation.starting):
        packer = Packer(staying_first(nodes, snapshot), allocation.work, effort, snapshot.lifetimes)
        draft, admitted = _within_quotas(packer, start, left, allocation)
        unplaced = []
        for index, count in left.items():
            if (placed := draft.placed[index]) < count:
                wants_more = placed < admitted.get(index, 0)  # else a quota stops it, and no launch would help
                limit = packer.supply(start).limit(allocation.work[index], draft.spent) if wants_more else None
                unplaced.append(Unplaced(index, count - placed, limit))
    unplaced.sort(key=lambda each: each.work)

    mirrors = mirrored_gangs(snapshot, unplaced)
    in_use = {placement.node for placement in draft.placements}
    floor = hold_floor(
        snapshot, staying_first(nodes, snapshot, in_use) if snapshot.floor else (), draft.spent, mirrors, effort
    )
    launch = floor.spent.launches()
    provable = effort == "best" and launch == draft.spent.launches()
    return Plan(
        launch=launch,
        usd_per_hour=floor.spent.price(),
        placements=draft.placements,
        unplaced=tuple(unplaced),
        minimum=minimums.launches(),
        for_floor=dict(Counter(launch) - Counter(draft.spent.launches())),
        floor_nodes=floor.nodes,
        floor_unplaced=floor.unplaced,
        floor_mirrors=mirrors,
        lower_bound=_lower_bound(draft, minimums) if provable else None,
    )


def _with_minimums(snapshot: Snapshot) -> Allowance:
    allowance = Allowance(snapshot, sorted(snapshot.node_types, key=lambda each: each.name))
    staying = snapshot.towards_minimums if any(each.min_workers for each in allowance.types) else Counter()
    for kind, node_type in enumerate(allowance.types):
        if (short := node_type.min_workers - staying[node_type.name]) > 0:
            allowance.use(kind, min(node_type.in_whole_groups(short), allowance.most(kind)))
    return allowance


def _within_quotas(
    packer: Packer, start: Draft, left: Mapping[int, int], allocation: Allocation
) -> tuple[Draft, dict[int, int]]:
    """The packing, and how many copies of each entry its quotas would admit.

    Work that finds no node must not keep its quota from work that would, so it asks for less and all is packed again.
    """
    bound = [index for index in left if allocation.work[index].quotas]
    asking = dict(left) | {index: 0 for index in bound if not packer.supply(start).could_hold(allocation.work[index])}
    for _ in range(_QUOTA_ROUNDS):
        admitted = _admit(allocation.work, asking, allocation.quotas.fork())
        draft = packer.by_priority(start, admitted)
        unused = {index: draft.placed[index] for index in bound if draft.placed[index] < admitted[index]}
        if not unused or all(admitted[index] == asking[index] for index in bound):
            break
        asking |= unused
    ledger = allocation.quotas.fork()
    for index in bound:
        ledger.charge(allocation.work[index], draft.placed[index])
    return draft, dict(left) | {
        index: draft.placed[index] + ledger.admits(allocation.work[index], left[index] - draft.placed[index])
        for index in bound
    }


def _admit(work: Mapping[int, Work], asking: Mapping[int, int], ledger: QuotaUsage) -> dict[int, int]:
    admitted = {}
    for index, count in asking.items():
        admitted[index] = ledger.admits(work[index], count)
        ledger.charge(work[index], admitted[index])
    return admitted


def _lower_bound(draft: Draft, minimums: Allowance) -> float | None:
    price, given = draft.spent.price(), minimums.price()
    if price is None or given is None or price == given or draft.only_packing is None:
        return None
    from roomfor.core.plan.solver.bound import lower_bound  # HiGHS takes a while to import

    problem, packing = draft.only_packing
    bound = lower_bound(problem, problem.placed(packing))
    return None if bound is None else min(round(given + bound, 6), price)
