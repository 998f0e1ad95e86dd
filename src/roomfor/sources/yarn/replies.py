"""The fields of a ResourceManager's JSON that are read, across Hadoop 2, Hadoop 3 and OpenPAI's build.

Hadoop writes an empty list as null, {}, "" or nothing, a list of one as that one, and some numbers as text.
"""

from collections.abc import Iterable
from typing import TypeVar

import msgspec
from msgspec import field

from roomfor.documents import Document, convert
from roomfor.model.resources import CPU, GPU, MAX_AMOUNT, MEMORY, UNIT, Limits, Resources

MIB = 2**20
UNBOUNDED = 2**31 - 1  # Java's largest int stands for no limit, as does its largest long

_NAMES = {"memory-mb": MEMORY, "vcores": CPU, "yarn.io/gpu": GPU, "nvidia.com/gpu": GPU}
Item = TypeVar("Item")


def items(value: list[Item] | Item | None) -> list[Item]:
    return value if isinstance(value, list) else [] if value is None else [value]


def amounts(pairs: Iterable[tuple[str, int | None]]) -> dict[str, int]:
    """From Hadoop's names and units. Amounts may be negative."""
    found: dict[str, int] = {}
    for written, value in pairs:
        if value is not None and value != UNBOUNDED:
            name = _NAMES.get(written, written)
            if abs(amount := value * (MIB if name == MEMORY else UNIT)) <= MAX_AMOUNT:
                found[name] = found.get(name, 0) + amount
    return found


class Info(msgspec.Struct, rename="camel", gc=False):
    pass


class TypedAmount(Info):
    name: str
    value: int = 0


class TypedAmounts(Info):
    resource_information: list[TypedAmount] | TypedAmount | None = None


class Size(Info):
    memory: int | None = None
    v_cores: int | None = None
    virtual_cores: int | None = None
    gpus: int | None = field(default=None, name="GPUs")
    resource_informations: TypedAmounts | None = None

    def amounts(self) -> dict[str, int]:
        cores = self.virtual_cores if self.v_cores is None else self.v_cores
        written = {"memory-mb": self.memory, "vcores": cores, "yarn.io/gpu": self.gpus}
        if self.resource_informations:
            written |= {each.name: each.value for each in items(self.resource_informations.resource_information)}
        return amounts(written.items())


def resources(size: Size | None) -> Resources:
    return Resources(size.amounts() if size else None)


def limits(size: Size | None) -> Limits:
    return Limits({name: max(amount, 0) for name, amount in size.amounts().items()} if size else None)


class NodeInfo(Info):
    id: str
    state: str = "RUNNING"
    rack: str | None = None
    node_host_name: str | None = None
    health_report: str | None = None
    node_labels: list[str] | str | None = None
    num_containers: int = 0
    used_mb: int = field(default=0, name="usedMemoryMB")
    free_mb: int = field(default=0, name="availMemoryMB")
    used_virtual_cores: int = 0
    available_virtual_cores: int = 0
    used_gpus: int | None = field(default=None, name="usedGPUs")
    free_gpus: int | None = field(default=None, name="availableGPUs")
    used_resource: Size | None = None
    available_resource: Size | None = None
    total_resource: Size | None = None

    def __post_init__(self) -> None:
        self.state = self.state.strip().upper()


class PartitionUse(Info):
    partition_name: str | None = None
    used: Size | None = None
    reserved: Size | None = None
    pending: Size | None = None
    am_used: Size | None = None
    am_limit: Size | None = None
    user_am_limit: Size | None = None


class Uses(Info):
    resource_usages_by_partition: list[PartitionUse] | PartitionUse | None = None


def by_partition(uses: Uses | None) -> dict[str, PartitionUse]:
    return {each.partition_name or "": each for each in items(uses.resource_usages_by_partition if uses else None)}


class PartitionCapacity(Info):
    partition_name: str | None = None
    absolute_capacity: float | None = None
    absolute_max_capacity: float | None = None
    effective_min_resource: Size | None = None
    effective_max_resource: Size | None = None


class Capacities(Info):
    queue_capacities_by_partition: list[PartitionCapacity] | PartitionCapacity | None = None


class UserInfo(Info):
    username: str
    resources_used: Size | None = None
    user_resource_limit: Size | None = None
    am_used: Size | None = field(default=None, name="AMResourceUsed")
    resources: Uses | None = None


class Users(Info):
    user: list[UserInfo] | UserInfo | None = None


