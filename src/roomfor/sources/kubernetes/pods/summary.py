"""Pods, cut down as they are read, since a cluster may run 150,000."""

import sys
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from roomfor.model.resources import Resources
from roomfor.sources.kubernetes.objects.core import (
    ContainerStatus,
    DatedCondition,
    DeviceClaim,
    Metadata,
    Owner,
    Pod,
    PodSpec,
    PodStatus,
    condition,
    seconds,
)
from roomfor.sources.kubernetes.objects.selectors import PodTerm, pod_term
from roomfor.sources.kubernetes.pods.requests import is_sidecar, limits_of, requests_of

EVERY_ADDRESS = "0.0.0.0"
_LONGEST_CLEAN_UP_SECONDS = 5 * 60  # that a kubelet takes after the grace period
_A_YEAR = 365 * 86400
_POD_GROUP = "scheduling.x-k8s.io/pod-group"


class Parent(NamedTuple):
    """The workload that users know a pod by."""

    namespace: str
    kind: str
    name: str


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str


class ScopeFacts(NamedTuple):
    """What the scopes of a quota ask about a pod, besides its requests."""

    priority_class: str
    has_deadline: bool
    looks_across_namespaces: bool


_scope_facts = lru_cache(maxsize=256)(ScopeFacts)  # so that pods share them


