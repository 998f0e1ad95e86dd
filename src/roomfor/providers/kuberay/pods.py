"""What a RayCluster's pods say of themselves."""

import time
from datetime import datetime
from typing import Literal

from roomfor.core.scaling.fleet import Instance
from roomfor.model.resources import Amounts
from roomfor.providers.kuberay.groups import Group
from roomfor.providers.kuberay.manifest import Object, at, ray_container

_REPLICA_LABELS = ("ray.io/worker-group-replica-name", "replicaIndex")  # KubeRay's, and that of GKE's TPU webhook


def instance(pod: Object, group: Group, patience: float) -> Instance:
    """`patience` is how many seconds it may stay unschedulable."""
    metadata, name = pod["metadata"], group.spec["groupName"]
    state, note = _progress(pod.get("status", {}), patience)
    going = "deletionTimestamp" in metadata or metadata["name"] in group.doomed
    # Hosts that do not say which replica they are of can only be removed all together.
    replica = next((metadata["labels"][key] for key in _REPLICA_LABELS if key in metadata["labels"]), "")
    return Instance(
        metadata["name"],
        name,
        "terminating" if going else state,
        address=address(pod),
        launched_at=_time(metadata["creationTimestamp"]),
        group=f"{name}/{replica}" if group.hosts > 1 else None,
        outdated=_limits(pod["spec"]) != _limits(group.spec["template"].get("spec")),
        note="its pod was deleted" if going else note,
    )


def _progress(status: Object, patience: float) -> tuple[Literal["up", "failed"], str]:
    if status.get("phase") in ("Failed", "Succeeded"):
        return "failed", f"its pod ended: {status.get('message') or status.get('reason') or status['phase']}"
    for condition in status.get("conditions", ()):
        if condition.get("reason") == "Unschedulable" and condition["status"] == "False":
            waited = time.time() - _time(condition["lastTransitionTime"])
            stuck = waited >= patience and not status.get("nominatedNodeName")
            return "failed" if stuck else "up", f"unschedulable: {condition.get('message', '').partition('. ')[0]}"
    waiting = (each.get("state", {}).get("waiting", {}).get("reason") for each in status.get("containerStatuses", ()))
    return "up", next(filter(None, waiting), f"pod {status.get('phase', 'Pending').lower()}")


def is_steady(pod: Object) -> bool:
    """The operator replaces a pod that has been deleted, or whose Ray has ended for good."""
    ended = pod.get("status", {}).get("phase") in ("Failed", "Succeeded")
    return not (ended or "deletionTimestamp" in pod["metadata"] or _has_ended(pod, ray_container(pod["spec"])["name"]))


def runs_autoscaler(head: Object) -> bool:
    present = any(container["name"] == "autoscaler" for container in head["spec"]["containers"])
    return present and not _has_ended(head, "autoscaler")


def _has_ended(pod: Object, container: str) -> bool:
    states = {each["name"]: each.get("state", {}) for each in pod.get("status", {}).get("containerStatuses", ())}
    return pod["spec"].get("restartPolicy") == "Never" and "terminated" in states.get(container, {})


def _limits(pod_spec: object) -> Amounts:
    return Amounts.parse(at(ray_container(pod_spec), "resources", "limits"))


def address(pod: Object) -> str | None:
    """Pods on the host's network share its address."""
    return None if pod["spec"].get("hostNetwork") else pod.get("status", {}).get("podIP")


def _time(written: str) -> float:
    return datetime.fromisoformat(written).timestamp()
