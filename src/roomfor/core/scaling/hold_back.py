"""Buying less than the plan says: for a backlog that drains by itself, and while new nodes settle."""

from collections import Counter, defaultdict
from functools import lru_cache
from math import ceil
from statistics import median

from msgspec.structs import replace

from roomfor.core.placement.room import Room
from roomfor.core.plan.result import Plan
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import Backlog, ScalerState
from roomfor.model.snapshot import Snapshot
from roomfor.model.stuck import need_key
from roomfor.model.work import Demand, Need

SETTLE_SECONDS = 10.0  # Ray samples use and backlog apart, so for a moment started tasks still show as waiting
_MEASURING_SHARE = 1 / 30  # of a boot: the delay that is worth knowing whether a backlog drains by itself
_PATIENCE_SHARE = 1 / 10  # the most, when a growing backlog keeps restarting the measurement


def measure_backlogs(state: ScalerState, snapshot: Snapshot, now: float) -> None:
    waiting: Counter[Need] = Counter()
    for demand in snapshot.demands:
        if demand.wants_a_node:
            waiting[demand.need] += demand.count
    earlier, state.backlogs = state.backlogs, {}
    if not waiting:
        return
    free = Room.of([node for node in snapshot.nodes if node.usable])
    emptied = Room(free.table, empty=True)
    for need, count in waiting.items():
        key = need_key(need)
        state.backlogs[key] = _measured(earlier.get(key), count, emptied.places(need), free.places(need), now)


def boot_seconds(state: ScalerState, policy: Policy, type_name: str) -> float:
    boots = state.boots.get(type_name)
    return _median(boots) if boots else policy.offerings[type_name].boot_seconds


@lru_cache(1024)
def _median(boots: tuple[float, ...]) -> float:
    return median(boots)


def worth_buying_for(
    snapshot: Snapshot, plan: Plan, state: ScalerState, policy: Policy, now: float
) -> tuple[Demand, ...]:
    """The demands, each cut to the copies that the nodes planned for it would usefully run at once."""
    types_for: defaultdict[int, set[str]] = defaultdict(set)
    for placement in plan.placements:
        if placement.type is not None:
            for hold in placement.holds:
                types_for[hold.work].add(placement.type)
    demands = list(snapshot.demands)
    for index, types in types_for.items():
        if index >= len(demands) or demands[index].passed_over:
            continue
        demand = demands[index]
        if (backlog := state.backlogs.get(need_key(demand.need))) is not None:
            share = _useful_share(backlog, min(boot_seconds(state, policy, name) for name in types), now)
            demands[index] = replace(demand, count=ceil(demand.count * share))
    return tuple(demands)


def settling(state: ScalerState, now: float) -> Counter[str]:
    """Nodes, by type, whose effect on the backlog may not show yet."""
    return Counter(
        machine.instance.type
        for machine in state.machines.values()
        if machine.boot_was_seen and now - (machine.joined_at or 0) < SETTLE_SECONDS
    )


def _measured(earlier: Backlog | None, count: int, slots: int, room: int, now: float) -> Backlog:
    excess = count - room  # unlike the count, it falls only when work ends, and not when work starts
    if earlier is None:
        return Backlog(now, count, slots, now, excess, fits_since=now if room else None)
    if not room:
        fits_since = None
    elif earlier.fits_since is None or count < earlier.count:
        fits_since = now
    else:
        fits_since = earlier.fits_since
    later = replace(earlier, count=count, slots=slots, fits_since=fits_since)
    begun_again = replace(later, counted_at=now, excess=excess)

    if slots != earlier.slots:  # work that starts on a new node has not drained
        return begun_again
    if excess > earlier.excess:  # arrivals hide how much has ended, so the rate is unknown
        return replace(begun_again, drains_per_slot=None)
    if not slots or now <= earlier.counted_at:
        return later
    seconds = now - earlier.counted_at
    rate = (earlier.excess - excess) / seconds / slots
    if seconds >= SETTLE_SECONDS:
        return replace(begun_again, drains_per_slot=rate)
    if rate and not earlier.drains_per_slot:  # a first estimate; later ones are of whole periods
        return replace(later, drains_per_slot=rate)
    about_to_start = earlier.fits_since is not None and earlier.drains_per_slot is None
    return replace(later, counted_at=now) if about_to_start else later


def _useful_share(backlog: Backlog, boot: float, now: float) -> float:
    if not backlog.slots or not backlog.count:
        return 1.0
    if backlog.drains_per_slot is None:
        measuring = now - backlog.counted_at < boot * _MEASURING_SHARE and now - backlog.since < boot * _PATIENCE_SHARE
        return 0.0 if measuring and backlog.count > backlog.slots else 1.0
    turns = backlog.drains_per_slot * boot  # how many copies one slot gets through while a node boots
    left = max(backlog.count - backlog.slots * turns, 0.0)
    # Enough to clear what is left in one more boot time. More would be booted for longer than they work.
    return left / max(turns, 1.0) / backlog.count
