"""Turns a plan into launches: paced, within the caps, and repeated until their outcome is known."""

from collections import Counter
from collections.abc import Iterator
from math import floor

from roomfor.core.plan.result import Plan
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Launch
from roomfor.core.scaling.hold_back import settling
from roomfor.core.scaling.outcomes import new_token
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import ScalerState
from roomfor.core.scaling.tracking import UNCONFIRMED_SECONDS
from roomfor.model.nodes import NodeState, NodeType, count_by_type
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot

_FEWEST_AT_ONCE = 5  # Ray's: this many may be starting whatever `upscaling_speed` says
_LONGEST_RETRY_SECONDS = 30.0


def repeats(state: ScalerState, policy: Policy, now: float) -> list[Launch]:
    return [
        intent.launch
        for intent in state.intents.values()
        if intent.launch.type in policy.offerings and now - intent.first_sent < UNCONFIRMED_SECONDS
        if now - intent.last_sent >= min(2 ** (intent.attempts - 1) - 1, _LONGEST_RETRY_SECONDS)
    ]


def new_launches(
    snapshot: Snapshot, plan: Plan, state: ScalerState, policy: Policy, now: float
) -> Iterator[tuple[Launch, Decision]]:
    purse, unsettled = _Purse(snapshot, state, policy), settling(state, now)
    for serial, node_type in enumerate(snapshot.node_types):
        name, wanted = node_type.name, plan.launch.get(node_type.name, 0)
        if not wanted or node_type.unavailable:
            continue
        work: Counter[str] = Counter()
        shapes: dict[Resources, None] = {}
        for_work = 0
        for placement in plan.placements:
            if placement.type == name:
                for_work += placement.count
                for hold in placement.holds:
                    work[snapshot.work[hold.work].name] += hold.count * placement.count
                    shapes[hold.resources] = None
        # As in Ray, a minimum and a requested size are not paced.
        unpaced = max(wanted - for_work, min(wanted, node_type.min_workers - purse.of_type[name]))
        paced = max(wanted - unpaced - unsettled[name], 0)
        # Work that is counted twice as a node of one type joins must not be bought again as another.
        if any(other != name and shapes.keys() <= set(state.last_shapes.get(other, ())) for other in unsettled):
            paced = 0
        if count := purse.take(node_type, unpaced, paced):
            pool = state.open_pools(name, policy.offerings[name].pools, now)[0]
            price = None if node_type.price is None else node_type.price * count
            short = node_type.min_workers - snapshot.towards_minimums[name] + node_type.step - 1
            cause = "min_workers" if count <= short else "request_resources()"
            reason = None if work else f"for {cause}"
            decision = Decision(now, "launch", name, count, (), tuple(work.most_common()), reason, usd_per_hour=price)
            yield Launch(f"{new_token(state.launches, now)}-{serial}", name, count, pool, tuple(shapes)), decision


class _Purse:
    """The planner keeps to the caps too, but money is spent here, and only here are retired types counted."""

    def __init__(self, snapshot: Snapshot, state: ScalerState, policy: Policy) -> None:
        prices = {each.name: each.price or 0.0 for each in snapshot.node_types}
        workers = [
            node
            for node in snapshot.nodes
            if not node.head and (node.type in prices or node.instance_id in state.machines)
        ]
        self.of_type = count_by_type(workers)
        in_state: Counter[NodeState] = Counter()
        for node in workers:
            in_state[node.state] += node.count
        self._workers = MAX_COUNT if policy.max_workers is None else policy.max_workers - self.of_type.total()
        spent = sum(prices.get(name or "", 0.0) * count for name, count in self.of_type.items())
        self._dollars = None if policy.max_usd_per_hour is None else policy.max_usd_per_hour - spent
        self._pace = MAX_COUNT
        if policy.upscaling_speed is not None:
            at_once = max(_FEWEST_AT_ONCE, int(policy.upscaling_speed * max(in_state[NodeState.READY], 1)))
            self._pace = at_once - in_state[NodeState.STARTING]

    def take(self, node_type: NodeType, unpaced: int, paced: int) -> int:
        step = node_type.step
        limits = [-(-(unpaced + min(paced, max(self._pace, 0))) // step) * step, self._workers]
        if node_type.max_workers is not None:
            limits.append(node_type.max_workers - self.of_type[node_type.name])
        if self._dollars is not None and node_type.price:
            limits.append(floor(self._dollars / node_type.price + 1e-9))
        count = max(min(limits), 0) // step * step
        self._workers -= count
        self._pace -= count
        if self._dollars is not None:
            self._dollars -= count * (node_type.price or 0.0)
        return count
