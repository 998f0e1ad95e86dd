"""Writes the policy and the fleet into a snapshot, which is all that the planner sees."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from roomfor.core.reporting.estimates import time_left
from roomfor.core.scaling.idle_timeouts import idle_timeout_minutes
from roomfor.core.scaling.machines import Machine, Matches, Phase
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.sizes import measure, sized_types
from roomfor.core.scaling.spares import idle_by_type
from roomfor.core.scaling.state import STUCK, ScalerState, Size
from roomfor.model.controls import in_force
from roomfor.model.nodes import RECENT_SECONDS, Node, NodeState, NodeType, StoppedMachine
from roomfor.model.resources import NOTHING
from roomfor.model.snapshot import Snapshot

AUTOSCALER = "roomfor"


def with_policy(snapshot: Snapshot, policy: Policy, sizes: Mapping[str, Size] | None = None) -> Snapshot:
    """Without `sizes`, they are measured from the snapshot's own nodes."""
    if sizes is None:
        live = defaultdict(list)
        for node in snapshot.nodes:
            if node.usable and node.id and not node.head and node.type in policy.offerings:
                live[str(node.type)].append(node)
        sizes = {name: measure(policy.offerings[name], nodes) for name, nodes in live.items()}
    types = {each.name: each for each in sized_types(policy, sizes)}
    return replace(
        snapshot,
        nodes=tuple(_as_configured(node, types, policy) for node in snapshot.nodes),
        node_types=tuple(types.values()),
        max_workers=policy.max_workers,
        max_usd_per_hour=policy.max_usd_per_hour,
        idle_timeout_minutes=policy.idle_timeout_minutes,
        hidden_types=False,
        consolidate=policy.consolidate,
    )


def _as_configured(node: Node, types: Mapping[str, NodeType], policy: Policy) -> Node:
    """With what the scheduler cannot say: the head's price, and the size of a node that is starting."""
    if node.head and policy.head is not None and policy.head.node_type.price is not None:
        return replace(node, price=policy.head.node_type.price)
    if not node.size_unknown or (node_type := types.get(node.type or "")) is None:
        return node
    return replace(node, resources=node_type.resources, available=node_type.resources, labels=node_type.labels)


def learn_sizes(state: ScalerState, matches: Matches, policy: Policy) -> None:
    ours: dict[str, list[Node]] = defaultdict(list)
    adopted: dict[str, list[Node]] = defaultdict(list)
    for machine_id, nodes in matches.items():
        machine = state.machines[machine_id]
        if (offering := policy.offerings.get(machine.instance.type)) and not machine.instance.outdated:
            if machine.promised == offering.node_type.resources:
                ours[machine.instance.type] += nodes
            elif machine.promised is None:
                adopted[machine.instance.type] += nodes
    for name, nodes in (adopted | ours).items():
        state.sizes[name] = measure(policy.offerings[name], nodes, launched_as_written=name in ours)


def with_fleet(snapshot: Snapshot, state: ScalerState, matches: Matches, policy: Policy, now: float) -> Snapshot:
    snapshot = with_policy(snapshot, policy, state.sizes)
    idle = idle_by_type(matches, state) if policy.waiting_usd_per_hour else {}
    types = {
        each.name: _with_experience(each, idle.get(each.name, ()), state, policy, now) for each in snapshot.node_types
    }
    owners = {node.name: state.machines[machine_id] for machine_id, nodes in matches.items() for node in nodes}
    stuck = state.stuck_machines
    # Nodes that the source shows as starting come from an autoscaler's report: ours of the last round.
    live = [
        _owned(node, owners[node.name], types, stuck) if node.name in owners else node
        for node in snapshot.nodes
        if node.state is not NodeState.STARTING
    ]
    failures = [replace(each, age_seconds=max(now - at, 0)) for at, each in state.failures if now - at < RECENT_SECONDS]
    return replace(
        snapshot,
        nodes=(*live, *_without_a_node(state, matches, types, now), *_unconfirmed(state, types)),
        node_types=tuple(types.values()),
        failures=tuple(reversed(failures)),
        stopped=tuple(StoppedMachine(each.id, each.type, each.restartable) for each in state.stopped),
        controls=in_force(state.controls, now),
        autoscaler=AUTOSCALER,
    )


def _with_experience(
    node_type: NodeType, idle: Sequence[Node], state: ScalerState, policy: Policy, now: float
) -> NodeType:
    name, refusal = node_type.name, node_type.unavailable
    if refusal is None and not state.open_pools(name, policy.offerings[name].pools, now):
        refusal = max(state.backoffs[name].values(), key=lambda backoff: backoff.until).reason
    boots = state.boots.get(name)
    timeout = idle_timeout_minutes(state, policy, name, idle, now)
    return replace(
        node_type,
        unavailable=refusal,
        idle_timeout_minutes=timeout,
        boot_seconds=(min(boots), max(boots)) if boots else None,
    )


def _owned(node: Node, machine: Machine, types: Mapping[str, NodeType], stuck: Collection[str] = ()) -> Node:
    instance, note = machine.instance, node.note
    if machine.phase is Phase.CLOSED:
        note = STUCK if instance.id in stuck else "closed: it goes once it is empty"
    # The scheduler takes a moment to show that a node is closed.
    takes_no_work = machine.is_ending or machine.phase is Phase.CLOSED
    return replace(
        node,
        type=instance.type,
        instance_id=instance.id,
        state=NodeState.DRAINING if takes_no_work else node.state,
        note=note,
        group=instance.group,
        price=machine.price,
        retired=instance.type not in types,
    )


def _without_a_node(state: ScalerState, matches: Matches, types: Mapping[str, NodeType], now: float) -> Iterator[Node]:
    """They are paid for, so in every phase they count against the caps and the budget."""
    hosts_seen = Counter(state.machines[machine_id].instance.group for machine_id in matches)
    for machine_id, machine in state.machines.items():
        if machine_id in matches:
            continue
        instance = machine.instance
        if machine.is_ending or machine.is_leaving:
            node_state, note = NodeState.DRAINING, "terminating"
        elif machine.phase is Phase.STARTING or (machine.phase is Phase.FOUND and not machine.overdue_seconds):
            node_state, note = NodeState.STARTING, instance.note or "booting"
        else:
            node_state, note = NodeState.UNHEALTHY, machine.fault or "the machine runs no Ray node"
        first_host = instance.group is None or not hosts_seen[instance.group]
        hosts_seen[instance.group] += 1
        node = _blank(instance.type, types, node_state, first_host=first_host)
        if node_state is NodeState.STARTING and (boots := state.boots.get(instance.type)):
            node = replace(node, ready_in_seconds=time_left((min(boots), max(boots)), now - machine.since))
        yield replace(_owned(node, machine, types), name=machine_id, address=instance.address, note=note)


def _unconfirmed(state: ScalerState, types: Mapping[str, NodeType]) -> Iterator[Node]:
    seen = Counter(machine.instance.token for machine in state.machines.values())
    for token, intent in state.intents.items():
        if (unseen := intent.launch.count - seen[token]) > 0:
            node = _blank(intent.launch.type, types, NodeState.STARTING, first_host=True)
            retired = intent.launch.type not in types
            yield replace(node, name=f"launch-{token}", count=unseen, note="requested", retired=retired)


def _blank(type_name: str, types: Mapping[str, NodeType], state: NodeState, *, first_host: bool) -> Node:
    node_type = types.get(type_name, NodeType(type_name, NOTHING))
    node = (node_type if first_host else replace(node_type, first_host=NOTHING)).new_nodes()
    return replace(node, state=state, available=node.resources if state is NodeState.STARTING else NOTHING)
