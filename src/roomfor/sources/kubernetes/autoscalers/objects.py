"""The fields of the autoscalers' objects that roomfor reads."""

from typing import Literal

from msgspec import field

from roomfor.sources.kubernetes.objects.core import (
    DatedCondition,
    Object,
    Part,
    Quantities,
    Requirements,
    Taint,
    TemplateMetadata,
)
from roomfor.sources.kubernetes.objects.quantities import resources

STATUS_NAME = "cluster-autoscaler-status"


class NodeRequirement(Part, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
    values: tuple[str, ...] = ()


class ClaimSpec(Part, frozen=True):
    requirements: tuple[NodeRequirement, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    resources: Requirements = Requirements()


class ClaimStatus(Part, frozen=True):
    conditions: tuple[DatedCondition, ...] = ()
    node_name: str = ""
    capacity: Quantities = field(default_factory=dict)
    allocatable: Quantities = field(default_factory=dict)


class NodeClaim(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class ClaimTemplate(Part, frozen=True):
    metadata: TemplateMetadata = TemplateMetadata()
    spec: ClaimSpec = ClaimSpec()


class PoolSpec(Part, frozen=True):
    template: ClaimTemplate = ClaimTemplate()
    limits: Quantities = field(default_factory=dict)
    weight: int = 0
    replicas: int | None = None


class PoolStatus(Part, frozen=True):
    conditions: tuple[DatedCondition, ...] = ()
    resources: Quantities = field(default_factory=dict)


class NodePool(Object, frozen=True):
    spec: PoolSpec = PoolSpec()
    status: PoolStatus = PoolStatus()


class StatusData(Part, frozen=True):
    status: str = ""


class StatusConfigMap(Object, frozen=True):
    data: StatusData = StatusData()


class RequestSpec(Part, frozen=True):
    provisioning_class_name: str = ""


class ProvisioningRequest(Object, frozen=True):
    spec: RequestSpec = RequestSpec()
    status: PoolStatus = PoolStatus()


def checked_pool(pool: NodePool) -> NodePool:
    """A bad quantity is met now, while the object can still be named."""
    resources(pool.spec.limits)
    resources(pool.status.resources)
    return pool


def checked_claim(claim: NodeClaim) -> NodeClaim:
    resources(claim.status.capacity)
    resources(claim.status.allocatable)
    return claim
