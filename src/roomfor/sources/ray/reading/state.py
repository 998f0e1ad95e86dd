"""Ray's ClusterResourceState as a snapshot: nodes, reservations and demand without names."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from roomfor.clients.ray.gcs import Message
from roomfor.model.constraints import DomainRule, Labels
from roomfor.model.facts import Fact
from roomfor.model.holders import Reservation, Slot
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import NOTHING, OBJECT_STORE, UNIT, Resources, from_number
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Strategy
from roomfor.sources.ray.reading.shapes import IMPLICIT_PREFIX, OUTSIDE_GROUPS, Shape, by_part, request_shape

DEAD, _IDLE, _DRAINING = 2, 3, 4
# Ray drops whatever is past these, and does not say that it did.
MAX_SHAPES_PER_NODE, MAX_GROUPS = 100, 1000
SILENT_SECONDS = 120  # reports outlive their writer, so an autoscaler that has been silent this long has stopped
UNNAMED = "tasks/actors"
_FETCHING = "Pulling task arguments."
_SPILL_THRESHOLD = 0.8  # Ray's default
_STORES_NAMED = 3
_HEAD_MARKER = "node:__internal_head__"


class ClusterState:
    def __init__(self, state: Message, requested: Counter[Shape] | None = None) -> None:
        """`requested` is the floor, where Ray keeps that outside its state."""
        self.message = state
        if requested is None:
            requested = counted_shapes(
                each for one in state.cluster_resource_constraints for each in one.resource_requests
            )
        self.floor = floor(requested)
        live = [node for node in state.node_states if node.status != DEAD]
        live.sort(key=lambda node: (_HEAD_MARKER not in node.total_resources, node.instance_id, node.node_id))
        self._live = dict(zip(_names(live), live, strict=True))
        self.node_names: dict[bytes, str] = {node.node_id: name for name, node in self._live.items()}
        self.waiting = counted_shapes(state.pending_resource_requests)
        self.shapes_capped = len(state.pending_resource_requests) >= MAX_SHAPES_PER_NODE
        self.groups_capped = len(state.pending_gang_resource_requests) >= MAX_GROUPS
        self.nodes, self.reservations = self._nodes_and_reservations()
        self.spilling = {node.name for node in self.nodes if _store_is_nearly_full(node)}
        self.fetching = {
            name for name, node in self._live.items() if node.status != _IDLE and _FETCHING in node.node_activity
        }
        self.gangs = [self._gang(gang) for gang in state.pending_gang_resource_requests]

    def snapshot(self) -> Snapshot:
        return Snapshot(
            nodes=self.nodes,
            reservations=self.reservations,
            demands=self.unnamed(self.waiting),
            gangs=merged(self.gangs),
            floor=self.floor,
            warnings=(*self._warnings(), *self.store_warnings()),
        )

    def unnamed(self, counts: Counter[Shape]) -> tuple[Demand, ...]:
        # An empty request inside a group is Ray's own probe behind `PlacementGroup.ready()`.
        kept = ((shape, count) for shape, count in counts.items() if count > 0 and (shape.resources or not shape.group))
        return tuple(self.demand(UNNAMED, shape, count) for shape, count in sorted(kept, key=repr))

    def demand(self, name: str, shape: Shape, count: int, **fields: Any) -> Demand:
        implicit = {key: amount for key, amount in shape.resources.items() if key.startswith(IMPLICIT_PREFIX)}
        return Demand(
            name,
            shape.resources - Resources(implicit),
            count,
            shape.selectors[0],
            fallbacks=shape.selectors[1:],
            rules=tuple(self._per_node_limit(key, amount) for key, amount in implicit.items()),
            group=shape.group,
            bundle=shape.bundle,
            **fields,
        )

    def _per_node_limit(self, resource: str, amount: int) -> DomainRule:
        room = tuple(
            (name, from_number(resource, node.available_resources[resource]) // amount)
            for name, node in self._live.items()
            if resource in node.available_resources
        )
        name = resource.removeprefix(IMPLICIT_PREFIX)
        return DomainRule(Fact("replicas_per_node", most=UNIT // amount, name=name), room=room, default=UNIT // amount)

    def _nodes_and_reservations(self) -> tuple[tuple[Node, ...], tuple[Reservation, ...]]:
        nodes = []
        slots: defaultdict[str, list[Slot]] = defaultdict(list)
        for name, node in self._live.items():
            total, available = by_part(node.total_resources), by_part(node.available_resources)
            for (group, bundle), held in total.items():
                if group is not None:
                    slots[group].append(Slot(name, held, available.get((group, bundle), NOTHING), bundle))
            nodes.append(
                Node(
                    name,
                    total[OUTSIDE_GROUPS],
                    available[OUTSIDE_GROUPS].capped(total[OUTSIDE_GROUPS]),
                    node.ray_node_type_name or None,
                    state=NodeState.DRAINING if node.status == _DRAINING else NodeState.READY,
                    labels=Labels(node.labels),
                    head=_HEAD_MARKER in node.total_resources,
                    idle_seconds=max(node.idle_duration_ms, 0) / 1000 if node.status == _IDLE else None,
                    id=node.node_id.hex(),
                    instance_id=node.instance_id or None,
                    address=node.node_ip_address,
                )
            )
        return tuple(nodes), tuple(Reservation(group, tuple(held)) for group, held in sorted(slots.items()))

    def _gang(self, request: Message) -> Gang:
        group, _, details = request.details.partition(":")
        options = request.bundle_selectors
        shapes = [request_shape(each) for each in (options[0].resource_requests if options else request.requests)]
        unmodelled = {
            Fact("fallback_bundles"): len(options) > 1,
            Fact("topology_strategy"): any(option.HasField("locality_requirement") for option in options),
        }
        gang = self.gang(group, Strategy(details.partition("|")[0]), shapes)
        return replace(gang, unmodelled=tuple(rule for rule, present in unmodelled.items() if present))

    def gang(self, group: str, strategy: Strategy, bundles: Sequence[Shape]) -> Gang:
        """Of a group's bundles that have no node: all at first, and a few after a node died."""
        selectors = tuple(bundle.selectors[0] for bundle in bundles)
        held = (
            slot.node for reservation in self.reservations if reservation.id == group for slot in reservation.per_node
        )
        return Gang(
            "placement group",
            tuple(bundle.resources for bundle in bundles) or (NOTHING,),
            strategy,
            bundle_selectors=selectors if any(selectors) else (),
            occupied=tuple(held),
            kind="group",
            ids=(group,),
        )

    def store_warnings(self) -> tuple[str, ...]:
        if not self.spilling:
            return ()
        named, others = sorted(self.spilling)[:_STORES_NAMED], len(self.spilling) - _STORES_NAMED
        nodes = ", ".join(named) + (f" and {others:,} more" if others > 0 else "")
        return (f"The object store is over {_SPILL_THRESHOLD:.0%} full on {nodes}, so Ray spills new objects to disk.",)

    def _warnings(self) -> tuple[str, ...]:
        caps = {f"{MAX_SHAPES_PER_NODE} waiting shapes per node": self.shapes_capped}
        caps[f"{MAX_GROUPS:,} waiting placement groups"] = self.groups_capped
        return tuple(
            f"Ray's report may be truncated: it lists at most {cap}. `roomfor why` recovers the rest."
            for cap, reached in caps.items()
            if reached
        )


