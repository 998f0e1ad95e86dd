"""What a RayCluster's pods say of themselves."""

import time
from datetime import datetime
from typing import Literal

from roomfor.core.scaling.fleet import Instance
from roomfor.model.resources import Amounts
from roomfor.providers.kuberay.config import container_resources
from roomfor.providers.kuberay.groups import Group, Object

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


def runs_autoscaler(head: Object) -> bool:
    states = {each["name"]: each.get("state", {}) for each in head.get("status", {}).get("containerStatuses", ())}
    present = any(container["name"] == "autoscaler" for container in head["spec"]["containers"])
    return present and not (
        head["spec"].get("restartPolicy") == "Never" and "terminated" in states.get("autoscaler", {})
    )


def _limits(pod_spec: object) -> Amounts:
    return Amounts.parse(container_resources(pod_spec).get("limits") or {})


def address(pod: Object) -> str | None:
    """Pods on the host's network share its address."""
    return None if pod["spec"].get("hostNetwork") else pod.get("status", {}).get("podIP")


def _time(written: str) -> float:
    return datetime.fromisoformat(written).timestamp()
