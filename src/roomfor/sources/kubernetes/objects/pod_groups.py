"""The fields of PodGroups (Kubernetes's own, Volcano's, KAI's and scheduler-plugins') and of Volcano's queues."""

from msgspec import field

from roomfor.model.record import Count
from roomfor.sources.kubernetes.objects.core import Condition, Named, Object, Part, Quantities
from roomfor.sources.kubernetes.objects.quantities import resources


class GangPolicy(Part, frozen=True):
    min_count: Count = 1


class SchedulingPolicy(Part, frozen=True):
    gang: GangPolicy = GangPolicy()  # without one, each pod is scheduled on its own


class PodGroupSpec(Part, frozen=True):
    min_member: Count = 1
    min_resources: Quantities = field(default_factory=dict)
    min_task_member: dict[str, int] = field(default_factory=dict)
    queue: str = "default"
    scheduling_policy: SchedulingPolicy | None = None  # in Kubernetes's own
    sub_groups: tuple[Named, ...] = ()  # in KAI's, each with a minimum

    @property
    def least(self) -> int:
        return self.scheduling_policy.gang.min_count if self.scheduling_policy else self.min_member

    def __post_init__(self) -> None:
        resources(self.min_resources)  # a bad quantity is met while the item can still be named


class PodGroupStatus(Part, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    succeeded: Count = 0


class PodGroup(Object, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()


class Guarantee(Part, frozen=True):
    resource: Quantities = field(default_factory=dict)


class QueueSpec(Part, frozen=True):
    capability: Quantities = field(default_factory=dict)
    deserved: Quantities = field(default_factory=dict)
    guarantee: Guarantee = Guarantee()
    parent: str = ""

    def __post_init__(self) -> None:
        for written in (self.capability, self.deserved, self.guarantee.resource):
            resources(written)


class QueueStatus(Part, frozen=True):
    state: str = "Open"


class Queue(Object, frozen=True):
    spec: QueueSpec = QueueSpec()
    status: QueueStatus = QueueStatus()
