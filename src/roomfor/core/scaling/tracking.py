"""Follows each machine from the provider's listing to the scheduler's node, and out again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Fleet, Instance
from roomfor.core.scaling.machines import Event, Machine, Matches, Phase
from roomfor.core.scaling.outcomes import bought
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import ScalerState
from roomfor.model.nodes import Failure, Node

UNCONFIRMED_SECONDS = 300.0
RETRY_SECONDS = 30.0  # before a request to drain or terminate is made again
_GRACE_SECONDS = 30.0  # of good reads that show a machine without its node
_LONGEST_ROUND_SECONDS = 15.0
_BOOTS_KEPT = 9


def follow_listing(state: ScalerState, fleet: Fleet, policy: Policy, now: float) -> Iterator[Decision]:
    """Rebuild the machines from the listing, keeping those that are too new to be sure to show in it."""
    listed = {each.id: each for each in fleet.workers if not _predates_restart(each, state, policy, now)}
    for instance in listed.values():
        known = state.machines.get(instance.id)
        if known and known.is_leaving and instance.token not in (None, known.instance.token):
            yield from _departure(state, known, policy, now)  # it has been launched again under its old id
            del state.machines[instance.id]
            known = None
        if known:
            if known.instance != instance or not known.was_listed:
                state.change(instance.id, instance=instance, was_listed=True)
        elif instance.state != "stopped" and (intent := state.intents.get(instance.token or "")):
            state.machines[instance.id] = bought(instance, intent, policy)
        elif not instance.is_down:
            state.machines[instance.id] = _found(instance, state, now)
    _follow_prices(state, policy, now)
    for machine_id, machine in list(state.machines.items()):
        if machine.instance.is_down or not (machine_id in listed or _may_be_unlisted(machine, policy, now)):
            del state.machines[machine_id]
            yield from _departure(state, machine, policy, now)
    yield from _expire_intents(state, policy, now)
    restarting = {machine_id for intent in state.intents.values() for machine_id in intent.launch.restart}
    drained = {control.node for control in state.controls if control.order == "drain"}  # perhaps for a fault
    state.stopped = tuple(
        replace(instance, restartable=False) if instance.id in drained else instance
        for instance in listed.values()
        if instance.state == "stopped" and instance.id not in restarting
    )


def _predates_restart(instance: Instance, state: ScalerState, policy: Policy, now: float) -> bool:
    """Whether a late listing still shows as stopped a machine that has been started again."""
    known = state.machines.get(instance.id)
    if instance.state != "stopped" or known is None or known.was_listed:
        return False
    return now - known.since < policy.listing_lag_seconds


def _may_be_unlisted(machine: Machine, policy: Policy, now: float) -> bool:
    """A new machine may be missing from a listing, even from a later one than has shown it."""
    if machine.instance.state == "requested" or (machine.was_listed and machine.phase is Phase.TERMINATING):
        return False
    return now - machine.since < policy.listing_lag_seconds


def _follow_prices(state: ScalerState, policy: Policy, now: float) -> None:
    for machine_id, machine in state.machines.items():
        offering = policy.offerings.get(machine.instance.type)
        if offering is None or offering.node_type.price is None or offering.node_type.price == machine.price:
            continue
        follows_market = offering.market is not None and not machine.instance.outdated
        if machine.price is None or follows_market:
            state.machines[machine_id] = machine.at_price(offering.node_type.price, now)


def _expire_intents(state: ScalerState, policy: Policy, now: float) -> Iterator[Decision]:
    for token, intent in list(state.intents.items()):
        launch = intent.launch
        if now < max(intent.first_sent + UNCONFIRMED_SECONDS, intent.last_sent + policy.listing_lag_seconds):
            continue
        del state.intents[token]
        # A slow call, such as one for a TPU, may still be running when all its machines are listed.
        missing = launch.count - sum(machine.instance.token == token for machine in state.machines.values())
        if missing > 0:
            reason = "the provider never confirmed the launch"
            state.fail(Failure(launch.type, reason, missing), now)
            pause = state.back_off(launch.type, (launch.pool,), reason, now)
            yield Decision(now, "refused", launch.type, missing, reason=reason, seconds=pause)


def match(nodes: Sequence[Node], instances: Sequence[Instance]) -> Matches:
    """By instance id, else by private address, since workers of Ray's v1 autoscaler carry no id."""
    ids = {instance.id for instance in instances}
    by_address = {each.address: each.id for each in instances if each.address and each.state != "terminating"}
    matches = defaultdict(list)
    for node in nodes:
        if found := node.instance_id if node.instance_id in ids else by_address.get(node.address or ""):
            matches[found].append(node)
    return dict(matches)


