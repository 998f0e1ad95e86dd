"""The fields of Kueue's objects that roomfor reads, in v1beta1 and v1beta2."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import field

from roomfor.model.record import Count
from roomfor.sources.kubernetes.objects.core import (
    Condition,
    DatedCondition,
    LabelSelector,
    Named,
    Object,
    Part,
    Quantities,
    Taint,
    Template,
    Toleration,
)
from roomfor.sources.kubernetes.objects.quantities import Quantity, amount, quantity, resources
from roomfor.sources.kubernetes.pods.requests import requests_of

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


class ResourceQuota(Named, frozen=True):
    nominal_quota: Quantity = 0
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None
    total: Quantity = 0  # in a status: what is used

    def __post_init__(self) -> None:
        """A bad quantity is met while the item can still be named."""
        for written in (self.nominal_quota, self.borrowing_limit, self.lending_limit, self.total):
            if written:
                amount(self.name, written)


class FlavorQuotas(Named, frozen=True):
    resources: tuple[ResourceQuota, ...] = ()


class ResourceGroup(Part, frozen=True):
    flavors: tuple[FlavorQuotas, ...] = ()


class BorrowWithinCohort(Part, frozen=True):
    policy: str = "Never"
    max_priority_threshold: int | None = None


class Preemption(Part, frozen=True):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()


class Fungibility(Part, frozen=True):
    when_can_borrow: str = "MayStopSearch"
    when_can_preempt: str = "TryNextFlavor"
    preference: str = ""


class AdmissionScope(Part, frozen=True):
    admission_mode: str = ""


class CheckRule(Named, frozen=True):
    on_flavors: tuple[str, ...] = ()  # with none, on all


class ChecksStrategy(Part, frozen=True):
    admission_checks: tuple[CheckRule, ...] = ()


class FairSharing(Part, frozen=True):
    weight: Quantity = 1

    def __post_init__(self) -> None:
        quantity(self.weight)


class ClusterQueueSpec(Part, frozen=True):
    resource_groups: tuple[ResourceGroup, ...] = ()
    cohort_name: str = ""
    cohort: str = ""  # v1beta1's name for it
    parent_name: str = ""  # a Cohort's name for it
    queueing_strategy: str = "BestEffortFIFO"
    namespace_selector: LabelSelector | None = None
    preemption: Preemption = Preemption()
    flavor_fungibility: Fungibility = Fungibility()
    stop_policy: str = "None"
    admission_scope: AdmissionScope = AdmissionScope()
    admission_checks_strategy: ChecksStrategy = ChecksStrategy()
    admission_checks: tuple[str, ...] = ()  # only in v1beta1
    fair_sharing: FairSharing = FairSharing()

    @property
    def parent(self) -> str:
        return self.cohort_name or self.cohort or self.parent_name


class QueueStatus(Part, frozen=True):
    conditions: tuple[Condition, ...] = ()
    flavors_reservation: tuple[FlavorQuotas, ...] = ()
    pending_workloads: Count = 0
    reserving_workloads: Count = 0
    fair_sharing: Named | None = None  # present when the controller runs with fair sharing


class ClusterQueue(Object, frozen=True):
    """Or a Cohort, which has a part of the same fields."""

    spec: ClusterQueueSpec = ClusterQueueSpec()
    status: QueueStatus = QueueStatus()


class LocalQueueSpec(Part, frozen=True):
    cluster_queue: str = ""
    stop_policy: str = "None"


class LocalQueue(Object, frozen=True):
    spec: LocalQueueSpec = LocalQueueSpec()
    status: QueueStatus = QueueStatus()


class FlavorSpec(Part, frozen=True):
    node_labels: dict[str, str] = field(default_factory=dict)
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class ResourceFlavor(Object, frozen=True):
    spec: FlavorSpec = FlavorSpec()


class AdmissionCheckSpec(Part, frozen=True):
    controller_name: str = ""


class AdmissionCheck(Object, frozen=True):
    spec: AdmissionCheckSpec = AdmissionCheckSpec()


class Level(Part, frozen=True):
    node_label: str


class TopologySpec(Part, frozen=True):
    levels: tuple[Level, ...] = ()


class Topology(Object, frozen=True):
    spec: TopologySpec = TopologySpec()


class TopologyRequest(Part, frozen=True):
    required: str | None = None
    preferred: str | None = None
    unconstrained: bool | None = None
    pod_set_group_name: str = ""
    pod_set_slice_required_topology: str = ""
    podset_slice_required_topology_constraints: tuple[Named, ...] = ()


class Individual(Part, frozen=True):
    prefix: str = ""
    suffix: str = ""
    roots: tuple[str, ...] = ()


class LevelValues(Part, frozen=True):
    universal: str = ""
    individual: Individual | None = None

    def of(self, position: int) -> str:
        listed = self.individual
        return listed.prefix + listed.roots[position] + listed.suffix if listed else self.universal


class PodCounts(Part, frozen=True):
    universal: Count = 0
    individual: tuple[Count, ...] = ()


class DomainSlice(Part, frozen=True):
    """Domains in v1beta2's compact form: what they have in common is written once."""

    domain_count: Count = 0
    values_per_level: tuple[LevelValues, ...] = ()
    pod_counts: PodCounts = PodCounts()

    def __post_init__(self) -> None:
        lengths = {len(level.individual.roots) for level in self.values_per_level if level.individual}
        if (lengths or {1}) | {len(self.pod_counts.individual) or self.domain_count} != {self.domain_count}:
            raise ValueError("the lists of a topologyAssignment do not have its domainCount")


