"""The pods that a manifest would make, for asking `fit` before it is applied."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from roomfor.documents import Document, convert
from roomfor.errors import InputError
from roomfor.model.constraints import ANYWHERE
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import Resources
from roomfor.model.work import Demand, Gang, Work
from roomfor.sources.kubernetes.objects.core import PodSpec
from roomfor.sources.kubernetes.objects.selectors import node_selectors, tolerations
from roomfor.sources.kubernetes.pods.requests import requests_of

KINDS = ("Pod", "Job", "Deployment", "StatefulSet", "JobSet", "RayJob", "RayCluster", "PyTorchJob")
_MOST_PODS_OF_SEVERAL_KINDS = 10_000
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_KUEUE_PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"
# What KubeRay gives the containers that it adds itself.
_AUTOSCALER = {"resources": {"requests": {"cpu": "500m", "memory": "512Mi"}}}
_SUBMITTER = {"spec": {"containers": [{"resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}}]}}

Object = dict[str, Any]


class Unsubmitted(NamedTuple):
    work: Work
    namespace: str | None
    local_queue: str | None
    priority_class: str | None
    unchecked: list[str]  # what else may keep it from starting


def read(document: Document) -> Unsubmitted:
    try:
        manifest = _only_job(document)
        groups = [(template, _count(count)) for template, count in _templates(manifest["kind"], manifest["spec"])]
        labels = manifest.get("metadata", {}).get("labels") or {}
        written = [(template["spec"], count) for template, count in groups if count]
        pods = [(convert(spec, PodSpec, f"{document.name}: a pod's spec"), count) for spec, count in written]
        work = _work(f"{manifest['kind']} {manifest.get('metadata', {}).get('name', '')}".strip(), pods)
    except KeyError as error:
        raise InputError(f"{document.name}: the field {error} is missing.") from error
    except (TypeError, AttributeError) as error:
        raise InputError(f"{document.name}: a part of it is not of the form that its kind has.") from error
    except ValueError as error:
        raise InputError(f"{document.name}: {error}.") from error
    classes = {spec.priority_class_name for spec, _ in pods}
    unchecked = [what for spec, _ in pods for what in _unchecked(spec, is_one_of_several=len(pods) > 1)]
    unchecked += ["its RuntimeClass" for spec, _ in written if spec.get("runtimeClassName")]
    unchecked += ["its pods' different priorities"] * (len(classes) > 1)
    unchecked += ["its pods' different tolerations"] * (len({spec.tolerations for spec, _ in pods}) > 1)
    unchecked += ["its WorkloadPriorityClass"] * (_KUEUE_PRIORITY_LABEL in labels)
    annotations = (key for template, _ in groups for key in template.get("metadata", {}).get("annotations") or ())
    unchecked += ["its topology" for key in annotations if key.startswith("kueue.x-k8s.io/podset-")]
    namespace, priority = manifest.get("metadata", {}).get("namespace"), classes.pop() if len(classes) == 1 else ""
    queue = labels.get(_QUEUE_LABEL)
    return Unsubmitted(
        work, namespace and str(namespace), queue and str(queue), priority or None, list(dict.fromkeys(unchecked))
    )


def _only_job(document: Document) -> Object:
    """A Service or a ConfigMap beside it is passed over."""
    objects = [each for value in document.values for each in value.get("items") or [value]]
    jobs = [each for each in objects if each.get("kind") in KINDS]
    if len(jobs) != 1:
        found = f"{len(jobs)} of them" if jobs else ", ".join(sorted({str(each.get("kind")) for each in objects}))
        raise ValueError(f"it must hold one {', '.join(KINDS[:-1])} or {KINDS[-1]}, and has {found or 'nothing'}")
    return dict(jobs[0])


def _templates(kind: str, spec: Object) -> Iterator[tuple[Object, object]]:
    """Each pod template, with the number of its pods that must run at once."""
    match kind:
        case "Pod":
            yield {"spec": spec}, 1
        case "Deployment" | "StatefulSet":
            yield spec["template"], spec.get("replicas", 1)
        case "Job":
            parallelism = _count(spec.get("parallelism", 1))
            yield spec["template"], min(parallelism, _count(spec.get("completions", parallelism)))
        case "JobSet":
            for job in spec["replicatedJobs"]:
                for template, count in _templates("Job", job["template"]["spec"]):
                    yield template, _count(count) * _count(job.get("replicas", 1))
        case "PyTorchJob":
            for replicas in spec["pytorchReplicaSpecs"].values():
                yield replicas["template"], replicas.get("replicas", 1)
        case "RayJob":
            yield from _templates("RayCluster", spec["rayClusterSpec"])
            if spec.get("submissionMode", "K8sJobMode") == "K8sJobMode":
                yield spec.get("submitterPodTemplate") or _SUBMITTER, 1
        case "RayCluster":
            head = spec["headGroupSpec"]["template"]
            if spec.get("enableInTreeAutoscaling"):
                own = (spec.get("autoscalerOptions") or {}).get("resources")
                containers = [*head["spec"]["containers"], {"resources": own} if own else _AUTOSCALER]
                head = head | {"spec": head["spec"] | {"containers": containers}}
            yield head, 1
            for group in (each for each in spec.get("workerGroupSpecs") or () if not each.get("suspend")):
                replicas = max(_count(group.get("replicas", 0)), _count(group.get("minReplicas", 0)))
                replicas = min(replicas, _count(group.get("maxReplicas", replicas)))
                yield group["template"], replicas * _count(group.get("numOfHosts", 1))


def _count(written: object) -> int:
    if not isinstance(written, int) or isinstance(written, bool) or written < 0:
        raise ValueError(f"{written!r:.40} is not a number of pods")
    return written


def _work(name: str, pods: list[tuple[PodSpec, int]]) -> Work:
    """Where the pods differ in what one request cannot say, it allows what any of them would."""
    if not pods:
        raise ValueError("it makes no pod")
    if len(pods) == 1:
        ((spec, count),) = pods
        first, *others = node_selectors(spec)
        tolerated = tolerations(spec.tolerations)
        return Demand(
            name, requests_of(spec), min(count, MAX_COUNT), first, fallbacks=tuple(others), tolerations=tolerated
        )
    if sum(count for _, count in pods) > _MOST_PODS_OF_SEVERAL_KINDS:
        raise ValueError(f"it is over the limit of {_MOST_PODS_OF_SEVERAL_KINDS:,} pods")
    bundles: list[Resources] = []
    selectors = []
    for spec, count in pods:
        first, *others = node_selectors(spec)
        bundles += [requests_of(spec)] * count
        selectors += [ANYWHERE if others else first] * count
    tolerated = tuple(dict.fromkeys(each for spec, _ in pods for each in tolerations(spec.tolerations)))
    return Gang(name, tuple(bundles), bundle_selectors=tuple(selectors), tolerations=tolerated)


def _unchecked(spec: PodSpec, *, is_one_of_several: bool) -> Iterator[str]:
    ports = [port for container in spec.containers for port in container.ports]
    present = {
        "its affinity to other pods": spec.affinity.pod_affinity.required or spec.affinity.pod_anti_affinity.required,
        "its spread": any(rule.when_unsatisfiable == "DoNotSchedule" for rule in spec.topology_spread_constraints),
        "its host ports": any(port.host_port or spec.host_network for port in ports),
        "its volumes": any(volume.persistent_volume_claim or volume.ephemeral for volume in spec.volumes),
        "its device claims": spec.resource_claims,
        "its scheduling gates": spec.scheduling_gates,
        "its nodeName": spec.node_name,
        f"the rules of {spec.scheduler_name}": spec.scheduler_name not in ("", "default-scheduler"),
        "its node affinity": is_one_of_several and len(node_selectors(spec)) > 1,
    }
    return (what for what, is_there in present.items() if is_there)