def follow_nodes(
    state: ScalerState, matches: Matches, policy: Policy, now: float, *, partial: bool
) -> Iterator[Decision]:
    """A `partial` read can show that a machine has a node, but not that it has none."""
    # An outage is not evidence against a machine, so a long gap between good reads counts as a short one.
    elapsed = min(max(now - (state.round_at or now), 0.0), _LONGEST_ROUND_SECONDS)
    adopted = defaultdict(list)
    for machine_id, machine in list(state.machines.items()):
        type_name = machine.instance.type
        if machine_id not in matches:
            if partial:
                continue
            if machine.joined_at is not None or now - machine.since >= policy.join_timeout_seconds:
                state.change(machine_id, overdue_seconds=machine.overdue_seconds + elapsed)
            elif machine.phase is Phase.FOUND:
                state.note(machine_id, Event.SEEN_BOOTING)
        elif machine.phase is Phase.RUNNING and not machine.overdue_seconds:
            continue  # as nearly all are
        elif machine.phase is Phase.STARTING:
            state.note(machine_id, Event.JOINED, joined_at=now, boot_was_seen=True, overdue_seconds=0.0)
            state.boots[type_name] = (*state.boots.get(type_name, ()), max(now - machine.since, 0.0))[-_BOOTS_KEPT:]
            _forgive(state, machine, now)
            yield Decision(now, "joined", type_name, nodes=(machine_id,), seconds=now - machine.since)
        elif machine.phase in (Phase.FOUND, Phase.FAILED) or _outlived_termination(machine, matches[machine_id], now):
            state.note(machine_id, Event.JOINED, joined_at=machine.joined_at or now, overdue_seconds=0.0, fault=None)
            adopted[type_name].append(machine_id)
        elif _drain_never_took(machine, matches[machine_id], now):
            state.note(machine_id, Event.DRAIN_REFUSED, consolidating=False)
        elif machine.overdue_seconds:
            state.change(machine_id, overdue_seconds=0.0)
    for type_name, ids in adopted.items():
        yield Decision(now, "adopted", type_name, len(ids), tuple(ids))


def _outlived_termination(machine: Machine, nodes: Sequence[Node], now: float) -> bool:
    """The request to terminate it failed, and its node has joined after all."""
    return (
        machine.phase is Phase.TERMINATING and machine.instance.state == "up" and _takes_work_still(machine, nodes, now)
    )


def _drain_never_took(machine: Machine, nodes: Sequence[Node], now: float) -> bool:
    """The scaler died, or lost the scheduler, between noting the request and making it."""
    return machine.phase in (Phase.DRAINING, Phase.CLOSED) and _takes_work_still(machine, nodes, now)


def _takes_work_still(machine: Machine, nodes: Sequence[Node], now: float) -> bool:
    return all(node.usable for node in nodes) and now - (machine.asked_at or 0) >= RETRY_SECONDS


def give_up(
    state: ScalerState, matches: Matches, policy: Policy, now: float, *, spare_strangers: bool
) -> Iterator[Decision]:
    """Before the plan is made, so that it does not replace a failed machine with another of its type."""
    for machine_id, machine in list(state.machines.items()):
        if machine_id in matches or machine.is_ending or not machine.can(Event.GIVEN_UP):
            continue
        if spare_strangers and machine.is_stranger:
            continue
        if machine.instance.state == "failed" or machine.overdue_seconds >= _GRACE_SECONDS:
            fault = _fault(machine, policy)
            state.note(machine_id, Event.GIVEN_UP, fault=fault)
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
    # One that had failed when it was first listed, such as a pod that could not be created, was never seen booting.
    was_booting = machine.phase is Phase.STARTING or (machine.phase is Phase.FOUND and instance.state == "failed")
    if was_booting and (offering := policy.offerings.get(instance.type)):
        pools = offering.pools if machine.pool is None else (machine.pool,)
        pause = state.back_off(instance.type, pools, reason, now)
    return Decision(now, "failed", instance.type, nodes=(instance.id,), reason=reason, seconds=pause)


def _found(instance: Instance, state: ScalerState, now: float) -> Machine:
    machine = Machine(instance, min(instance.launched_at or now, now))
    # Where the provider names machines late, as Kubernetes does pods, the purpose is that of the type's last launch.
    return replace(machine, bought_for=state.last_needs.get(instance.type, ()))


def _departure(state: ScalerState, machine: Machine, policy: Policy, now: float) -> Iterator[Decision]:
    instance = machine.instance
    if machine.is_leaving:
        usd = machine.usd_until(now)
        yield Decision(
            now,
            "removed",
            instance.type,
            nodes=(instance.id,),
            seconds=max(now - machine.since, 0.0),
            usd=None if usd is None else round(usd, 6),
            stopped=instance.stoppable,
        )
    elif instance.state != "requested" and machine.fault is None:
        cause = instance.note if instance.state in ("gone", "stopped", "failed", "terminating") else None
        yield _note_failure(state, machine, cause or "the provider no longer has it", policy, now)


def _forgive(state: ScalerState, machine: Machine, now: float) -> None:
    """A node that joins ends a run of failures, but not a pause that a later refusal began."""
    state.backoffs[machine.instance.type] = {
        pool: backoff
        for pool, backoff in state.backoffs.get(machine.instance.type, {}).items()
        if backoff.until > now or machine.pool not in (None, pool)
    }