def _store_is_nearly_full(node: Node) -> bool:
    size = node.resources.of(OBJECT_STORE)
    return size - node.available.of(OBJECT_STORE) > _SPILL_THRESHOLD * size


def with_starting(nodes: tuple[Node, ...], starting: Iterable[Node]) -> tuple[Node, ...]:
    """An autoscaler's report is a round old, so some of its starting nodes may have joined."""
    joined = {name for node in nodes for name in (node.name, node.instance_id) if name}
    return nodes + tuple(node for node in starting if not {node.name, node.instance_id} & joined)


def counted_shapes(requests: Iterable[Message]) -> Counter[Shape]:
    counts: Counter[Shape] = Counter()
    for each in requests:
        counts[request_shape(each.request)] += each.count
    return counts


def floor(counts: Counter[Shape]) -> tuple[Demand, ...]:
    return tuple(
        Demand("request_resources()", shape.resources, count, shape.selectors[0])
        for shape, count in sorted(counts.items(), key=repr)
        if shape.resources and count > 0
    )


def merged(gangs: Iterable[Gang]) -> tuple[Gang, ...]:
    """Groups that differ only in id and age become one entry."""
    equals: defaultdict[Gang, list[Gang]] = defaultdict(list)
    for gang in gangs:
        equals[replace(gang, ids=(), waiting_seconds=None)].append(gang)
    return tuple(
        replace(
            max(same, key=lambda gang: gang.waiting_seconds or 0),
            count=len(same),
            ids=tuple(dict.fromkeys(alias for gang in same for alias in gang.ids)),
        )
        for same in equals.values()
    )


def _names(nodes: Sequence[Message]) -> list[str]:
    short = [
        node.instance_id or ("head" if _HEAD_MARKER in node.total_resources else node.node_id.hex()[:8])
        for node in nodes
    ]
    uses = Counter(short)
    return [
        name if uses[name] == 1 else f"{name}-{node.node_id.hex()[:12]}"
        for name, node in zip(short, nodes, strict=True)
    ]
