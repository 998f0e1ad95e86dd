"""What an action does to the state: before it is sent, so that it can be journalled, and after."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Action, Close, Drain, Instance, Launch, Launched, Refused, Unknown
from roomfor.core.scaling.idle_timeouts import note_demand
from roomfor.core.scaling.machines import Event, Machine, Phase
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import Intent, ScalerState
from roomfor.model.nodes import Failure


class Noted(NamedTuple):
    state: ScalerState
    decisions: tuple[Decision, ...] = ()
    next_launch: Launch | None = None  # the rest of a partial launch, or a refused one in another pool


def intend(state: ScalerState, action: Action, now: float) -> ScalerState:
    state = state.copy()
    if isinstance(action, Launch):
        if earlier := state.intents.get(action.token):
            state.intents[action.token] = replace(earlier, last_sent=now, attempts=earlier.attempts + 1)
        else:
            state.intents[action.token] = Intent(action, now, now)
            state.last_needs[action.type] = action.needs
            state.launches += 1
            state.stopped = tuple(each for each in state.stopped if each.id not in action.restart)
            if action.needs:
                note_demand(state, action.type, action.count, now)
    elif isinstance(action, Drain):
        for machine_id, _ in action.nodes:
            state.note(machine_id, Event.DRAIN_ASKED, asked_at=now)
    elif isinstance(action, Close):
        for machine_id, _ in action.nodes:
            state.note(machine_id, Event.CLOSE_ASKED, asked_at=now, consolidating=action.to_consolidate)
    else:
        for instance in action.instances:
            state.note(instance.id, Event.TERMINATION_ASKED, asked_at=now)
    return state


def note_launch(
    state: ScalerState, launch: Launch, outcome: Launched | Refused | Unknown, policy: Policy, now: float
) -> Noted:
    if isinstance(outcome, Launched):
        return _note_success(state.copy(), launch, outcome, policy, now)
    if isinstance(outcome, Refused):
        return _note_refusal(state.copy(), launch, outcome, policy, now)
    intent = state.intents[launch.token]
    if intent.last_error == outcome.reason:
        return Noted(state)
    state = state.copy()
    state.intents[launch.token] = replace(intent, last_error=outcome.reason)
    return Noted(state, (Decision(now, "unconfirmed", launch.type, launch.count, reason=outcome.reason),))


def _note_success(state: ScalerState, launch: Launch, outcome: Launched, policy: Policy, now: float) -> Noted:
    intent = state.intents.pop(launch.token)
    for machine_id in outcome.ids:
        known = state.machines.get(machine_id)
        if known is None or known.is_ending:  # a fixed host comes back under its old id
            machine = bought(Instance(machine_id, launch.type, token=launch.token), intent, policy)
            state.machines[machine_id] = replace(machine, was_listed=False)
    missing = launch.count - outcome.count
    if missing <= 0:
        return Noted(state)
    if launch.restart:
        return _note_refusal(state, replace(launch, count=missing), Refused("it did not start again"), policy, now)
    # Asking again for the rest gets either them or the provider's reason.
    return Noted(state, (), replace(launch, token=new_token(state.launches, now), count=missing))


def _note_refusal(state: ScalerState, launch: Launch, refusal: Refused, policy: Policy, now: float) -> Noted:
    intent, pools = state.intents.get(launch.token), policy.offerings[launch.type].pools
    # A repeat that is throttled or denied says nothing of the first call. One that finds no capacity does.
    may_have_launched = intent is not None and intent.attempts > 1 and refusal.scope == "type"
    if not may_have_launched:
        state.intents.pop(launch.token, None)
    only_this_pool = refusal.scope == "pool" or bool(launch.restart)
    reason = f"{refusal.reason} ({launch.pool})" if launch.pool and only_this_pool else refusal.reason
    pause = state.back_off(launch.type, (launch.pool,) if only_this_pool else pools, reason, now)
    state.fail(Failure(launch.type, reason, launch.count), now)
    refused = Decision(now, "refused", launch.type, launch.count, reason=reason, seconds=pause)
    open_pools = state.open_pools(launch.type, pools, now)
    if may_have_launched or not open_pools:
        return Noted(state, (refused,))
    rest = replace(launch, token=new_token(state.launches, now), pool=open_pools[0], restart=())
    where = "in place of stopped ones" if launch.restart else f"in {rest.pool}"
    return Noted(state, (refused, Decision(now, "launch", rest.type, rest.count, reason=where)), rest)


def note_drain(state: ScalerState, refusals: Mapping[str, str], now: float) -> Noted:
    """`refusals` holds the scheduler's reason, by machine. An accepted drain shows in the next snapshot."""
    state, decisions = state.copy(), []
    for machine_id, reason in refusals.items():
        state.note(machine_id, Event.DRAIN_REFUSED, consolidating=False)
        type_name = state.machines[machine_id].instance.type
        decisions.append(Decision(now, "drain_refused", type_name, nodes=(machine_id,), reason=reason))
    return Noted(state, tuple(decisions))


def bought(instance: Instance, intent: Intent, policy: Policy) -> Machine:
    """Any attempt may be the one that made it, so its time-outs run from the last."""
    offering = policy.offerings.get(instance.type)
    return Machine(
        instance,
        intent.last_sent,
        Phase.STARTING,
        price=offering.node_type.price if offering else None,
        pool=intent.launch.pool,
        promised=offering.node_type.resources if offering else None,
        bought_for=intent.launch.needs,
    )


def new_token(serial: int, now: float) -> str:
    """The time keeps tokens apart even when the journal, and so the serial, has been lost."""
    return f"{int(now * 1000):x}-{serial}"
