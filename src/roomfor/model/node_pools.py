"""What a node autoscaler on Kubernetes shows of itself: Karpenter's NodePools, or the Cluster Autoscaler's groups."""

from collections.abc import Iterable
from typing import Literal

from roomfor.model.constraints import ANYWHERE, NO_LABELS, Labels, Selector, Taint, Term, Toleration
from roomfor.model.record import Count, NonNegative, Record
from roomfor.model.resources import NOTHING, UNIT, Limits, Resources

KARPENTER, CLUSTER_AUTOSCALER = "Karpenter", "Cluster Autoscaler"
NODES = "nodes"  # a limit on the number of nodes is one on this resource
ONE_NODE = Resources({NODES: UNIT})
INSTANCE_TYPE = "node.kubernetes.io/instance-type"

_OF_EVERY_TYPE = frozenset({INSTANCE_TYPE, "kubernetes.io/arch", "kubernetes.io/os"})
_OF_EVERY_CLOUD = frozenset(
    {"topology.kubernetes.io/zone", "topology.kubernetes.io/region", "node.kubernetes.io/windows-build"}
)
_CLOUDS = (".aws", "aws.com", "amazonaws.com", "azure.com", "google.com", "gke.io", "alibabacloud.com")


def is_set_by_the_cloud(label: str) -> bool:
    """A pool that does not name such a label may give it any value. Any other label that it does not name is absent."""
    domain = label.rpartition("/")[0]
    return label in _OF_EVERY_TYPE | _OF_EVERY_CLOUD or domain.startswith("karpenter.") or domain.endswith(_CLOUDS)


def is_of_the_type(label: str) -> bool:
    """Its value is the same on all nodes of one instance type."""
    describes_a_type = label.rpartition("/")[2].startswith(("instance-", "sku-"))
    return label in _OF_EVERY_TYPE or (describes_a_type and is_set_by_the_cloud(label))


Closed = Literal["not_ready", "static", "deleted"]  # why a pool adds no node for any pod


class NodePool(Record, frozen=True):
    """The Cluster Autoscaler shows nothing of a group's nodes, so its groups have no labels, requirements or taints."""

    name: str
    autoscaler: str = KARPENTER
    weight: int = 0  # the highest is tried first
    labels: Labels = NO_LABELS
    requirements: tuple[Term, ...] = ()  # in the order in which the pool lists them
    taints: tuple[Taint, ...] = ()
    limits: Limits = Limits()
    used: Resources = NOTHING  # the capacity of its nodes, also of those that are booting
    keys: tuple[tuple[str, str], ...] = ()  # each limited resource with its key in the pool's spec
    closed: Closed | None = None
    note: str | None = None  # the autoscaler's words on that
    unavailable: str | None = None  # the cloud's last refusal
    boot_seconds: tuple[NonNegative, NonNegative] | None = None  # the quickest and slowest of its present nodes


# Cluster Autoscaler shows only that a group is growing, which counts as `registering`.
Stage = Literal["launching", "registering", "not_ready", "startup_taint", "no_devices", "initializing"]


class NewNode(Record, frozen=True):
    """One that has been asked for, and cannot take pods yet: a NodeClaim, or a group's growth."""

    name: str
    pool: str
    stage: Stage = "launching"
    count: Count = 1
    type: str | None = None
    node: str | None = None  # its entry in Snapshot.nodes
    age_seconds: NonNegative | None = None
    stuck: bool = False  # it has taken far longer than a boot does
    note: str | None = None  # the autoscaler's words on its stage
    unavailable: str | None = None  # the cloud's refusal of it


class InstanceType(Record, frozen=True):
    """As seen on a node or NodeClaim. The API has no list of the types that a cloud offers."""

    name: str
    capacity: Resources  # which counts against a pool's limits
    allocatable: Resources
    labels: Labels = NO_LABELS


class DaemonSet(Record, frozen=True):
    resources: Resources
    selectors: tuple[Selector, ...] = (ANYWHERE,)
    tolerations: tuple[Toleration, ...] = ()


class NodeAutoscaling(Record, frozen=True):
    autoscaler: str
    pools: tuple[NodePool, ...] = ()  # none if they could not be read
    new_nodes: tuple[NewNode, ...] | None = None  # None: they could not be read
    types: tuple[InstanceType, ...] = ()
    daemon_sets: tuple[DaemonSet, ...] = ()

    def daemons_on(self, labels: Labels, taints: Iterable[Taint]) -> Resources:
        """What DaemonSets take of a new node that has these."""
        taints = tuple(taints)
        return Resources.total(
            (daemon.resources, 1)
            for daemon in self.daemon_sets
            if any(selector.matches(labels) for selector in daemon.selectors)
            and all(any(toleration.tolerates(taint) for toleration in daemon.tolerations) for taint in taints)
        )
