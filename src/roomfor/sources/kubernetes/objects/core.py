"""The fields of API objects that roomfor reads. Decoding skips all others without building them."""

from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from roomfor.model.record import Count
from roomfor.sources.kubernetes.objects.quantities import Quantity

Quantities = dict[str, Quantity]
Decoded = TypeVar("Decoded")
AnyCondition = TypeVar("AnyCondition", bound="Condition")

_TEXT_KEYS = (
    "annotations",
    "labels",
    "matchLabels",
    "nodeSelector",
    "value",
    "values",
    "name",
    "uid",
    "namespace",
    "nodeName",
)


class Part(Struct, frozen=True, rename="camel", gc=False):
    """Decoded JSON has no cycles, so the garbage collector need not walk these."""


class Owner(Part, frozen=True):
    kind: str = ""
    name: str = ""
    namespace: str = "default"
    controller: bool = True


class Annotations(Part, frozen=True):
    mirror: str = msgspec.field(name="kubernetes.io/config.mirror", default="")
    pod_group: str = msgspec.field(name="scheduling.k8s.io/group-name", default="")
    kai_group: str = msgspec.field(name="pod-group-name", default="")
    gpu_fraction: str = msgspec.field(name="gpu-fraction", default="")
    gpu_memory: str = msgspec.field(name="gpu-memory", default="")
    extended_resource_claim: str = msgspec.field(name="resource.kubernetes.io/extended-resource-claim", default="")
    workload: str = msgspec.field(name="kueue.x-k8s.io/workload", default="")
    replaces: str = msgspec.field(name="kueue.x-k8s.io/workload-slice-replacement-for", default="")
    revision: str = msgspec.field(name="deployment.kubernetes.io/revision", default="")
    admission_gate: str = msgspec.field(name="kueue.x-k8s.io/admission-gated-by", default="")
    selected_node: str = msgspec.field(name="volume.kubernetes.io/selected-node", default="")
    provisioning_request: str = msgspec.field(name="autoscaling.x-k8s.io/consume-provisioning-request", default="")


