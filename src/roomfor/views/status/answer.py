"""The answer to `status`."""

from collections import defaultdict
from functools import lru_cache

import msgspec

from roomfor.core.decide import Report
from roomfor.core.placement.usage import Use, usage
from roomfor.model.holders import Reservation
from roomfor.model.measurement import Measurement
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import Resources, display_order, is_marker, to_number
from roomfor.views.answer import Answer, Numbers
from roomfor.views.controls import ControlEntry, control_entries
from roomfor.views.gpu_models import GpuModelAnswer, gpu_model_answers
from roomfor.views.histograms import Histograms, histograms_answer
from roomfor.views.machine.measured import measured_warnings
from roomfor.views.status.node_pools import NodePoolAnswer, node_pool_answers
from roomfor.views.warnings import warnings_about
from roomfor.views.why.answer import waiting_entries
from roomfor.views.why.floor import FloorEntry, floor_entries

UNTYPED = "local"


class NodeAnswer(Answer, frozen=True):
    name: str
    type: str
    state: str
    count: int
    resources: Numbers
    available: Numbers  # with an entry for each of `resources`
    labels: dict[str, str]
    head: bool = False
    unused_reserved: Numbers | None = None  # held by reservations, and used by nothing
    withdrawn: Numbers | None = None
    taints: list[str] | None = None
    idle_seconds: float | None = None
    id: str | None = None
    address: str | None = None
    note: str | None = None
    measured: Measurement | None = None
    gpu_model: str | None = None


class UseAnswer(Answer, frozen=True):
    used: int | float
    total: int | float
    free: int | float
    reserved: int | float
    reserved_used: int | float  # the part of `reserved` that is also in `used`


class DemandAnswer(Answer, frozen=True):
    name: str
    count: int
    resources: Numbers
    reason: str
    message: str
    kind: str
    shape: str
    selector: dict[str, str] | None = None
    bundles: list[Numbers] | None = None
    strategy: str | None = None
    queue: str | None = None
    group: str | None = None
    waiting_seconds: float | None = None
    unmodelled: list[str] | None = None


class FailureAnswer(Answer, frozen=True):
    type: str
    count: int
    reason: str
    node: str | None = None
    age_seconds: float | None = None


class StoppedAnswer(Answer, frozen=True):
    name: str
    type: str
    restartable: bool  # it is started again before a new machine of its type is launched


class Status(Answer, frozen=True):
    source: str | None
    taken_at: float | None
    autoscaler: str | None
    nodes: list[NodeAnswer]
    usage: dict[str, UseAnswer]
    histograms: Histograms
    demands: list[DemandAnswer]
    floor: list[FloorEntry]
    failures: list[FailureAnswer]
    stopped_nodes: list[StoppedAnswer]
    warnings: list[str]
    controls: list[ControlEntry] | None = None  # each is among the warnings too
    node_pools: list[NodePoolAnswer] | None = None  # of Karpenter or the Cluster Autoscaler
    gpu_models: list[GpuModelAnswer] | None = None

    @property
    def pending_nodes(self) -> list[NodeAnswer]:
        return [node for node in self.nodes if node.state == NodeState.STARTING]


def status_answer(report: Report) -> Status:
    snapshot = report.snapshot
    usable = [node for node in snapshot.nodes if node.usable]
    unused = _unused_reserved(snapshot.reservations)
    nodes = [_node(node, unused.get(node.name)) for node in snapshot.nodes if node.count]
    return Status(
        snapshot.source,
        snapshot.taken_at,
        snapshot.autoscaler,
        nodes,
        {name: _use(name, use) for name, use in usage(usable, snapshot.reservations).items()},
        histograms_answer(usable),
        msgspec.convert(waiting_entries(report.verdicts, report), list[DemandAnswer], from_attributes=True),
        floor_entries(report),
        [
            FailureAnswer(each.type or UNTYPED, each.count, each.reason, each.node, each.age_seconds)
            for each in snapshot.failures
        ],
        [StoppedAnswer(each.name, each.type, each.restartable) for each in snapshot.stopped],
        [*warnings_about(snapshot), *measured_warnings(snapshot.nodes)],
        control_entries(snapshot) or None,
        node_pool_answers(snapshot) or None,
        gpu_model_answers(snapshot.nodes, snapshot.work) or None,
    )


def _unused_reserved(reservations: tuple[Reservation, ...]) -> dict[str, Resources]:
    unused: defaultdict[str, Resources] = defaultdict(Resources)
    for slot in (slot for reservation in reservations for slot in reservation.per_node):
        unused[slot.node] += slot.unused
    return unused


def _node(node: Node, unused: Resources | None) -> NodeAnswer:
    resources = {name: to_number(name, node.resources[name]) for name in _shown(tuple(node.resources))}
    return NodeAnswer(
        node.name,
        node.type or UNTYPED,
        node.state.value,
        node.count,
        resources,
        {name: to_number(name, node.available.of(name)) for name in resources},
        dict(node.labels),
        node.head,
        unused.numbers() if unused else None,
        node.withdrawn.numbers() if node.withdrawn else None,
        list(map(str, node.taints)) or None,
        node.idle_seconds,
        node.id,
        node.address,
        node.note,
        node.measured,
        node.gpu_model,
    )


@lru_cache(256)
def _shown(names: tuple[str, ...]) -> list[str]:
    return sorted((name for name in names if not is_marker(name)), key=display_order)


def _use(name: str, use: Use) -> UseAnswer:
    amounts = (use.used, use.total, use.free, use.reserved, use.reserved_used)
    return UseAnswer(*(to_number(name, amount) for amount in amounts))
