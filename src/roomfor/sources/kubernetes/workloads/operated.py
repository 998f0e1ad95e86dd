"""Suspended jobs that an operator runs, such as a RayJob. Each keeps its pods' templates in a place of its own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import field

from roomfor.model.resources import Resources
from roomfor.sources.kubernetes.objects.core import Metadata, Object, PodSpec, decode
from roomfor.sources.kubernetes.pods.requests import requests_of

KINDS = {
    "ray.io": ("RayJob", "RayCluster"),
    "jobset.x-k8s.io": ("JobSet",),
    "kubeflow.org": ("PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "JAXJob", "PaddleJob"),
}


class Operated(Object, frozen=True):
    spec: dict[str, Any] = field(default_factory=dict)


class Suspended(NamedTuple):
    metadata: Metadata
    pods: tuple[tuple[Resources, int], ...]


def if_suspended(job: Operated) -> Suspended | None:
    run_policy = job.spec.get("runPolicy")
    if job.spec.get("suspend") or (isinstance(run_policy, dict) and run_policy.get("suspend")):
        return Suspended(job.metadata, tuple(_pods(job.spec, 1)))
    return None


def _pods(part: object, copies: int) -> Iterator[tuple[Resources, int]]:
    if isinstance(part, list):
        for each in part:
            yield from _pods(each, copies)
    elif isinstance(part, dict) and "containers" in part:
        yield requests_of(decode(msgspec.json.encode(part), PodSpec)), copies
    elif isinstance(part, dict):
        for key in ("replicas", "parallelism", "numOfHosts"):
            copies *= max(part[key], 0) if isinstance(part.get(key), int) else 1
        yield from _pods(list(part.values()), copies)
