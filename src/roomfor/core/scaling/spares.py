"""`waiting_usd_per_hour`: empty nodes that are kept ready, as long as the waits they save are worth their price.

A node takes a boot to come, so the k-th spare of a type saves a wait each time that the nodes in use rise by k within
one boot. How often that happens is learnt, for each k, from the rises that have been seen.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from roomfor.core.plan.result import Plan
from roomfor.core.scaling.hold_back import boot_seconds
from roomfor.core.scaling.machines import Matches
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import ScalerState, Use
from roomfor.model.nodes import Node
from roomfor.model.resources import OBJECT_STORE, Resources
from roomfor.model.snapshot import Snapshot

# Work comes in spells, so the rate to expect is the mean of the rates over a short past and longer ones.
_SPANS = (600.0, 3600.0, 6 * 3600.0, 36 * 3600.0)
_SHORTEST_END = 3600.0  # no shorter calm is taken for the end of the work
_MOST_SPARES = 100  # of one type
_CAPS = ("max_workers", "type_max_workers", "max_usd_per_hour")
_STEP_SECONDS, _STEPS = 15, 2**16  # in which the end of a spare's worth is looked for

_Types = tuple[tuple[str, Resources, float], ...]  # the name, size and price of each


def watch_use(state: ScalerState, snapshot: Snapshot, plan: Plan, policy: Policy, now: float) -> Counter[str]:
    """Notes how many nodes of each type work holds or waits for. Returns how many more there are, or will be."""
    catalogue = _catalogue(tuple((kind.name, kind.resources, kind.price) for kind in snapshot.node_types if kind.price))
    planned = Counter[str | None]()
    for placement in plan.placements:
        planned[placement.node] += placement.count
    held = Counter[str]()
    for holder in snapshot.holders:
        held[holder.node] += holder.count
    with_choosy_work = {holder.node for holder in snapshot.holders if holder.selector}  # it may refuse a cheaper type
    in_use, free = Counter[str](), Counter[str]()
    wasted: defaultdict[str, float] = defaultdict(float)
    on_busy_nodes: defaultdict[str, float] = defaultdict(float)  # free room, in nodes
    earlier, state.counted_as = state.counted_as, {}
    for node in snapshot.workers:
        if not (node.takes_work and node.type):
            continue
        if node.idle_seconds is None and (fit := _cheapest_for(node.resources, node.available, node.type, catalogue)):
            # Small work that takes a large node is a reason to keep a small one ready, and no large one.
            name = earlier.get(node.name) or (node.type if node.name in with_choosy_work else fit[0])
            state.counted_as[node.name] = name
            in_use[name] += node.count
            wasted[node.type] += fit[1] * node.count
            if name == node.type and held[node.name]:
                on_busy_nodes[name] += _room_for_more(node.resources, node.available, held[node.name]) * node.count
        else:
            in_use[node.type] += planned[node.name]
            free[node.type] += node.count - planned[node.name]
    for name, count in plan.launch.items():
        standing = plan.minimum.get(name, 0) + plan.for_floor.get(name, 0)
        in_use[name] += count - standing
        free[name] += standing
    for name in policy.offerings:
        use = state.uses.get(name) or Use(((now, Counter(state.counted_as.values())[name]),))
        if in_use[name] != use.levels[-1][1]:
            use = _at_level(use, in_use[name], boot_seconds(state, policy, name), now)
        state.uses[name] = use
    state.wasted_usd_per_hour = dict(wasted)
    state.holds_spares = not any(each.limit and each.limit.setting in _CAPS for each in plan.unplaced)
    # Ray spreads small work over every node that it is given, so a spare beside such room would only be taken.
    return free + Counter({name: int(nodes) for name, nodes in on_busy_nodes.items()})


def missing_spares(state: ScalerState, policy: Policy, free: Counter[str], now: float) -> Counter[str]:
    return Counter({name: _worth_having(state, policy, name, now, exists=False) for name in state.uses}) - free


def spare_names(matches: Matches, state: ScalerState, policy: Policy, now: float) -> Iterator[str]:
    """The idle nodes that are worth keeping: of each type, those that have idled least."""
    for name, idle in idle_by_type(matches, state).items():
        for node in idle[: _worth_having(state, policy, name, now, exists=True)]:
            if (node.idle_seconds or 0) < written_timeout_seconds(policy, name):
                yield node.name


def idle_by_type(matches: Matches, state: ScalerState) -> dict[str, list[Node]]:
    """Those that have idled least come first."""
    idle = defaultdict(list)
    for machine_id, (node, *_) in matches.items():
        if node.idle_seconds is not None and node.usable:
            idle[state.machines[machine_id].instance.type].append(node)
    return {name: sorted(found, key=lambda node: (node.idle_seconds, node.name)) for name, found in idle.items()}


def spare_timeout_seconds(state: ScalerState, policy: Policy, name: str, idle: Sequence[Node], now: float) -> float:
    """The time-out at which the next of a type's idle nodes stops being worth keeping as a spare."""
    if not idle or not (kept := _worth_having(state, policy, name, now, exists=True)):
        return 0
    if len(idle) > kept:
        return idle[kept].idle_seconds or 0

    def is_too_many(steps: int) -> bool:
        return not _is_worth_it(state, policy, name, len(idle), now + steps * _STEP_SECONDS, exists=True)

    seconds_left = _STEP_SECONDS * bisect_left(range(_STEPS), True, key=is_too_many)
    return min((idle[-1].idle_seconds or 0) + seconds_left, written_timeout_seconds(policy, name))


