"""The pods that KubeRay makes for a Ray cluster, and the Ray node that each will become."""

import json
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable

from roomfor.model.constraints import Labels
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import CPU, GPU, MEMORY, NOTHING, UNIT, Resources
from roomfor.sources.kubernetes.gpus import is_gpu
from roomfor.sources.kubernetes.objects.core import Container, Pod
from roomfor.sources.kubernetes.objects.quantities import resources
from roomfor.sources.kubernetes.pods.summary import PodSummary

_FLAG = re.compile(r"""--(num-cpus|num-gpus|memory|resources|labels)[= ]((?:"(?:\\.|[^"\\])*"|'[^']*'|[^\s"';&])+)""")
_FLAG_RESOURCES = {"num-cpus": CPU, "num-gpus": GPU, "memory": MEMORY}


def ray_clusters(pods: Iterable[PodSummary]) -> dict[str, list[PodSummary]]:
    """By namespace/name."""
    clusters = defaultdict(list)
    for pod in pods:
        if name := pod.labels.get("ray.io/cluster"):
            clusters[f"{pod.namespace}/{name}"].append(pod)
    return clusters


def is_worker(pod: PodSummary) -> bool:
    return pod.labels.get("ray.io/node-type", "worker") == "worker"


def future_node(pod: Pod, known: Resources = NOTHING) -> Node:
    """Sized by its `ray start` flags, else by what Ray knows of its group, else by its first container."""
    container = pod.spec.containers[0] if pod.spec.containers else Container()
    size = {**_by_container(container), **known}
    labels: object = {}
    for flag, written in _FLAG.findall(" ".join(container.command + container.args)):
        try:
            value = shlex.split(written)[0]
            if flag == "labels":
                labels = json.loads(value) if value.startswith("{") else dict(p.split("=") for p in value.split(","))
            else:
                amounts = json.loads(value) if flag == "resources" else {_FLAG_RESOURCES[flag]: value}
                parsed = Resources.parse(amounts)
                size |= {name: parsed.of(name) for name in amounts}
        except ValueError:
            continue  # a shell variable, whose value only the pod will know
    return Node(
        pod.metadata.name,
        Resources(size),
        Resources(size),
        pod.metadata.labels.get("ray.io/group"),
        state=NodeState.STARTING,
        labels=Labels.parse(labels),
        instance_id=pod.metadata.name,
    )


def _by_container(container: Container) -> Resources:
    given = resources(container.resources.requests | container.resources.limits)
    gpus = sum(amount for name, amount in given.items() if is_gpu(name))
    return Resources({CPU: math.ceil(given.of(CPU) / UNIT) * UNIT, GPU: gpus, MEMORY: given.of(MEMORY)})
