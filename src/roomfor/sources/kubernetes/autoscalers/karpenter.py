"""Karpenter's NodePools and NodeClaims, and the instance types that its nodes reveal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from roomfor.model.constraints import Labels, Term
from roomfor.model.node_pools import (
    INSTANCE_TYPE,
    Closed,
    InstanceType,
    NewNode,
    NodeAutoscaling,
    NodePool,
    Stage,
    is_of_the_type,
)
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import Limits, Resources
from roomfor.sources.kubernetes.autoscalers import objects
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.nodes import binding_taints
from roomfor.sources.kubernetes.objects import core
from roomfor.sources.kubernetes.objects.core import condition, seconds
from roomfor.sources.kubernetes.objects.quantities import limits, resource_name, resources
from roomfor.sources.kubernetes.objects.selectors import term_of
from roomfor.sources.kubernetes.reading.inventory import NODE_CLAIM, NODE_POOL

POOL_LABEL = "karpenter.sh/nodepool"

# A stuck claim has the same conditions as a booting one, so only its age tells. Drivers for GPUs can take minutes.
_STUCK_AFTER_SECONDS = 10 * 60
_REFUSAL_SECONDS = 5 * 60  # AWS shuns an offering for 3 minutes, and a refusal that lasts is then seen again
_STAGES: dict[str, Stage] = {
    "NodeNotReady": "not_ready",
    "StartupTaintsExist": "startup_taint",
    "KnownEphemeralTaintsExist": "startup_taint",
    "ResourceNotRegistered": "no_devices",
}
_NOTES: dict[Stage, str] = {
    "launching": "being launched",
    "registering": "not registered",
    "not_ready": "not ready",
    "startup_taint": "has a start-up taint",
    "no_devices": "its devices are not announced",
    "initializing": "initializing",
}
_UNREGISTERED = "karpenter.sh/unregistered"


class Karpenter:
    def __init__(self, context: Context) -> None:
        self._context = context
        claims: list[objects.NodeClaim] = context.inventory.kept[NODE_CLAIM]
        self._claims = {claim.metadata.name: claim for claim in claims if not claim.metadata.deletion_timestamp}
        self._boots = _boot_seconds(self._claims.values())
        self._refused = list(self._refused_claims())

    def pools(self) -> list[NodePool]:
        """In the order in which Karpenter tries them."""
        pools = map(self._pool, self._context.inventory.kept[NODE_POOL])
        return sorted(pools, key=lambda pool: (-pool.weight, pool.name))

    def new_nodes(self) -> Iterator[NewNode]:
        yield from (self._new_node(claim) for claim in self._claims.values() if not _is_true(claim, "Initialized"))
        yield from self._refused

    def types(self) -> Iterable[InstanceType]:
        found, unified = {}, self._context.gpus.unified
        for claim in self._claims.values():
            name, status = claim.metadata.labels.get(INSTANCE_TYPE), claim.status
            if name and name not in found and status.allocatable:
                labels = Labels({key: value for key, value in claim.metadata.labels.items() if is_of_the_type(key)})
                capacity, allocatable = (unified(resources(size)) for size in (status.capacity, status.allocatable))
                found[name] = InstanceType(name, capacity, allocatable, labels)
        return found.values()

    def with_new_nodes(self, nodes: Sequence[Node], autoscaling: NodeAutoscaling) -> tuple[Node, ...]:
        """A node that is booting is starting, with the size that it will have. One that is stuck is unhealthy."""
        by_name = {node.name: node for node in nodes}
        for new in autoscaling.new_nodes or ():
            if new.node and (claim := self._claims.get(new.name)):
                by_name[new.node] = self._as_node(new, claim, by_name.get(new.node), autoscaling)
        return tuple(by_name.values())

    def _pool(self, pool: objects.NodePool) -> NodePool:
        name, spec, gpus = pool.metadata.name, pool.spec, self._context.gpus
        ready = condition(pool.status.conditions, "Ready")
        is_ready = ready is None or ready.status == "True"
        return NodePool(
            name,
            weight=spec.weight,
            labels=Labels({**spec.template.metadata.labels, POOL_LABEL: name}),
            requirements=tuple(map(_term, spec.template.spec.requirements)),
            taints=binding_taints(spec.template.spec.taints),
            limits=Limits({gpus.exact(resource): amount for resource, amount in limits(spec.limits).items()}),
            used=gpus.unified(resources(pool.status.resources)),
            keys=tuple((gpus.exact(resource_name(key)), key) for key in spec.limits),
            closed=_closed(pool, is_ready),
            note=ready.message or None if ready and not is_ready else None,
            unavailable=next((claim.unavailable for claim in self._refused if claim.pool == name), None),
            boot_seconds=self._boots.get(name),
        )

    def _new_node(self, claim: objects.NodeClaim) -> NewNode:
        metadata, conditions = claim.metadata, claim.status.conditions
        pool, age = metadata.labels.get(POOL_LABEL, ""), self._context.age(seconds(metadata.creation_timestamp)) or 0
        new = NewNode(metadata.name, pool, type=metadata.labels.get(INSTANCE_TYPE), age_seconds=age)
        if not _is_true(claim, "Launched"):
            launch = condition(conditions, "Launched") or core.Condition()
            has_failed = launch.reason not in ("", "AwaitingReconciliation")
            return replace(new, unavailable=launch.message or launch.reason if has_failed else None)
        initialized = condition(conditions, "Initialized") or core.Condition()
        is_registered = _is_true(claim, "Registered")
        slowest = self._boots.get(pool, (0, 0))[1]
        return replace(
            new,
            stage=_STAGES.get(initialized.reason, "initializing") if is_registered else "registering",
            node=claim.status.node_name or metadata.name,
            stuck=age > max(_STUCK_AFTER_SECONDS, 2 * slowest),
            note=initialized.message or None if is_registered else None,
        )

    def _refused_claims(self) -> Iterator[NewNode]:
        """Karpenter deletes a claim at once if the cloud has no such machine, so only an event is left of it."""
        for subject, event in reversed(self._context.events.of_autoscalers.items()):
            age = self._context.age(seconds(event.last_timestamp)) or 0
            if event.reason == "InsufficientCapacityError" and age < _REFUSAL_SECONDS:
                yield NewNode(subject.name, subject.name.rpartition("-")[0], age_seconds=age, unavailable=event.message)

    def _as_node(self, new: NewNode, claim: objects.NodeClaim, node: Node | None, autoscaling: NodeAutoscaling) -> Node:
        size = self._context.gpus.unified(resources(claim.status.allocatable))
        labels, taints = Labels(claim.metadata.labels), binding_taints(claim.spec.taints)
        room = size - autoscaling.daemons_on(labels, taints)
        note = f"NodeClaim {new.name}, {_NOTES[new.stage]}"
        if node is None:
            assert new.node is not None
            state = NodeState.UNHEALTHY if new.stuck else NodeState.STARTING
            node = Node(new.node, size, room, new.type, state=state, labels=labels, taints=taints, note=note)
        elif new.stuck and new.stage == "no_devices":  # it takes pods that need none
            missing = Resources({name: size[name] for name in size if name not in node.resources})
            return replace(node, withdrawn=missing)
        else:
            passing = {_UNREGISTERED, *(taint.key for taint in claim.spec.startup_taints)}
            node = replace(
                node,
                resources=size,
                available=(size - (node.resources - node.available)).capped(room),
                state=NodeState.UNHEALTHY if new.stuck else NodeState.STARTING,
                taints=tuple(taint for taint in node.taints if taint.key not in passing),
                barred_by=(*node.barred_by, *(taint for taint in node.taints if taint.key in passing)),
                note=note,
            )
        if (boot := self._boots.get(new.pool)) and (age := new.age_seconds or 0) < boot[1]:
            return replace(node, ready_in_seconds=(max(boot[0] - age, 0), boot[1] - age))
        return node


def _closed(pool: objects.NodePool, is_ready: bool) -> Closed | None:
    if pool.metadata.deletion_timestamp:
        return "deleted"
    if pool.spec.replicas is not None:
        return "static"
    return None if is_ready else "not_ready"


def _is_true(claim: objects.NodeClaim, name: str) -> bool:
    found = condition(claim.status.conditions, name)
    return found is not None and found.status == "True"


def _boot_seconds(claims: Iterable[objects.NodeClaim]) -> dict[str, tuple[float, float]]:
    spans = defaultdict(list)
    for claim in claims:
        initialized, began = condition(claim.status.conditions, "Initialized"), claim.metadata.creation_timestamp
        if initialized and initialized.status == "True" and began and initialized.last_transition_time:
            span = (seconds(initialized.last_transition_time) or 0) - (seconds(began) or 0)
            spans[claim.metadata.labels.get(POOL_LABEL, "")].append(max(span, 0))
    return {pool: (min(seen), max(seen)) for pool, seen in spans.items()}


def _term(requirement: objects.NodeRequirement) -> Term:
    key, operator, values = requirement.key, requirement.operator, requirement.values
    if operator == "Gte" or operator == "Lte":
        if not (values and values[0].isdecimal()):
            return term_of(core.Expression(key, "Gt", values))
        bound = int(values[0]) + (-1 if operator == "Gte" else 1)
        return Term(key, "gt" if operator == "Gte" else "lt", (str(bound),))
    return term_of(core.Expression(key, operator, values))