class Domain(Part, frozen=True):
    values: tuple[str, ...] = ()
    count: Count = 0


class TopologyAssignment(Part, frozen=True):
    levels: tuple[str, ...] = ()
    slices: tuple[DomainSlice, ...] = ()
    domains: tuple[Domain, ...] = ()  # v1beta1's form

    def all_domains(self) -> Iterator[Domain]:
        yield from self.domains
        for part in self.slices:
            counts = part.pod_counts.individual or (part.pod_counts.universal,) * part.domain_count
            for position, count in enumerate(counts):
                yield Domain(tuple(level.of(position) for level in part.values_per_level), count)


class PodSet(Part, frozen=True):
    name: str = "main"
    count: Count = 1
    min_count: Count | None = None
    template: Template = Template()
    topology_request: TopologyRequest = TopologyRequest()

    def __post_init__(self) -> None:
        requests_of(self.template.spec)


class WorkloadSpec(Part, frozen=True):
    pod_sets: tuple[PodSet, ...] = ()
    queue_name: str = ""
    priority: int = 0
    active: bool = True


class PodSetAmounts(Part, frozen=True):
    """What one pod set asks for in all (`resources`), was given, or has given back."""

    name: str = "main"
    count: Count | None = None
    flavors: dict[str, str] = field(default_factory=dict)
    resource_usage: Quantities = field(default_factory=dict)
    resources: Quantities = field(default_factory=dict)
    topology_assignment: TopologyAssignment | None = None

    def __post_init__(self) -> None:
        resources(self.resource_usage or self.resources)


class Admission(Part, frozen=True):
    cluster_queue: str = ""
    pod_set_assignments: tuple[PodSetAmounts, ...] = ()


class Check(Named, frozen=True):
    state: str = ""
    message: str = ""


class RequeueState(Part, frozen=True):
    count: Count = 0
    requeue_at: datetime | None = None


class WorkloadStatus(Part, frozen=True):
    conditions: tuple[DatedCondition, ...] = ()
    admission: Admission | None = None
    admission_checks: tuple[Check, ...] = ()
    reclaimable_pods: tuple[PodSetAmounts, ...] = ()
    resource_requests: tuple[PodSetAmounts, ...] = ()
    requeue_state: RequeueState = RequeueState()


class Workload(Object, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()
