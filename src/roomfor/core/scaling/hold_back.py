"""What waiting work does over time: drains by itself, is passed over, or ignores the nodes bought for it."""

from collections import Counter
from collections.abc import Iterator
from math import ceil
from statistics import median

from msgspec.structs import replace

from roomfor.core.placement.room import Room
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import Avoidance, Backlog, Backoff, Machine, ScalerState
from roomfor.core.scaling.tracking import Matches
from roomfor.model.nodes import Node
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Need

PASSED_OVER_SECONDS = 30.0
TRIAL_SECONDS = 30.0  # for a new node to start what it was bought for
SETTLE_SECONDS = 10.0  # Ray samples use and backlog apart, so for a moment started tasks still show as waiting
_FIRST_AVOIDANCE_SECONDS = 600.0
_MEASURING_SHARE = 1 / 30  # of a boot: the delay that is worth knowing whether a backlog drains by itself
_PATIENCE_SHARE = 1 / 10  # the most, when a growing backlog keeps restarting the measurement


def follow_backlogs(state: ScalerState, snapshot: Snapshot, now: float) -> Snapshot:
    """Measure each shape's backlog, and mark those that seem to fit but do not start."""
    ready = [node for node in snapshot.nodes if node.usable]
    free, emptied = Room.of(ready), Room.of(ready, empty=True)
    on_trial = {shape for machine in state.machines.values() if machine.joined_at for shape in machine.shapes}
    earlier, state.backlogs, passed_over = state.backlogs, {}, set()
    for need, count in _waiting(snapshot).items():
        slots = emptied.places(need)
        room = free.places(need)
        fits = room > 0 and need.resources not in on_trial
        backlog = state.backlogs[_key(need)] = _measured(earlier.get(_key(need)), count, slots, room, fits, now)
        if backlog.fits_since is not None and now - backlog.fits_since >= PASSED_OVER_SECONDS:
            passed_over.add(need)
    demands = (replace(each, passed_over=True) if each.need in passed_over else each for each in snapshot.demands)
    return replace(snapshot, demands=tuple(demands)) if passed_over else snapshot


def worth_buying_for(snapshot: Snapshot, state: ScalerState, policy: Policy, now: float) -> tuple[Demand, ...]:
    """The demands, each cut to the copies that new nodes would usefully run at once."""
    boots = (median(state.boots.get(name) or (each.boot_seconds,)) for name, each in policy.offerings.items())
    boot = min(boots, default=0.0)
    demands = []
    for demand in snapshot.demands:
        backlog = state.backlogs.get(_key(demand.need)) if demand.wants_a_node and not demand.passed_over else None
        share = 1.0 if backlog is None else _useful_share(backlog, boot, now)
        demands.append(demand if share == 1 else replace(demand, count=ceil(demand.count * share)))
    return tuple(demands)


def judge_trials(state: ScalerState, snapshot: Snapshot, matches: Matches, now: float) -> Iterator[Decision]:
    """Avoid a type for a shape that stayed waiting beside an empty node bought for it."""
    for machine_id, nodes in matches.items():
        machine = state.machines[machine_id]
        if not machine.shapes or machine.joined_at is None:
            continue
        unused = machine.booting and all(node.idle_seconds is not None for node in nodes)
        ignored = list(_ignored_work(snapshot, machine, nodes[0])) if unused else []
        if ignored and now - machine.joined_at < TRIAL_SECONDS:
            continue
        state.change(machine_id, shapes=())
        for name, count, need in ignored:
            key = (machine.instance.type, need.resources)
            others = {(each.type, each.shape): each for each in state.avoidances}
            earlier = others.pop(key).backoff if key in others else None
            backoff = Backoff.after(earlier, name, now, _FIRST_AVOIDANCE_SECONDS)
            state.avoidances = (*others.values(), Avoidance(*key, backoff, machine_id))
            if earlier is None or earlier.until <= now:
                yield Decision(
                    now, "avoid", key[0], nodes=(machine_id,), work=((name, count),), seconds=backoff.seconds
                )
    state.avoidances = tuple(
        each
        for each in state.avoidances
        if now < each.backoff.until + each.backoff.seconds and not _started_late(each, snapshot, matches)
    )


def settling(state: ScalerState, now: float) -> Counter[str]:
    """Nodes, by type, whose effect on the backlog may not show yet."""
    return Counter(
        machine.instance.type
        for machine in state.machines.values()
        if machine.booting and machine.joined_at is not None
        if machine.shapes or now - machine.joined_at < SETTLE_SECONDS
    )


def _started_late(avoidance: Avoidance, snapshot: Snapshot, matches: Matches) -> bool:
    """The very node that stood empty now runs the shape, so the scheduler was only slow."""
    nodes = {node.name for node in matches.get(avoidance.machine or "", ())}
    return bool(nodes) and any(each.node in nodes and each.resources == avoidance.shape for each in snapshot.holders)


def _waiting(snapshot: Snapshot) -> Counter[Need]:
    counts: Counter[Need] = Counter()
    for demand in snapshot.demands:
        if demand.wants_a_node:
            counts[demand.need] += demand.count
    return counts


def _key(need: Need) -> str:
    return f"{sorted(need.resources.items())} {need.selectors}"


def _measured(earlier: Backlog | None, count: int, slots: int, room: int, fits: bool, now: float) -> Backlog:
    excess = count - room  # unlike the count, it falls only when work ends, and not when work starts
    if earlier is None:
        return Backlog(now, count, slots, now, excess, fits_since=now if fits else None)
    stuck = earlier.fits_since is not None and count >= earlier.count
    later = replace(earlier, count=count, slots=slots, fits_since=earlier.fits_since if stuck else now)
    if not fits:
        later = replace(later, fits_since=None)
    if slots != earlier.slots or excess > earlier.excess:
        # Work that starts on a new node has not drained, so the measurement begins again.
        # Arrivals hide how much has ended, so after them the rate is unknown.
        rate = earlier.drains_per_slot if slots != earlier.slots else None
        return replace(later, counted_at=now, excess=excess, drains_per_slot=rate)
    if not slots or now <= earlier.counted_at:
        return later
    drained, seconds = earlier.excess - excess, now - earlier.counted_at
    if seconds >= SETTLE_SECONDS:
        return replace(later, counted_at=now, excess=excess, drains_per_slot=drained / seconds / slots)
    if drained and not earlier.drains_per_slot:  # a first estimate; later ones are of whole periods
        return replace(later, drains_per_slot=drained / seconds / slots)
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


def _ignored_work(snapshot: Snapshot, machine: Machine, node: Node) -> Iterator[tuple[str, int, Need]]:
    for demand in snapshot.demands:
        if demand.wants_a_node and demand.resources in machine.shapes:
            yield demand.name, demand.count, demand.need
    # A gang also waits for its other nodes, so it tells against this one only if no bundle fits.
    for gang in snapshot.gangs:
        needs = [need for need, _ in gang.members if need.resources in machine.shapes]
        if needs and not any(Room.of([node]).copies(need).any() for need in needs):
            yield gang.name, gang.count, needs[0]
