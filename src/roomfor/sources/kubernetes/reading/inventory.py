"""The kinds of object that roomfor reads, and all that was read of one cluster."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from roomfor.sources.kubernetes import nodes
from roomfor.sources.kubernetes.autoscalers import objects as autoscaler_objects
from roomfor.sources.kubernetes.autoscalers.group_status import group_status
from roomfor.sources.kubernetes.kueue import objects as kueue_objects
from roomfor.sources.kubernetes.namespaces import quotas
from roomfor.sources.kubernetes.objects import core, dra, pod_groups, storage
from roomfor.sources.kubernetes.objects.quantities import resources
from roomfor.sources.kubernetes.pods import budgets, events
from roomfor.sources.kubernetes.pods.requests import limits_of, requests_of
from roomfor.sources.kubernetes.pods.summary import PodSummary, summarize_pod
from roomfor.sources.kubernetes.workloads import operated, refused


def _whole(read: core.Object) -> core.Object:
    return read


def _checked(workload: core.Workload) -> core.Workload:
    """A bad quantity is met now, while the file and the item can still be named."""
    requests_of(workload.spec.template.spec)
    limits_of(workload.spec.template.spec)
    return workload


def _checked_limits(limit_range: core.LimitRange) -> core.LimitRange:
    for item in limit_range.spec.limits:
        for written in (item.default, item.default_request, item.min, item.max, item.max_limit_request_ratio):
            resources(written)
    return limit_range


class Kind(NamedTuple):
    name: str
    plural: str
    type: type[core.Object]
    keep: Callable[[Any], object | None] = _whole  # what is kept of one; raises ValueError
    group: str = ""
    namespaced: bool = True
    only: str = ""  # a field selector, which spares the server what would be dropped here
    versions: tuple[str, ...] = ("v1",)  # that can be read, the preferred one first
    needed_with: str = ""  # the API group without which it has no bearing on any answer


def _of_kueue(name: str, type: type[core.Object], namespaced: bool = False) -> Kind:
    return Kind(name, f"{name.lower()}s", type, _whole, "kueue.x-k8s.io", namespaced, versions=("v1beta2", "v1beta1"))


def _of_dra(name: str, plural: str, type: type[core.Object], namespaced: bool = False) -> Kind:
    return Kind(name, plural, type, _whole, "resource.k8s.io", namespaced, versions=("v1", "v1beta2", "v1beta1"))


POD = Kind("Pod", "pods", core.Pod, summarize_pod, only="status.phase!=Succeeded,status.phase!=Failed")
NODE = Kind("Node", "nodes", core.Node, nodes.summary, namespaced=False)
NAMESPACE = Kind("Namespace", "namespaces", core.Object, namespaced=False)
QUOTA = Kind("ResourceQuota", "resourcequotas", core.ResourceQuota, quotas.summary)
LIMIT_RANGE = Kind("LimitRange", "limitranges", core.LimitRange, _checked_limits)
EVENT = Kind("Event", "events", core.Event, events.if_telling, only=events.WANTED)
# A field selector has no "or", so each of these is a collection of its own.
EVENTS = (
    EVENT,
    *(EVENT._replace(only=f"source={name},involvedObject.kind=Pod") for name in events.AUTOSCALERS),
    *(EVENT._replace(only=f"reason={reason}") for reason in events.QUIET_INTERRUPTIONS),
)
STATEFUL_SET = Kind("StatefulSet", "statefulsets", core.Workload, _checked, "apps")
WORKLOADS = (
    Kind("Job", "jobs", core.Workload, _checked, "batch"),
    Kind("Deployment", "deployments", core.Workload, _checked, "apps"),
    Kind("ReplicaSet", "replicasets", core.Workload, _checked, "apps"),
    STATEFUL_SET,
)
PRIORITY_CLASS = Kind(
    "PriorityClass", "priorityclasses", core.PriorityClass, group="scheduling.k8s.io", namespaced=False
)
BUDGET = Kind("PodDisruptionBudget", "poddisruptionbudgets", budgets.DisruptionBudget, group="policy")

POD_AUTOSCALER = Kind(
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
    core.PodAutoscaler,
    group="autoscaling",
    versions=("v2", "v1"),
)
# Argo puts a refusal only in a Workflow's status. Other controllers leave an event, and a dump may have any kind.
WORKFLOW = Kind("Workflow", "workflows", refused.AnyObject, refused.if_refused, "argoproj.io", versions=("v1alpha1",))
ANY_OTHER = Kind("object", "objects", refused.AnyObject, refused.if_refused)
CLAIM = Kind("PersistentVolumeClaim", "persistentvolumeclaims", storage.VolumeClaim)
VOLUME = Kind("PersistentVolume", "persistentvolumes", storage.Volume, namespaced=False)
STORAGE_CLASS = Kind("StorageClass", "storageclasses", storage.StorageClass, group="storage.k8s.io", namespaced=False)
CSI_NODE = Kind("CSINode", "csinodes", storage.CsiNode, group="storage.k8s.io", namespaced=False)

DEVICE_CLASS = _of_dra("DeviceClass", "deviceclasses", dra.DeviceClass)
SLICE = _of_dra("ResourceSlice", "resourceslices", dra.ResourceSlice)
DEVICE_CLAIM = _of_dra("ResourceClaim", "resourceclaims", dra.ResourceClaim, namespaced=True)
CLAIM_TEMPLATE = _of_dra("ResourceClaimTemplate", "resourceclaimtemplates", dra.ClaimTemplate, True)

CLUSTER_QUEUE = _of_kueue("ClusterQueue", kueue_objects.ClusterQueue)
COHORT = _of_kueue("Cohort", kueue_objects.ClusterQueue)
FLAVOR = _of_kueue("ResourceFlavor", kueue_objects.ResourceFlavor)
LOCAL_QUEUE = _of_kueue("LocalQueue", kueue_objects.LocalQueue, namespaced=True)
KUEUE_WORKLOAD = _of_kueue("Workload", kueue_objects.Workload, namespaced=True)
ADMISSION_CHECK = _of_kueue("AdmissionCheck", kueue_objects.AdmissionCheck)
TOPOLOGY = _of_kueue("Topology", kueue_objects.Topology)._replace(plural="topologies")
KUEUE = (CLUSTER_QUEUE, COHORT, FLAVOR, LOCAL_QUEUE, KUEUE_WORKLOAD, ADMISSION_CHECK, TOPOLOGY)

_VOLCANO = "scheduling.volcano.sh"
VOLCANO_QUEUE = Kind("Queue", "queues", pod_groups.Queue, _whole, _VOLCANO, False, versions=("v1beta1",))
VOLCANO_GROUP = Kind("PodGroup", "podgroups", pod_groups.PodGroup, group=_VOLCANO, versions=("v1beta1",))
PLUGIN_GROUP = Kind("PodGroup", "podgroups", pod_groups.PodGroup, group="scheduling.x-k8s.io", versions=("v1alpha1",))
KAI_GROUP = PLUGIN_GROUP._replace(group="scheduling.run.ai", versions=("v2alpha2",))
NATIVE_GROUP = PLUGIN_GROUP._replace(group="scheduling.k8s.io", versions=("v1beta1", "v1alpha3", "v1alpha2"))

NODE_POOL = Kind(
    "NodePool",
    "nodepools",
    autoscaler_objects.NodePool,
    autoscaler_objects.checked_pool,
    "karpenter.sh",
    namespaced=False,
    versions=("v1", "v1beta1"),
)
NODE_CLAIM = NODE_POOL._replace(
    name="NodeClaim", plural="nodeclaims", type=autoscaler_objects.NodeClaim, keep=autoscaler_objects.checked_claim
)
DAEMON_SET = Kind("DaemonSet", "daemonsets", core.Workload, _checked, "apps", needed_with=NODE_POOL.group)
# ConfigMaps may hold secrets. A role that names this one allows a list that selects it by that name.
AUTOSCALER_STATUS = Kind(
    "ConfigMap",
    "configmaps",
    autoscaler_objects.StatusConfigMap,
    group_status,
    only=f"metadata.name={autoscaler_objects.STATUS_NAME}",
)
PROVISIONING_REQUEST = Kind(
    "ProvisioningRequest",
    "provisioningrequests",
    autoscaler_objects.ProvisioningRequest,
    group="autoscaling.x-k8s.io",
    versions=("v1", "v1beta1"),
)
OF_AUTOSCALERS = (NODE_POOL, NODE_CLAIM, DAEMON_SET, AUTOSCALER_STATUS, PROVISIONING_REQUEST)

LIVE_KINDS = (
    *(NAMESPACE, POD, NODE, QUOTA, LIMIT_RANGE, *WORKLOADS, *EVENTS),
    *(PRIORITY_CLASS, BUDGET, POD_AUTOSCALER, WORKFLOW, *OF_AUTOSCALERS),
    *(CLAIM, VOLUME, STORAGE_CLASS, CSI_NODE, DEVICE_CLASS, SLICE, DEVICE_CLAIM, CLAIM_TEMPLATE),
    *(*KUEUE, VOLCANO_QUEUE, VOLCANO_GROUP, PLUGIN_GROUP, KAI_GROUP, NATIVE_GROUP),
)
# A dump may hold these without the Workloads that speak for them in a live cluster.
OPERATED = tuple(
    Kind(name, f"{name.lower()}s", operated.Operated, operated.if_suspended, group)
    for group, names in operated.KINDS.items()
    for name in names
)
KINDS = (*LIVE_KINDS, *OPERATED, ANY_OTHER)


@dataclass
class Inventory:
    kept: dict[Kind, list[Any]]
    shown: frozenset[str] = frozenset()  # the namespaces whose work is wanted; with none, all
    all_pods: bool = True  # False: other pods, which could not be read, may fill the nodes
    warnings: list[str] = field(default_factory=list)
    unread: frozenset[Kind] = frozenset()  # forbidden, or not in the dump: there may be objects of these
    is_dump: bool = False
    user_label: str | None = None  # the label of a pod that names its user
    all_limits: bool = True  # False: an object that cannot be read may keep work from starting

    @property
    def pods(self) -> list[PodSummary]:
        return self.kept[POD]

    @property
    def nodes(self) -> list[nodes.NodeSummary]:
        return self.kept[NODE]

    @property
    def knows_its_nodes(self) -> bool:
        """A cluster with no node is believed only where an autoscaler's pools are as empty."""
        pools = self.kept[NODE_POOL]
        is_at_zero = bool(pools) and not any(resources(pool.status.resources) for pool in pools)
        return bool(self.nodes) or is_at_zero or (bool(pools) and self.has(NODE))

    @property
    def workloads(self) -> Iterable[tuple[str, core.Workload]]:
        return ((kind.name, workload) for kind in WORKLOADS for workload in self.kept[kind])

    def shows(self, namespace: str) -> bool:
        return not self.shown or namespace in self.shown

    def has(self, kind: Kind) -> bool:
        """Whether an object of this kind that is not here does not exist."""
        return kind not in self.unread

    def by_name(self, kind: Kind) -> dict[str, Any]:
        """As namespace/name, for a kind that has namespaces."""
        if kind.namespaced:
            return {f"{each.metadata.namespace}/{each.metadata.name}": each for each in self.kept[kind]}
        return {each.metadata.name: each for each in self.kept[kind]}
