"""The fields of claims, volumes and their classes that decide where a pod can run."""

from msgspec import field

from roomfor.model.constraints import ANYWHERE, Selector, Term
from roomfor.model.record import Count
from roomfor.sources.kubernetes.objects.core import (
    LabelSelector,
    Named,
    NodeSelector,
    Object,
    Part,
    Quantities,
    Requirements,
)
from roomfor.sources.kubernetes.objects.quantities import resources


class Phase(Part, frozen=True):
    phase: str = ""


class VolumeClaimSpec(Part, frozen=True):
    volume_name: str = ""
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    resources: Requirements = Requirements()
    selector: LabelSelector | None = None

    def __post_init__(self) -> None:
        resources(self.resources.requests)  # a bad quantity is met while the item can still be named


class VolumeClaim(Object, frozen=True):
    spec: VolumeClaimSpec = VolumeClaimSpec()
    status: Phase = Phase()


class Csi(Part, frozen=True):
    driver: str = ""


class VolumeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class VolumeSpec(Part, frozen=True):
    capacity: Quantities = field(default_factory=dict)
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    claim_ref: Named | None = None
    csi: Csi | None = None
    node_affinity: VolumeAffinity = VolumeAffinity()

    def __post_init__(self) -> None:
        resources(self.capacity)


class Volume(Object, frozen=True):
    spec: VolumeSpec = VolumeSpec()


class LabelValues(Part, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class Topology(Part, frozen=True):
    match_label_expressions: tuple[LabelValues, ...] = ()


class StorageClass(Object, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[Topology, ...] = ()

    @property
    def topologies(self) -> list[Selector]:
        """The nodes for which it can make a volume."""
        return [
            Selector(
                Term(expression.key, "in", tuple(sorted(expression.values)))
                for expression in topology.match_label_expressions
            )
            for topology in self.allowed_topologies
        ] or [ANYWHERE]


class Allocatable(Part, frozen=True):
    count: Count | None = None


class Driver(Named, frozen=True):
    allocatable: Allocatable = Allocatable()


class CsiNodeSpec(Part, frozen=True):
    drivers: tuple[Driver, ...] = ()


class CsiNode(Object, frozen=True):
    spec: CsiNodeSpec = CsiNodeSpec()
