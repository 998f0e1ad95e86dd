"""A running RayCluster with its pods, as read at one moment."""

import re
from collections.abc import Iterable

from roomfor.providers.kuberay.groups import Group, groups_of
from roomfor.providers.kuberay.manifest import Object, at, entries
from roomfor.providers.kuberay.pods import instance, is_steady

_POD_PREFIX_LENGTH = 50  # the operator cuts "CLUSTER-GROUP" to this


class Cluster:
    def __init__(self, manifest: Object, pods: Iterable[Object], patience: float) -> None:
        """`patience` is how many seconds a pod may stay unschedulable."""
        self.manifest, self.spec = manifest, manifest["spec"]
        self.name, self.namespace = manifest["metadata"]["name"], manifest["metadata"]["namespace"]
        self.groups = groups_of(self.spec)
        self.head: Object | None = None
        self.pod_names: set[str] = set()
        for pod in pods:
            name, labels = pod["metadata"]["name"], pod["metadata"]["labels"]
            if labels.get("ray.io/node-type") == "head":
                self.head = pod
            elif group := self.groups.get(labels.get("ray.io/group")):
                self.pod_names.add(name)
                group.instances.append(instance(pod, group, patience))
                if is_steady(pod):
                    group.steady.add(name)
        self._add_awaited_pods()

    def _add_awaited_pods(self) -> None:
        """The operator takes the groups in order, and gives up at the first pod that it cannot create."""
        failure = replica_failure(self.manifest)
        message = " ".join(str(failure.get("message")).removeprefix("FailedCreateWorkerPod").split())
        note = "waiting for KubeRay's operator to create the pod"
        self.has_refused_pods, lasting_hold_up = False, None
        unexplained = failure.get("reason") == "FailedCreateWorkerPod"
        for group in self.groups.values():
            lacks_pods = len(group.counted()) < group.replicas * group.hosts
            if lacks_pods and unexplained and self._may_be_about(group, message):
                # Without the pod's name, which is new at every try.
                reason = re.sub(r'^pods? "[^"]*" is (forbidden|invalid): ', "", message, flags=re.IGNORECASE)
                refused = group.awaited(f"KubeRay cannot create its pod: {reason[:500]}", note)
                group.instances += refused
                note = f"KubeRay's operator is held up by the group {group.name}"
                if len(group.counted()) - len(refused) < group.bounded(0) * group.hosts:
                    # These pods cannot be withdrawn, so the later groups would wait until the refusal ends.
                    lasting_hold_up = f"{note}, whose minReplicas it cannot create"
                self.has_refused_pods, unexplained = True, False
            else:
                group.instances += group.awaited(lasting_hold_up, note)

    def _may_be_about(self, group: Group, message: str) -> bool:
        named = re.search(r'"([^"]*)-worker-\w*"', message)
        return named is None or named[1] == f"{self.name}-{group.name}"[:_POD_PREFIX_LENGTH].lower()


def replica_failure(manifest: Object) -> Object:
    """The condition, if the operator's last pass ended in an error."""
    conditions = entries(at(manifest, "status"), "conditions")
    return next((each for each in conditions if each["type"] == "ReplicaFailure" and each["status"] == "True"), {})
