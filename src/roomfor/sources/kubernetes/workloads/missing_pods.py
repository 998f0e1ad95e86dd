"""The pods that Jobs, Deployments and StatefulSets want, but that do not exist."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.objects.core import Workload, condition, seconds
from roomfor.sources.kubernetes.pods.summary import Parent, parent_of

_JOB_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


class Wanted(NamedTuple):
    """An unfinished workload."""

    parent: Parent
    workload: Workload
    missing: int
    refusal: str | None  # what the API server last told its controller


def wanted_pods(context: Context) -> Iterator[Wanted]:
    inventory = context.inventory
    if not any(inventory.workloads):
        return
    existing = Counter(pod.parent for pod in inventory.pods if not pod.terminating)
    # In a rollout a Deployment may have all its replicas while its newest ReplicaSet is refused, so those decide.
    delegated = {parent_of(each.metadata) for kind, each in inventory.workloads if kind == "ReplicaSet"}
    for kind, workload in inventory.workloads:
        itself = Parent(workload.metadata.namespace, kind, workload.metadata.name)
        status = workload.status
        finished = any(condition.type in _JOB_ENDINGS and condition.status == "True" for condition in status.conditions)
        if finished or workload.metadata.deletion_timestamp or itself in delegated:
            continue
        missing = _desired(kind, workload) - max(status.active, status.replicas, existing[itself])
        refusal = context.events.about(itself, seconds(workload.metadata.creation_timestamp))
        failure = condition(status.conditions, "ReplicaFailure")
        if failure and failure.status != "False":
            refusal = failure.message
            if kind == "Deployment":  # its ReplicaSets were not read, and at least one of them lacks a pod
                missing = max(missing, 1)
        parent = (kind == "ReplicaSet" and parent_of(workload.metadata)) or itself
        yield Wanted(parent, workload, max(missing, 0), refusal)


def _desired(kind: str, workload: Workload) -> int:
    spec, succeeded = workload.spec, workload.status.succeeded
    if kind != "Job":
        return spec.replicas
    if spec.completions is None:  # a work queue, which starts no more pods once one has succeeded
        return 0 if succeeded else spec.parallelism
    return min(spec.parallelism, spec.completions - succeeded)