class Metadata(Part, frozen=True):
    name: str
    namespace: str = "default"
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: Annotations = Annotations()
    owner_references: tuple[Owner, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0


class Condition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_heartbeat_time: datetime | None = None


class DatedCondition(Condition, frozen=True):
    last_transition_time: datetime | None = None


class Expression(Part, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class LabelSelector(Part, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Part, frozen=True):
    node_selector_terms: tuple[LabelSelector, ...] = ()


class NodeAffinity(Part, frozen=True):
    required: NodeSelector | None = msgspec.field(name="requiredDuringSchedulingIgnoredDuringExecution", default=None)


class TopologyTerm(Part, frozen=True):
    """A term of pod affinity or anti-affinity, or a spread constraint."""

    topology_key: str
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class Spread(TopologyTerm, frozen=True):
    max_skew: Count = 1
    when_unsatisfiable: str = "DoNotSchedule"
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class PodAffinity(Part, frozen=True):
    required: tuple[TopologyTerm, ...] = msgspec.field(
        name="requiredDuringSchedulingIgnoredDuringExecution", default=()
    )


class Affinity(Part, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class Taint(Part, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class Toleration(Taint, frozen=True):
    operator: str = "Equal"


class Requirements(Part, frozen=True):
    requests: Quantities = {}
    limits: Quantities = {}


class Port(Part, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(name="hostIP", default="")
    protocol: str = "TCP"


class Container(Part, frozen=True):
    name: str = ""
    resources: Requirements = Requirements()
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    image: str = ""


class Named(Part, frozen=True):
    name: str = ""


class Claim(Part, frozen=True):
    claim_name: str = ""


class Volume(Named, frozen=True):
    persistent_volume_claim: Claim | None = None
    ephemeral: Named | None = None


class DeviceClaim(Named, frozen=True):
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGroup(Part, frozen=True):
    pod_group_name: str = ""


class WorkloadReference(Named, frozen=True):
    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodSpec(Part, frozen=True):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements | None = None
    overhead: Quantities | None = None
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    scheduler_name: str = ""
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadReference | None = None  # how Kubernetes 1.35 names that group
    host_network: bool = False
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[DeviceClaim, ...] = ()
    priority: int | None = None  # the API server fills it in for pods, but not for templates
    preemption_policy: str = ""
    priority_class_name: str = ""
    active_deadline_seconds: int | None = None


class Ending(Part, frozen=True):
    exit_code: int = 0
    reason: str = ""


class Started(Part, frozen=True):
    started_at: datetime | None = None


class ContainerState(Part, frozen=True):
    terminated: Ending | None = None
    waiting: Condition | None = None
    running: Started | None = None


class ContainerStatus(Named, frozen=True):
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()
    restart_count: Count = 0
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None


class PodStatus(Part, frozen=True):
    phase: Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"] = "Pending"
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[DeviceClaim, ...] = ()
    nominated_node_name: str = ""
    pod_ip: str = msgspec.field(name="podIP", default="")
    resize: str = ""  # before Kubernetes 1.33; now a condition


class Object(Part, frozen=True):
    metadata: Metadata
    kind: str = ""


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class NodeSpec(Part, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    provider_id: str = msgspec.field(name="providerID", default="")


class Address(Part, frozen=True):
    type: str = ""
    address: str = ""


class NodeInfo(Part, frozen=True):
    kubelet_version: str = ""


class NodeStatus(Part, frozen=True):
    node_info: NodeInfo = NodeInfo()
    capacity: Quantities = {}
    allocatable: Quantities | None = None
    conditions: tuple[Condition, ...] = ()
    addresses: tuple[Address, ...] = ()


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class Scope(Part, frozen=True):
    scope_name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Part, frozen=True):
    match_expressions: tuple[Scope, ...] = ()


class QuotaSpec(Part, frozen=True):
    hard: Quantities = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class QuotaStatus(Part, frozen=True):
    hard: Quantities | None = None
    used: Quantities | None = None


class ResourceQuota(Object, frozen=True):
    spec: QuotaSpec = QuotaSpec()
    status: QuotaStatus = QuotaStatus()


class LimitRangeItem(Part, frozen=True):
    type: str = ""
    default: Quantities = {}
    default_request: Quantities = {}
    min: Quantities = {}
    max: Quantities = {}
    max_limit_request_ratio: Quantities = {}


class LimitRangeSpec(Part, frozen=True):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(Object, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class TemplateMetadata(Part, frozen=True):
    labels: dict[str, str] = {}


class Template(Part, frozen=True):
    metadata: TemplateMetadata = TemplateMetadata()
    spec: PodSpec = PodSpec()


class RollingUpdate(Part, frozen=True):
    max_unavailable: int | str = "25%"


class UpdateStrategy(Part, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class Ordinals(Part, frozen=True):
    start: Count = 0


class WorkloadSpec(Part, frozen=True):
    template: Template = Template()
    replicas: Count = 1
    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False
    paused: bool = False
    strategy: UpdateStrategy = UpdateStrategy()
    ordinals: Ordinals = Ordinals()


class WorkloadStatus(Part, frozen=True):
    replicas: Count = 0
    active: Count = 0
    succeeded: Count = 0
    conditions: tuple[Condition, ...] = ()


class Workload(Object, frozen=True):
    """A Job, Deployment, ReplicaSet or StatefulSet."""

    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()


class AutoscalerSpec(Part, frozen=True):
    scale_target_ref: Owner = Owner()


class PodAutoscaler(Object, frozen=True):
    spec: AutoscalerSpec = AutoscalerSpec()


class PriorityClass(Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class EventSource(Part, frozen=True):
    component: str = ""
    host: str = ""


class Event(Object, frozen=True):
    involved_object: Owner = Owner()
    reason: str = ""
    message: str = ""
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    source: EventSource = EventSource()
    # The scheduler writes events in the newer form, which has these instead of the last two.
    event_time: datetime | None = None
    reporting_component: str = ""
    related: Owner | None = None


def decode(data: bytes | msgspec.Raw, to: type[Decoded]) -> Decoded:
    """Raises `msgspec.ValidationError`, which names the field."""
    try:
        return msgspec.json.decode(data, type=to)
    except msgspec.ValidationError:
        return msgspec.convert(_tidied(msgspec.json.decode(data)), to, strict=False)


def condition(conditions: tuple[AnyCondition, ...], name: str) -> AnyCondition | None:
    for each in conditions:
        if each.type == name:
            return each
    return None


def seconds(moment: datetime | None) -> float | None:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() if moment else None


def _tidied(value: Any, key: str = "") -> Any:
    """What other tools and people write: null for a field that is absent, `rack: 7`, `status: True`."""
    if isinstance(value, dict):
        inner = {name: key if key in _TEXT_KEYS else name for name in value}
        return {name: _tidied(each, inner[name]) for name, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_tidied(each, key) for each in value]
    if isinstance(value, bool) and key in _TEXT_KEYS:
        return str(value).lower()
    return str(value) if key in (*_TEXT_KEYS, "status", "command", "args") else value
