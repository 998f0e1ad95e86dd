"""The kinds of object that roomfor reads, and all that was read of one cluster."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from roomfor.sources.kubernetes import nodes, objects, pods, quotas
from roomfor.sources.kubernetes.quantities import resources
from roomfor.sources.kubernetes.requests import limits_of, requests_of


def _whole(read: objects.Object) -> objects.Object:
    return read


def _checked(workload: objects.Workload) -> objects.Workload:
    """A bad quantity is met now, while the file and the item can still be named."""
    requests_of(workload.spec.template.spec)
    limits_of(workload.spec.template.spec)
    return workload


def _checked_defaults(limit_range: objects.LimitRange) -> objects.LimitRange:
    for limits in limit_range.spec.limits:
        resources(limits.default)
        resources(limits.default_request)
    return limit_range


class Kind(NamedTuple):
    name: str
    plural: str
    type: type[objects.Object]
    keep: Callable[[Any], object | None] = _whole  # what is kept of one; raises ValueError
    api: str = "/api/v1"
    namespaced: bool = True
    only: str = ""  # a field selector, which spares the server what would be dropped here


POD = Kind("Pod", "pods", objects.Pod, pods.summary, only="status.phase!=Succeeded,status.phase!=Failed")
NODE = Kind("Node", "nodes", objects.Node, nodes.summary, namespaced=False)
NAMESPACE = Kind("Namespace", "namespaces", objects.Object, namespaced=False)
QUOTA = Kind("ResourceQuota", "resourcequotas", objects.ResourceQuota, quotas.summary)
LIMIT_RANGE = Kind("LimitRange", "limitranges", objects.LimitRange, _checked_defaults)
EVENT = Kind("Event", "events", objects.Event, only="reason=FailedCreate")
WORKLOADS = (
    Kind("Job", "jobs", objects.Workload, _checked, "/apis/batch/v1"),
    Kind("Deployment", "deployments", objects.Workload, _checked, "/apis/apps/v1"),
    Kind("ReplicaSet", "replicasets", objects.Workload, _checked, "/apis/apps/v1"),
    Kind("StatefulSet", "statefulsets", objects.Workload, _checked, "/apis/apps/v1"),
)
KINDS = (NAMESPACE, POD, NODE, QUOTA, LIMIT_RANGE, *WORKLOADS, EVENT)


@dataclass
class Inventory:
    kept: dict[Kind, list[Any]]
    shown: frozenset[str] = frozenset()  # the namespaces whose work is wanted; with none, all
    all_pods: bool = True  # False: other pods, which could not be read, may fill the nodes
    warnings: list[str] = field(default_factory=list)

    @property
    def pods(self) -> list[pods.PodSummary]:
        return self.kept[POD]

    @property
    def nodes(self) -> list[nodes.NodeSummary]:
        return self.kept[NODE]

    @property
    def workloads(self) -> Iterable[tuple[str, objects.Workload]]:
        return ((kind.name, workload) for kind in WORKLOADS for workload in self.kept[kind])

    def shows(self, namespace: str) -> bool:
        return not self.shown or namespace in self.shown
