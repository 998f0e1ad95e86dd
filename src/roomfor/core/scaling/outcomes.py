"""What an action does to the memory: before it is sent, so that it can be journalled, and after."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Action, Drain, Instance, Launch, Launched, Refused, Unknown
from roomfor.core.scaling.memory import Intent, Machine, Memory
from roomfor.core.scaling.policy import Policy
from roomfor.model.nodes import Failure


class Noted(NamedTuple):
    memory: Memory
    decisions: tuple[Decision, ...] = ()
    next_launch: Launch | None = None  # the rest of a partial launch, or a refused one in another pool


def intend(memory: Memory, action: Action, now: float) -> Memory:
    memory = memory.copy()
    if isinstance(action, Launch):
        if earlier := memory.intents.get(action.token):
            memory.intents[action.token] = replace(earlier, last_sent=now, attempts=earlier.attempts + 1)
        else:
            memory.intents[action.token] = Intent(action, now, now)
            memory.last_shapes[action.type] = action.shapes
            memory.launches += 1
    elif isinstance(action, Drain):
        for machine_id, _ in action.nodes:
            memory.change(machine_id, drain_asked_at=now)
    else:
        for instance in action.instances:
            memory.change(instance.id, terminated_at=now)
    return memory


def note_launch(
    memory: Memory, launch: Launch, outcome: Launched | Refused | Unknown, policy: Policy, now: float
) -> Noted:
    if isinstance(outcome, Unknown):
        return Noted(memory, (Decision(now, "unconfirmed", launch.type, launch.count, reason=outcome.reason),))
    memory = memory.copy()
    intent, offering, missing = memory.intents[launch.token], policy.offerings[launch.type], launch.count
    if isinstance(outcome, Launched):
        del memory.intents[launch.token]
        for machine_id in outcome.ids:
            instance = Instance(machine_id, launch.type, token=launch.token)
            memory.machines.setdefault(machine_id, bought(instance, intent, policy))
        if (missing := launch.count - outcome.count) <= 0:
            return Noted(memory)
        # Asking again for the rest gets either them or the provider's reason.
        return Noted(memory, (), replace(launch, token=new_token(memory.launches, now), count=missing))
    if intent.attempts == 1 or outcome.scope == "pool":
        # A repeat that is throttled or denied says nothing of the first call. One that finds no capacity does.
        del memory.intents[launch.token]

    pools = offering.pools if outcome.scope == "type" else (launch.pool,)
    reason = f"{outcome.reason} ({launch.pool})" if launch.pool and outcome.scope == "pool" else outcome.reason
    pause = memory.back_off(launch.type, pools, reason, now)
    memory.fail(Failure(launch.type, reason, missing), now)
    refused = Decision(now, "refused", launch.type, missing, reason=reason, seconds=pause)
    if others := memory.open_pools(launch.type, offering.pools, now):
        rest = replace(launch, token=new_token(memory.launches, now), pool=others[0])
        return Noted(memory, (refused, Decision(now, "launch", rest.type, rest.count, reason=f"in {rest.pool}")), rest)
    return Noted(memory, (refused,))


def note_drain(memory: Memory, refusals: Mapping[str, str], now: float) -> Noted:
    """`refusals` holds the scheduler's reason, by machine. An accepted drain shows in the next snapshot."""
    memory, decisions = memory.copy(), []
    for machine_id, reason in refusals.items():
        memory.change(machine_id, drain_asked_at=None, drain_refused_at=now)
        type_name = memory.machines[machine_id].instance.type
        decisions.append(Decision(now, "drain_refused", type_name, nodes=(machine_id,), reason=reason))
    return Noted(memory, tuple(decisions))


def bought(instance: Instance, intent: Intent, policy: Policy) -> Machine:
    """Any attempt may be the one that made it, so its time-outs run from the last."""
    offering = policy.offerings.get(instance.type)
    promised = offering.node_type.resources if offering else None
    return Machine(instance, intent.last_sent, intent.launch.pool, promised, intent.launch.shapes, booting=True)


def new_token(serial: int, now: float) -> str:
    """The time keeps tokens apart even when the journal, and so the serial, has been lost."""
    return f"{int(now * 1000):x}-{serial}"
