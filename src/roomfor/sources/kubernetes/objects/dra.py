"""The fields of dynamic resource allocation (resource.k8s.io) that roomfor reads, in v1 and its betas."""

from typing import Annotated, Any

from msgspec import Meta, field

from roomfor.sources.kubernetes.objects.core import Named, NodeSelector, Object, Part, Taint


class Cel(Part, frozen=True):
    expression: str = ""


class DeviceSelector(Part, frozen=True):
    cel: Cel = Cel()


class DeviceClassSpec(Part, frozen=True):
    extended_resource_name: str = ""  # under which a pod may ask for its devices without a claim
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceClass(Object, frozen=True):
    spec: DeviceClassSpec = DeviceClassSpec()


class Features(Named, frozen=True):
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    consumes_counters: tuple[Named, ...] = ()
    allow_multiple_allocations: bool = False


class Device(Features, frozen=True):
    basic: Features | None = None  # where v1beta1 keeps them


class Pool(Named, frozen=True):
    generation: int = 0


class SliceSpec(Part, frozen=True):
    driver: str = ""
    pool: Pool = Pool()
    node_name: str = ""
    devices: tuple[Device, ...] = ()


class ResourceSlice(Object, frozen=True):
    spec: SliceSpec = SliceSpec()


class Exactly(Part, frozen=True):
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: Annotated[int, Meta(ge=0)] = 1  # of 64 bits, unlike other counts
    admin_access: bool = False


class DeviceRequest(Exactly, frozen=True):
    exactly: Exactly | None = None  # v1beta1 has its fields in the request itself


class DeviceRequests(Part, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[Named, ...] = ()


class ClaimSpec(Part, frozen=True):
    devices: DeviceRequests = DeviceRequests()


class Result(Part, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False


class Results(Part, frozen=True):
    results: tuple[Result, ...] = ()


class Allocation(Part, frozen=True):
    devices: Results = Results()
    node_selector: NodeSelector | None = None


class ClaimStatus(Part, frozen=True):
    allocation: Allocation | None = None


class ResourceClaim(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class TemplateSpec(Part, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class ClaimTemplate(Object, frozen=True):
    spec: TemplateSpec = TemplateSpec()