class QueueInfo(Info):
    """A queue of any scheduler. The scheduler itself, and the wrapper around a list of children, decode as one too."""

    type: str | None = None
    queue_name: str | None = None
    state: str | None = None
    queue: "list[QueueInfo] | QueueInfo | None" = None
    pending_containers: int | None = None
    reserved_containers: int = 0

    queues: "list[QueueInfo] | QueueInfo | str | None" = None
    absolute_capacity: float | None = None
    absolute_max_capacity: float | None = None
    min_effective_capacity: Size | None = None
    max_effective_capacity: Size | None = None
    capacities: Capacities | None = None
    resources: Uses | None = None
    resources_used: Size | None = None
    node_labels: list[str] | str | None = None
    default_node_label_expression: str | None = None
    maximum_allocation: Size | None = None
    max_parallel_apps: int = UNBOUNDED
    num_pending_applications: int | None = None
    users: Users | str | None = None
    user_limit: float = 100
    user_limit_factor: float = -1
    am_limit: Size | None = field(default=None, name="AMResourceLimit")
    am_used: Size | None = field(default=None, name="usedAMResource")
    user_am_limit: Size | None = field(default=None, name="userAMResourceLimit")

    root_queue: "QueueInfo | None" = None
    child_queues: "list[QueueInfo] | QueueInfo | str | None" = None
    min_resources: Size | None = None
    max_resources: Size | None = None
    used_resources: Size | str | None = None  # the capacity scheduler once wrote it as text
    reserved_resources: Size | None = None
    steady_fair_resources: Size | None = None
    am_max_resources: Size | None = None
    am_used_resources: Size | None = None
    max_container_allocation: Size | None = None
    max_apps: int = UNBOUNDED
    num_pending_apps: int | None = None

    qstate: str | None = None
    max_queue_memory_capacity: int | None = None
    min_queue_memory_capacity: int | None = None
    used_node_capacity: int = 0
    total_node_capacity: int = 0

    @property
    def children(self) -> "list[QueueInfo]":
        listed = [each for each in items(self.queues or self.child_queues) if isinstance(each, QueueInfo)]
        return [child for each in listed for child in ([each] if each.queue_name else items(each.queue))]

    @property
    def user_list(self) -> list[UserInfo]:
        return items(self.users.user) if isinstance(self.users, Users) else []


class Sizing(Info):
    num_allocations: int = 0
    resources: Size | None = None


class RequestInfo(Info):
    resource_name: str = "*"
    capability: Size | None = None
    num_containers: int = 0
    relax_locality: bool = True
    node_label_expression: str | None = None
    resource_sizing: Sizing | None = None
    placement_constraint: str | None = None


class AppInfo(Info):
    id: str
    state: str
    queue: str = "default"
    user: str | None = None
    name: str | int | None = None
    diagnostics: str | None = None
    started_time: int = 0
    elapsed_time: int | None = None
    am_container_logs: str | None = None
    am_node_label_expression: str | None = None
    unmanaged_application: bool = False
    running_containers: int = 0
    allocated_mb: int = field(default=0, name="allocatedMB")
    allocated_v_cores: int = 0
    allocated_gpus: int = field(default=0, name="allocatedGPUs")
    reserved_mb: int = field(default=0, name="reservedMB")
    resource_requests: list[RequestInfo] | RequestInfo | None = None
    resource_info: Uses | None = None

    def __post_init__(self) -> None:
        self.state = self.state.strip().upper()


class Entry(Info):
    key: str
    value: int


class Entries(Info):
    entry: list[Entry] | Entry | None = None


class ContainerInfo(Info):
    container_id: str
    assigned_node_id: str
    allocated_mb: int = field(default=0, name="allocatedMB")
    allocated_v_cores: int = 0
    allocated_resources: Entries | None = None
    container_state: str = "RUNNING"


class LabelInfo(Info):
    name: str
    exclusivity: bool = True


class Metrics(Info):
    total_mb: int = field(default=0, name="totalMB")
    available_mb: int = field(default=0, name="availableMB")
    total_virtual_cores: int = 0
    available_virtual_cores: int = 0
    total_gpus: int = field(default=0, name="totalGPUs")
    available_gpus: int = field(default=0, name="availableGPUs")
    active_nodes: int = 0
    apps_pending: int = 0
    containers_pending: int = 0


class ClusterInfo(Info):
    ha_state: str = "ACTIVE"


class Refusal(Info):
    exception: str = "an error"
    message: str = ""


class Nodes(Info):
    node: list[NodeInfo] | NodeInfo | None = None


class Apps(Info):
    app: list[AppInfo] | AppInfo | None = None


class Scheduler(Info):
    scheduler_info: QueueInfo | None = None
    minimum_allocation: Size | None = None


class Reply(Info):
    nodes: Nodes | str | msgspec.UnsetType | None = msgspec.UNSET
    apps: Apps | str | msgspec.UnsetType | None = msgspec.UNSET
    node: NodeInfo | None = None
    app: AppInfo | None = None
    scheduler: Scheduler | None = None
    cluster_info: ClusterInfo | None = None
    cluster_metrics: Metrics | None = None
    container: list[ContainerInfo] | ContainerInfo | None = None
    node_label_info: list[LabelInfo] | LabelInfo | None = None
    minimum_allocation: Size | None = None  # where Hadoop 3.4 puts it; 3.5 has it under `scheduler`
    refusal: Refusal | None = field(default=None, name="RemoteException")

    @property
    def node_list(self) -> list[NodeInfo]:
        return items(self.nodes.node if isinstance(self.nodes, Nodes) else self.node)

    @property
    def app_list(self) -> list[AppInfo]:
        return items(self.apps.app if isinstance(self.apps, Apps) else self.app)


def decode(document: Document) -> Reply:
    try:
        return msgspec.json.decode(document.data, type=Reply, strict=False)
    except (msgspec.DecodeError, RecursionError):
        return convert(document.single(), Reply, document.name)  # slower, but says what is wrong and where