def written_timeout_seconds(policy: Policy, name: str) -> float:
    """No node idles for longer, spare or not."""
    offering = policy.offerings.get(name)
    if offering and offering.node_type.idle_timeout_minutes is not None:
        return 60 * offering.node_type.idle_timeout_minutes
    return 60 * policy.idle_timeout_minutes if policy.idle_timeout_is_written else math.inf


def _worth_having(state: ScalerState, policy: Policy, name: str, now: float, *, exists: bool) -> int:
    if not (policy.waiting_usd_per_hour and state.holds_spares and name in state.uses and name in policy.offerings):
        return 0
    use = state.uses[name]
    if now - use.rose_at >= written_timeout_seconds(policy, name):  # else each would be bought again as it times out
        return 0
    count = 0
    while count < len(use.rises) and _is_worth_it(state, policy, name, count + 1, now, exists=exists):
        count += 1
    return count


def _is_worth_it(state: ScalerState, policy: Policy, name: str, number: int, at: float, *, exists: bool) -> bool:
    """A spare that exists also saves paying for a boot. One that small work takes may be wasted for long."""
    use, price = state.uses[name], policy.offerings[name].node_type.price
    if not price or at - use.rose_at > max(_SHORTEST_END, 2 * use.longest_calm):  # the work has stopped coming
        return False
    per_second = sum(count / span for count, span in zip(_faded(use, number, at), _SPANS, strict=True)) / len(_SPANS)
    wasted = state.wasted_usd_per_hour.get(name, 0)
    usd_per_hour_saved = (policy.waiting_usd_per_hour or 0) + (price if exists else 0)
    return per_second * boot_seconds(state, policy, name) * usd_per_hour_saved > price + wasted


def _faded(use: Use, number: int, at: float) -> list[float]:
    age = max(at - use.rose_at, 0)
    return [count * math.exp(-age / span) for count, span in zip(use.rises[number - 1], _SPANS, strict=True)]


def _at_level(use: Use, level: int, boot: float, now: float) -> Use:
    levels = use.levels
    while len(levels) > 1 and levels[1][0] <= now - boot:
        levels = levels[1:]
    before, lowest = levels[-1][1], min(count for _, count in levels)
    changed = replace(use, levels=(*levels, (now, level)))
    if level < before:
        return changed
    reached = range(before - lowest + 1, min(level - lowest, _MOST_SPARES) + 1)
    rises = []
    for number in range(1, max(len(use.rises) + 1, reached.stop)):
        counts = _faded(use, number, now) if number <= len(use.rises) else [0.0] * len(_SPANS)
        rises.append(tuple(round(count + (number in reached), 4) for count in counts))
    calm = now - use.rose_at if use.rises else 0
    return replace(changed, rose_at=now, rises=tuple(rises), longest_calm=max(use.longest_calm, calm))


class _Catalogue:
    """The types that have a price, the cheapest first. There is one for each config, so it is quick to look up."""

    def __init__(self, types: _Types) -> None:
        self.types = sorted(types, key=lambda entry: entry[2])


_catalogue = lru_cache(8)(_Catalogue)


@lru_cache(4096)
def _cheapest_for(total: Resources, free: Resources, own: str, catalogue: _Catalogue) -> tuple[str, float] | None:
    """The cheapest type that holds what is used of a node, and how much less it costs. None if nothing is used."""
    if not (used := _used(total, free)):
        return None
    own_price = next((price for name, _, price in catalogue.types if name == own), 0)
    cheaper = (entry for entry in catalogue.types if entry[2] < own_price and not used - entry[1])
    name, _, price = next(cheaper, (own, total, own_price))
    return name, own_price - price


@lru_cache(4096)
def _room_for_more(total: Resources, free: Resources, holders: int) -> float:
    """The share of a node that more work could take, if it were like the average of what is there."""
    used = max(amount / total[name] for name, amount in _used(total, free).items())
    each = used / holders
    return (1 - used) // each * each


def _used(total: Resources, free: Resources) -> Resources:
    return (total - free).without_markers().only(lambda resource: resource != OBJECT_STORE)
