"""Machines that exist, and the kinds that may be launched."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from roomfor.model.constraints import NO_LABELS, Labels, Taint
from roomfor.model.gpu_models import MODEL_LABELS, model_in, model_of_label, model_of_resource
from roomfor.model.measurement import Measurement
from roomfor.model.record import Count, NonNegative, Record
from roomfor.model.resources import GPU, NOTHING, UNIT, Resources, ceil_div

RECENT_SECONDS = 30 * 60  # how long a failure is shown
MAX_GPUS_PER_NODE = 1024  # the fit rule keeps a column for each


class NodeState(StrEnum):
    READY = "ready"
    STARTING = "starting"
    DRAINING = "draining"  # also cordoned or decommissioning
    UNHEALTHY = "unhealthy"


class GpuActivity(Record, frozen=True):
    """What DCGM shows of one card, or of one MIG slice."""

    idle_seconds: NonNegative = 0  # at the least
    holders: tuple[str, ...] = ()  # by name, where the exporter tells
    name: str | None = None  # of the card's model
    is_slice: bool = False


class Node(Record, frozen=True):
    """`count` equal nodes. The name is unique in its snapshot."""

    name: str
    resources: Resources
    available: Resources  # free for new work: neither used nor reserved
    type: str | None = None
    count: Count = 1
    state: NodeState = NodeState.READY
    labels: Labels = NO_LABELS
    taints: tuple[Taint, ...] = ()
    barred_by: tuple[Taint, ...] = ()  # the taints behind its state: work that tolerates them all may still use it
    head: bool = False
    idle_seconds: NonNegative | None = None  # None: the scheduler does not call it idle
    gpu_free: tuple[Annotated[float, Meta(ge=0, le=1)], ...] | None = None  # per device, where known
    gpus_shared: bool = False  # some work here holds a fraction of a GPU
    withdrawn: Resources = NOTHING  # installed but not offered, such as a failed GPU
    id: str | None = None  # the scheduler's
    instance_id: str | None = None  # the provider's
    address: str | None = None
    note: str | None = None  # why it is in its state: a health report, a boot stage
    ready_in_seconds: tuple[NonNegative, NonNegative] | None = None  # while starting, from observed boots
    measured: Measurement | None = None  # what an agent on it last reported
    gpu_activity: tuple[GpuActivity, ...] = ()  # of the devices that have a recent reading
    group: str | None = None  # the hosts of one group, such as a TPU slice, go together
    price: NonNegative | None = None  # USD per hour for one of them, as bought. None: its type's
    retired: bool = False  # the scaler pays for it, but its type has left the config

    @property
    def usable(self) -> bool:
        return self.state is NodeState.READY

    @property
    def takes_work(self) -> bool:
        """Now, or once it has started."""
        return self.state in (NodeState.READY, NodeState.STARTING)

    @property
    def size_unknown(self) -> bool:
        """Ray's autoscaler gives only the type of a node that it is starting."""
        return self.state is NodeState.STARTING and not self.resources

    @property
    def gpu_layout_unknown(self) -> bool:
        """Whether its free GPU total may be spread over more devices than it seems."""
        free, total = self.available.of(GPU), self.resources.of(GPU)
        in_doubt = self.gpu_free is None and 0 < free < total and total > UNIT
        return in_doubt and (self.gpus_shared or free % UNIT != 0)

    @property
    def gpu_model(self) -> str | None:
        """None if it has no GPU, or several models, or nothing says which."""
        if GPU not in self.resources and GPU not in self.withdrawn:
            return None
        typed = {model_of_resource(name) for name in self.resources if ":" in name} - {None}
        if len(typed) > 1:
            return None
        labelled = (model_in(value) for key in MODEL_LABELS if (value := self.labels.value(key)))
        if model := next(filter(None, (*labelled, *typed)), None):
            return model
        if measured := {model_in(name) for name in self.gpu_names}:
            return measured.pop() if len(measured) == 1 else None
        return next(filter(None, (model_of_label(key, value) for key, value in self.labels.items())), None)

    @property
    def gpu_names(self) -> set[str]:
        """As the driver gives them, through an agent or DCGM."""
        measured = (gpu.name for gpu in self.measured.gpus) if self.measured else ()
        return {name for name in (*measured, *(device.name for device in self.gpu_activity)) if name}

    @property
    def whole_gpus_free(self) -> int:
        return self.available.of(GPU) // UNIT if self.gpu_free is None else self.gpu_free.count(1)


def count_by_type(nodes: Iterable[Node]) -> Counter[str | None]:
    counts = Counter[str | None]()
    for node in nodes:
        counts[node.type] += node.count
    return counts


class NodeType(Record, frozen=True):
    name: str
    resources: Resources
    price: NonNegative | None = None  # USD per hour
    min_workers: Count = 0
    max_workers: Count | None = None  # None: no limit
    labels: Labels = NO_LABELS
    taints: tuple[Taint, ...] = ()
    priority: int = 0  # Ray's: of types that serve equally well, the higher is chosen
    idle_timeout_minutes: NonNegative | None = None  # None: the cluster's
    step: Annotated[int, Meta(ge=1)] = 1  # nodes come and go in groups of this many, as TPU hosts do
    unavailable: str | None = None  # the provider's refusal, while the type is backed off
    avoid: tuple[Resources, ...] = ()  # shapes that it is not bought for; see also Request.failed_on
    boot_seconds: tuple[NonNegative, NonNegative] | None = None  # the quickest and slowest observed
    first_host: Resources = NOTHING  # what one host of each group of `step` has beyond `resources`

    def in_whole_groups(self, nodes: int) -> int:
        """Rounded up to a multiple of `step`."""
        return ceil_div(nodes, self.step) * self.step

    def new_nodes(self, count: int = 1) -> Node:
        """Each as the first host of its group."""
        resources = self.resources + self.first_host if self.first_host else self.resources
        return Node(
            self.name,
            resources,
            resources,
            self.name,
            count,
            labels=self.labels,
            taints=self.taints,
        )


class StoppedMachine(Record, frozen=True):
    """It is switched off and keeps its disk. It holds no work, and counts against no cap."""

    name: str
    type: str
    restartable: bool = False  # the autoscaler starts it again before it launches a new machine of the type


class Failure(Record, frozen=True):
    """A launch that was refused, or a node that was lost."""

    type: str | None
    reason: str
    count: Count = 1
    node: str | None = None
    age_seconds: NonNegative | None = None
