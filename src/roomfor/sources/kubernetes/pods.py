"""Pods, cut down as they are read, since a cluster may run 150,000."""

import sys
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from roomfor.model.resources import Resources
from roomfor.sources.kubernetes.objects import Metadata, Owner, Pod, PodSpec, seconds
from roomfor.sources.kubernetes.requests import is_sidecar, requests_of
from roomfor.sources.kubernetes.selectors import PodTerm, pod_term

EVERY_ADDRESS = "0.0.0.0"


class Parent(NamedTuple):
    """The workload that users know a pod by."""

    namespace: str
    kind: str
    name: str


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str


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

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


def summary(pod: Pod) -> PodSummary | None:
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
