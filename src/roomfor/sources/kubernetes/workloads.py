"""The pods that Jobs, Deployments and StatefulSets want, but that do not exist."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from roomfor.sources.kubernetes.inventory import EVENT, LIMIT_RANGE, Inventory
from roomfor.sources.kubernetes.objects import (
    Container,
    Defaults,
    Pod,
    PodSpec,
    Requirements,
    Workload,
    condition,
    seconds,
)
from roomfor.sources.kubernetes.pods import Parent, parent_of

_JOB_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


class Wanted(NamedTuple):
    """An unfinished workload."""

    parent: Parent
    workload: Workload
    missing: int
    refusal: str | None  # what the API server last told its controller


def wanted_pods(inventory: Inventory) -> Iterator[Wanted]:
    events = sorted(inventory.kept[EVENT], key=lambda event: seconds(event.last_timestamp) or 0)
    refusals = {
        Parent(event.metadata.namespace, event.involved_object.kind, event.involved_object.name): event.message
        for event in events
        if event.reason == "FailedCreate"
    }
    existing = Counter(pod.parent for pod in inventory.pods if not pod.terminating)
    # In a rollout a Deployment may have all its replicas while its newest ReplicaSet is refused, so those decide.
    delegated = {parent_of(each.metadata) for kind, each in inventory.workloads if kind == "ReplicaSet"}
    for kind, workload in inventory.workloads:
        itself = Parent(workload.metadata.namespace, kind, workload.metadata.name)
        status = workload.status
        finished = any(each.type in _JOB_ENDINGS and each.status == "True" for each in status.conditions)
        if finished or workload.metadata.deletion_timestamp or itself in delegated:
            continue
        missing = _desired(kind, workload) - max(status.active, status.replicas, existing[itself])
        failure = condition(status.conditions, "ReplicaFailure")
        parent = (kind == "ReplicaSet" and parent_of(workload.metadata)) or itself
        yield Wanted(parent, workload, max(missing, 0), failure.message if failure else refusals.get(itself))


class Admission:
    """A template's pod as the API server would fill it in, from its namespace's LimitRanges."""

    def __init__(self, inventory: Inventory) -> None:
        self._defaults: defaultdict[str, list[Defaults]] = defaultdict(list)
        for each in inventory.kept[LIMIT_RANGE]:
            self._defaults[each.metadata.namespace] += [one for one in each.spec.limits if one.type == "Container"]

    def pod(self, workload: Workload) -> Pod:
        template, defaults = workload.spec.template, self._defaults[workload.metadata.namespace]
        spec: PodSpec = replace(
            template.spec,
            containers=tuple(_filled(each, defaults) for each in template.spec.containers),
            init_containers=tuple(_filled(each, defaults) for each in template.spec.init_containers),
        )
        return Pod(replace(workload.metadata, labels=template.metadata.labels), spec=spec)


def _desired(kind: str, workload: Workload) -> int:
    spec, succeeded = workload.spec, workload.status.succeeded
    if kind != "Job":
        return spec.replicas
    if spec.completions is None:  # a work queue, which starts no more pods once one has succeeded
        return 0 if succeeded else spec.parallelism
    return min(spec.parallelism, spec.completions - succeeded)


def _filled(container: Container, defaults: Sequence[Defaults]) -> Container:
    limits = container.resources.limits
    requests = limits | container.resources.requests
    for each in defaults:
        limits, requests = each.default | limits, each.default_request | requests
    return replace(container, resources=Requirements(requests, limits))