class PodSummary(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    parent: Parent | None
    labels: dict[str, str]
    node: str  # empty until it is bound
    address: str
    requests: Resources
    ports: tuple[HostPort, ...]
    repels: tuple[PodTerm, ...]  # its required anti-affinity
    created_at: float | None
    terminating: bool
    pending: Pod | None  # all that was read of it, until it runs
    crashing: Pod | None  # likewise, while a container of it keeps crashing
    ready: bool
    static: bool
    priority: int
    scheduler: str  # empty for the default one
    limits: Resources
    scopes: ScopeFacts
    volume_claims: tuple[str, ...]
    device_claims: tuple[DeviceClaim, ...]
    group: str  # the PodGroup that it names
    workload: str  # the Kueue Workload that it names
    deadline: float | None = None  # by which it should have ended, once it is terminating
    disruption: DatedCondition | None = None  # why it is terminating, if that is not its owner's wish
    uid: str = ""  # kept only if it has a priority, since events name a preemptor by that

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    def overdue_seconds(self, now: float) -> float | None:
        """For a pod that is stuck in terminating."""
        return now - self.deadline if self.deadline and now - self.deadline > _LONGEST_CLEAN_UP_SECONDS else None

    @property
    def is_daemon(self) -> bool:
        return self.parent is not None and self.parent.kind == "DaemonSet"


def summarize_pod(pod: Pod) -> PodSummary | None:
    """None for a pod that has finished, and so holds nothing."""
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    if status.phase in ("Succeeded", "Failed"):
        return None
    terminating = metadata.deletion_timestamp is not None
    repels = spec.affinity.pod_anti_affinity.required
    return PodSummary(
        sys.intern(metadata.namespace),
        metadata.name,
        parent_of(metadata),
        metadata.labels,
        sys.intern(spec.node_name),
        status.pod_ip,
        requests_of(spec, status),
        _host_ports(spec),
        tuple(pod_term(term, metadata.namespace, metadata.labels) for term in repels) if repels else (),
        seconds(metadata.creation_timestamp),
        terminating,
        pod if status.phase == "Pending" and not terminating else None,
        pod if status.phase == "Running" and not terminating and any(map(is_crashing, _statuses(status))) else None,
        _is_ready(status),
        bool(metadata.annotations.mirror) or any(owner.kind == "Node" for owner in metadata.owner_references),
        spec.priority or 0,
        "" if spec.scheduler_name == "default-scheduler" else sys.intern(spec.scheduler_name),
        limits_of(spec),
        _scope_facts(spec.priority_class_name, spec.active_deadline_seconds is not None, _looks_across(spec)),
        _volume_claims(pod) if spec.volumes else (),
        _device_claims(pod) if spec.resource_claims else (),
        _group(pod),
        metadata.annotations.workload,
        deadline=seconds(metadata.deletion_timestamp) if terminating else None,
        disruption=_disruption(pod) if terminating else None,
        uid=metadata.uid if spec.priority else "",
    )


def _disruption(pod: Pod) -> DatedCondition | None:
    """Dated by the request to delete it, since other conditions' times are not read."""
    found, metadata = condition(pod.status.conditions, "DisruptionTarget"), pod.metadata
    if found is None or found.status != "True" or metadata.deletion_timestamp is None:
        return None
    asked_at = metadata.deletion_timestamp - timedelta(seconds=min(metadata.deletion_grace_period_seconds, _A_YEAR))
    return DatedCondition(found.type, found.status, found.reason, found.message, last_transition_time=asked_at)


def _group(pod: Pod) -> str:
    if pod.spec.scheduling_group:
        return pod.spec.scheduling_group.pod_group_name
    if named := pod.spec.workload_ref:
        return "-".join(filter(None, (named.name, named.pod_group, named.pod_group_replica_key)))
    annotations = pod.metadata.annotations
    return annotations.pod_group or annotations.kai_group or pod.metadata.labels.get(_POD_GROUP, "")


def is_crashing(container: ContainerStatus) -> bool:
    """Between two back-offs, a container that keeps crashing shows as terminated."""
    state = container.state
    if state.waiting:
        return state.waiting.reason == "CrashLoopBackOff"
    return bool(state.terminated and state.terminated.exit_code and container.restart_count)


def _statuses(status: PodStatus) -> tuple[ContainerStatus, ...]:
    return status.init_container_statuses + status.container_statuses


def _is_ready(status: PodStatus) -> bool:
    ready = condition(status.conditions, "Ready")
    return ready is not None and ready.status == "True"


def _looks_across(spec: PodSpec) -> bool:
    terms = spec.affinity.pod_affinity.required + spec.affinity.pod_anti_affinity.required
    return bool(terms) and any(term.namespaces or term.namespace_selector for term in terms)


def _volume_claims(pod: Pod) -> tuple[str, ...]:
    """The claim of an ephemeral volume is named after the pod and the volume."""
    return tuple(
        volume.persistent_volume_claim.claim_name
        if volume.persistent_volume_claim
        else f"{pod.metadata.name}-{volume.name}"
        for volume in pod.spec.volumes
        if volume.persistent_volume_claim or volume.ephemeral
    )


def _device_claims(pod: Pod) -> tuple[DeviceClaim, ...]:
    """A claim that is made from a template gets its name in the pod's status."""
    made = {device_claim.name: device_claim.resource_claim_name for device_claim in pod.status.resource_claim_statuses}
    return tuple(
        replace(device_claim, resource_claim_name=made.get(device_claim.name, device_claim.resource_claim_name))
        for device_claim in pod.spec.resource_claims
    )


def parent_of(metadata: Metadata) -> Parent | None:
    return _parent(metadata.namespace, metadata.owner_references, metadata.labels.get("pod-template-hash"))


@lru_cache(maxsize=1024)
def _parent(namespace: str, owners: tuple[Owner, ...], template_hash: str | None) -> Parent | None:
    owner = next((owner for owner in owners if owner.controller), None)
    if owner is None or owner.kind == "Node":  # a node owns its static pods
        return None
    # A Deployment names each of its ReplicaSets after itself and the template's hash.
    if owner.kind == "ReplicaSet" and owner.name.endswith(f"-{template_hash}"):
        return Parent(namespace, "Deployment", owner.name.removesuffix(f"-{template_hash}"))
    return Parent(namespace, owner.kind, owner.name)


def _host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    ports = []
    for container in spec.containers + spec.init_containers:
        for port in container.ports:
            if (port.host_port or spec.host_network) and (is_sidecar(container) or container in spec.containers):
                number = port.host_port or port.container_port
                ports.append(HostPort(number, port.protocol, port.host_ip or EVERY_ADDRESS))
    return tuple(ports)
