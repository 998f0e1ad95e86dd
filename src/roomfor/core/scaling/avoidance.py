"""Work that seems to fit and does not start, because the scheduler obeys a rule that we cannot see.

It gets a new node once. If it stays waiting beside that node too, the type is not bought for it for a while.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.core.placement.room import Room
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.machines import Machine, Matches, Phase
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import Avoidance, Backoff, ScalerState
from roomfor.model.nodes import Node
from roomfor.model.snapshot import Snapshot
from roomfor.model.stuck import Stuck, need_key, with_stuck_apart
from roomfor.model.work import Demand, Gang, Need, Work

PASSED_OVER_SECONDS = 30.0  # of seeming to fit with no copy starting
_JOINING_SECONDS = 30.0  # for a new node to start what it was bought for
_FIRST_AVOIDANCE_SECONDS = 600.0
_TYPES_TRIED = 2  # once so many types have failed it, the work is at fault, and no other type is tried

Waiting = dict[str, list[tuple[Work, Need]]]  # by the key of each need


def follow_stuck_work(state: ScalerState, snapshot: Snapshot, matches: Matches, now: float) -> Iterator[Decision]:
    waiting: Waiting = defaultdict(list)
    for work in snapshot.work:
        for need, _ in work.members if work.count and work.wants_a_node else ():
            waiting[need_key(need)].append((work, need))
    state.avoidances = tuple(
        replace(each, lifted=True) if _has_moved_on(each, waiting, snapshot, matches) else each
        for each in state.avoidances
        if now < each.backoff.until + each.backoff.seconds
    )
    for machine_id, machine in list(state.machines.items()):
        if not machine.bought_for or machine.phase is not Phase.RUNNING or machine_id not in matches:
            continue
        if (still_waiting := tuple(key for key in machine.bought_for if key in waiting)) != machine.bought_for:
            state.change(machine_id, bought_for=still_waiting)
        if machine.boot_was_seen and not _is_joining(machine, now):
            for work, need in (each for key in still_waiting for each in waiting[key]):
                if _is_ignored_by(work, need, matches[machine_id], state, now):
                    yield from _avoid(state, machine, work, need, now)


def stuck_work(state: ScalerState, policy: Policy, now: float) -> list[Stuck]:
    """Each with all the types that are not bought for it now."""
    types: defaultdict[Stuck, list[str]] = defaultdict(list)
    counts: Counter[Stuck] = Counter()
    for each in state.avoidances:
        if not each.lifted and now < each.backoff.until:
            work = replace(each.work, count=1)
            types[work].append(each.type)
            counts[work] = max(counts[work], each.work.count)
    return [
        replace(work, count=counts[work], types=tuple(policy.offerings if len(failed) >= _TYPES_TRIED else failed))
        for work, failed in types.items()
    ]


def with_marks(snapshot: Snapshot, state: ScalerState, policy: Policy, now: float) -> Snapshot:
    """Marks the work that has been passed over, and the types on which it has failed."""
    joining = {key for machine in state.machines.values() if _is_joining(machine, now) for key in machine.bought_for}

    def marked(demand: Demand) -> Demand:
        key = need_key(demand.need)
        passed_over = demand.wants_a_node and key not in joining and _has_fitted_for_long(key, state, now)
        return replace(demand, passed_over=True) if passed_over else demand

    def marked_gang(gang: Gang) -> Gang:
        own = (each for each in stuck if any(each.is_of(gang.name, gang.job, need) for need, _ in gang.members))
        failed_on = tuple(name for each in own for name in each.types)
        return replace(gang, failed_on=failed_on) if failed_on else gang

    stuck = stuck_work(state, policy, now)
    demands = tuple(with_stuck_apart(map(marked, snapshot.demands), stuck))
    return replace(snapshot, demands=demands, gangs=tuple(map(marked_gang, snapshot.gangs)))


def _is_joining(machine: Machine, now: float) -> bool:
    return machine.joined_at is not None and now - machine.joined_at < _JOINING_SECONDS


def _has_fitted_for_long(key: str, state: ScalerState, now: float) -> bool:
    backlog = state.backlogs.get(key)
    return backlog is not None and backlog.fits_since is not None and now - backlog.fits_since >= PASSED_OVER_SECONDS


def _is_ignored_by(work: Work, need: Need, nodes: Sequence[Node], state: ScalerState, now: float) -> bool:
    if not Room.of(nodes, empty=True).copies(need._replace(rules=())).any():
        return True  # the node is not what its type promised
    if isinstance(work, Gang):
        return False  # it also waits for its other nodes
    return _has_fitted_for_long(need_key(need), state, now) and bool(Room.of(nodes, cautious=True).copies(need).any())


def _avoid(state: ScalerState, machine: Machine, work: Work, need: Need, now: float) -> Iterator[Decision]:
    type_name, machine_id = machine.instance.type, machine.instance.id
    same = (each for each in state.avoidances if each.type == type_name and each.work.is_of(work.name, work.job, need))
    earlier = next(same, None)
    if earlier is not None and not earlier.lifted and now < earlier.backoff.until:
        return
    before = None if earlier is None else replace(earlier.backoff, until=now)
    backoff = Backoff.after(before, "it did not start", now, _FIRST_AVOIDANCE_SECONDS)
    stuck = Stuck(need_key(need), work.name, work.job, work.count)
    others = (each for each in state.avoidances if each is not earlier)
    state.avoidances = (*others, Avoidance(type_name, stuck, backoff, machine_id))
    yield Decision(
        now, "avoid", type_name, nodes=(machine_id,), work=((work.name, work.count),), seconds=backoff.seconds
    )


def _has_moved_on(avoidance: Avoidance, waiting: Waiting, snapshot: Snapshot, matches: Matches) -> bool:
    """Some of it has been cancelled or has started, so the scheduler may only have been slow."""
    stuck = avoidance.work
    own = [(work, need) for work, need in waiting.get(stuck.need, ()) if stuck.is_of(work.name, work.job, need)]
    if sum(work.count for work, _ in own) < stuck.count:
        return True
    # New copies can hide that in the count. Work of its name and size on the very node is believed once,
    # since it may be another copy that lacks the rule which we cannot see.
    if avoidance.backoff.seconds > _FIRST_AVOIDANCE_SECONDS:
        return False
    nodes = {node.name for node in matches.get(avoidance.machine or "", ())}
    like_it = {(work.name, work.job, need.resources) for work, need in own}
    return any(each.node in nodes and (each.name, each.job, each.resources) in like_it for each in snapshot.holders)
