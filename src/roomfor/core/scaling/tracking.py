"""Follows each machine from the provider's listing to the scheduler's node, and out again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Fleet, Instance
from roomfor.core.scaling.outcomes import bought
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import Machine, ScalerState
from roomfor.model.nodes import Failure, Node

Matches = Mapping[str, Sequence[Node]]  # the live nodes on each machine that has any

UNCONFIRMED_SECONDS = 300.0
_GRACE_SECONDS = 30.0  # of good reads that show a machine without its node
_LONGEST_ROUND_SECONDS = 15.0
_BOOTS_KEPT = 9


def follow_listing(state: ScalerState, fleet: Fleet, policy: Policy, now: float) -> Iterator[Decision]:
    """Rebuild the machines from the listing, keeping those that are too new to be sure to show in it."""
    listed = {instance.id: instance for instance in fleet.workers}
    for instance in fleet.workers:
        if known := state.machines.get(instance.id):
            if known.instance != instance:
                state.change(instance.id, instance=instance)
        elif intent := state.intents.get(instance.token or ""):
            state.machines[instance.id] = bought(instance, intent, policy)
        elif instance.state != "gone":
            state.machines[instance.id] = _found(instance, state, now)
    for machine_id, machine in list(state.machines.items()):
        unlisted = machine_id not in listed and now - machine.since >= policy.listing_lag_seconds
        if unlisted or machine.instance.state == "gone":
            del state.machines[machine_id]
            yield from _departure(state, machine, policy, now)
    for token, intent in list(state.intents.items()):
        launch, last_chance = intent.launch, intent.last_sent + policy.listing_lag_seconds
        if now >= max(intent.first_sent + UNCONFIRMED_SECONDS, last_chance):
            del state.intents[token]
            reason = "the provider never confirmed the launch"
            state.fail(Failure(launch.type, reason, launch.count), now)
            pause = state.back_off(launch.type, (launch.pool,), reason, now)
            yield Decision(now, "refused", launch.type, launch.count, reason=reason, seconds=pause)


def match(nodes: Sequence[Node], instances: Sequence[Instance]) -> Matches:
    """By instance id, else by private address, since workers of Ray's v1 autoscaler carry no id."""
    ids = {instance.id for instance in instances}
    by_address = {each.address: each.id for each in instances if each.address and each.state != "terminating"}
    matches = defaultdict(list)
    for node in nodes:
        if found := node.instance_id if node.instance_id in ids else by_address.get(node.address or ""):
            matches[found].append(node)
    return dict(matches)


def follow_nodes(state: ScalerState, matches: Matches, policy: Policy, now: float) -> Iterator[Decision]:
    # An outage is not evidence against a machine, so a long gap between good reads counts as a short one.
    elapsed = min(max(now - (state.round_at or now), 0.0), _LONGEST_ROUND_SECONDS)
    adopted = defaultdict(list)
    for machine_id, machine in list(state.machines.items()):
        type_name = machine.instance.type
        if machine_id not in matches:
            if machine.joined_at is not None or now - machine.since >= policy.join_timeout_seconds:
                state.change(machine_id, overdue_seconds=machine.overdue_seconds + elapsed)
            elif not machine.booting:
                state.change(machine_id, booting=True)
        elif machine.joined_at is not None:
            if machine.overdue_seconds:
                state.change(machine_id, overdue_seconds=0.0, fault=None)
        elif machine.booting:
            state.change(machine_id, joined_at=now, overdue_seconds=0.0, fault=None)
            state.boots[type_name] = (*state.boots.get(type_name, ()), max(now - machine.since, 0.0))[-_BOOTS_KEPT:]
            _forgive(state, machine, now)
            yield Decision(now, "joined", type_name, nodes=(machine_id,), seconds=now - machine.since)
        else:
            state.change(machine_id, joined_at=now, overdue_seconds=0.0, fault=None)
            adopted[type_name].append(machine_id)
    for type_name, ids in adopted.items():
        yield Decision(now, "adopted", type_name, len(ids), tuple(ids))


def give_up(
    state: ScalerState, matches: Matches, policy: Policy, now: float, *, spare_strangers: bool
) -> Iterator[Decision]:
    """Before the plan is made, so that it does not replace a failed machine with another of its type."""
    for machine_id, machine in list(state.machines.items()):
        hopeless = machine.instance.state == "failed" or machine.overdue_seconds >= _GRACE_SECONDS
        settled = machine.fault or machine.ending or machine.drain_asked_at is not None
        if hopeless and not settled and machine_id not in matches and not (spare_strangers and machine.stranger):
            state.change(machine_id, fault=(fault := _fault(machine, policy)))
            yield _note_failure(state, machine, fault, policy, now)


def _fault(machine: Machine, policy: Policy) -> str:
    if machine.instance.state == "failed":
        return machine.instance.note or "the provider reports it as failed"
    if machine.joined_at is not None:
        return "its Ray node died"
    stage = f" ({machine.instance.note})" if machine.instance.note else ""
    return f"leaked: it did not join Ray within {policy.join_timeout_seconds / 60:g} min{stage}"


def _note_failure(state: ScalerState, machine: Machine, reason: str, policy: Policy, now: float) -> Decision:
    """A machine that fails before it has joined counts against its type, or the next would fail the same way."""
    instance, pause = machine.instance, None
    state.fail(Failure(instance.type, reason, node=instance.id), now)
    if machine.joined_at is None and machine.booting and (offering := policy.offerings.get(instance.type)):
        pools = offering.pools if machine.pool is None else (machine.pool,)
        pause = state.back_off(instance.type, pools, reason, now)
    return Decision(now, "failed", instance.type, nodes=(instance.id,), reason=reason, seconds=pause)


def _found(instance: Instance, state: ScalerState, now: float) -> Machine:
    machine = Machine(instance, min(instance.launched_at or now, now))
    # Where the provider names machines late, as Kubernetes does pods, the purpose is that of the type's last launch.
    return replace(machine, shapes=state.last_shapes.get(instance.type, ()))


def _departure(state: ScalerState, machine: Machine, policy: Policy, now: float) -> Iterator[Decision]:
    instance = machine.instance
    if machine.terminated_at is not None or machine.drain_asked_at is not None:
        yield Decision(now, "removed", instance.type, nodes=(instance.id,))
    elif instance.state != "requested" and machine.fault is None:
        cause = instance.note if instance.state in ("gone", "failed", "terminating") else None
        yield _note_failure(state, machine, cause or "the provider no longer has it", policy, now)


def _forgive(state: ScalerState, machine: Machine, now: float) -> None:
    """A node that joins ends a run of failures, but not a pause that a later refusal began."""
    state.backoffs[machine.instance.type] = {
        pool: backoff
        for pool, backoff in state.backoffs.get(machine.instance.type, {}).items()
        if backoff.until > now or machine.pool not in (None, pool)
    }
