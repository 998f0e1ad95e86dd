"""The commands that hand one cluster from Ray's autoscaler to roomfor, and back."""

import json
import shlex
from typing import Any

from roomfor.providers.kuberay.cluster import Cluster
from roomfor.providers.kuberay.groups import groups_of
from roomfor.providers.kuberay.hazards import V2_VARIABLE, head_variables, recreates, v2_variable_index
from roomfor.providers.kuberay.manifest import Object, Patch, at, owner_of
from roomfor.providers.kuberay.pods import runs_autoscaler

_FLAG, _HEAD_VARIABLES = "enableInTreeAutoscaling", "headGroupSpec/template/spec/containers/0/env"
_IN_SERVICE = "/spec/rayClusterConfig"
_MEANWHILE = "To compare the two meanwhile, run with --dry-run."


def steps_for(cluster: Cluster, service: Object | None) -> str | None:
    """None if the cluster is ready to be scaled. `service` is the RayService that owns it."""
    head_must_go = cluster.head is not None and runs_autoscaler(cluster.head)
    if cluster.spec.get(_FLAG) or head_must_go:
        problem = f"Ray's own autoscaler is scaling the RayCluster {cluster.name}, and two would fight."
    elif v2_variable_index(cluster.spec) is not None:
        problem = (
            f"The head of the RayCluster {cluster.name} sets {V2_VARIABLE} while {_FLAG} is off, "
            "so KubeRay 1.5 and later make no pods for it."
        )
    elif service is not None and _groups_that_a_reset_shrinks(cluster, service):
        problem = f"The RayCluster {cluster.name} belongs to a RayService."
    else:
        return None
    if service is not None:
        steps = _for_service(cluster, service)
    elif (owner := owner_of(cluster.manifest)) is not None:
        steps = [
            f"It belongs to the RayJob {owner.name}, whose head cannot be replaced. Submit the job again with "
            f"{_FLAG}: false, and without {V2_VARIABLE} on the head."
        ]
    else:
        steps = _for_cluster(cluster, head_must_go)
    return "\n".join([problem, *steps, _MEANWHILE])


def _for_cluster(cluster: Cluster, head_must_go: bool) -> list[str]:
    kubectl, patch = f"  kubectl -n {cluster.namespace}", _switching_off(cluster.spec, "/spec")
    notes = []
    if patch and recreates(cluster.spec):
        patch.append(_set("/spec/upgradeStrategy/type", "None"))
        notes.append(
            "This also switches off upgradeStrategy: Recreate, which would delete every pod. "
            "Restore it only once the head pod has been replaced."
        )
    # The operator tolerates more pods than `replicas` only while the flag is on.
    for group in cluster.groups.values() if patch else ():
        if (needed := group.replicas_without()) > group.replicas:
            patch.append(group.set("replicas", needed))
            if needed > group.most:
                patch.append(group.set("maxReplicas", needed))
    steps = ["To switch over, run:"]
    if patch:
        steps.append(f"{kubectl} patch raycluster {cluster.name} {_as_flags(patch)}")
    if head_must_go:
        replace_head = f"{kubectl} delete pod -l ray.io/cluster={cluster.name},ray.io/node-type=head"
        way_back = f"{kubectl} patch raycluster {cluster.name} {_as_flags(_switching_on(cluster.spec, '/spec'))}"
        steps += [replace_head, _cost_of_a_new_head(cluster), *notes]
        return [*steps, "Keep the way back. Stop `roomfor autoscale`, then run:", way_back, replace_head]
    return [*steps, *notes]


def _for_service(cluster: Cluster, service: Object) -> list[str]:
    name, spec = service["metadata"]["name"], service["spec"]["rayClusterConfig"]
    groups, patch = groups_of(spec, _IN_SERVICE), _switching_off(spec, _IN_SERVICE)
    upgrades = bool(patch)
    if upgrades and at(service, "spec", "upgradeStrategy").get("type", "NewCluster") != "NewCluster":
        patch.append(_set("/spec/upgradeStrategy", {"type": "NewCluster"}))
    steps = []
    if shrinking := _groups_that_a_reset_shrinks(cluster, service):
        steps.append(
            "A RayService resets its cluster's replicas to its own when KubeRay is upgraded or a group is added, and "
            "the operator then deletes any further workers, busy or not. So its replicas must equal maxReplicas. "
            "roomfor removes the workers that are not needed."
        )
    for group in (groups[each] for each in shrinking):
        live = cluster.groups[group.name]
        if live.unlimited:
            place = f"both the RayService {name} and the RayCluster {cluster.name}"
            return [*steps, f"First give the group {group.name} a maxReplicas, in {place}. Then run this again."]
        patch += [group.set("replicas", live.most), group.set("maxReplicas", live.most)]
    if not patch:
        return [f"The RayService {name} is already changed. Wait until it has moved to its new cluster."]
    steps += ["Run this, and make the same change wherever the RayService is deployed from:"]
    steps.append(f"  kubectl -n {cluster.namespace} patch rayservice {name} {_as_flags(patch)}")
    if upgrades:
        steps.append("KubeRay then starts a second cluster, and moves the traffic to it once it is ready.")
        steps.append("Keep the way back. Stop `roomfor autoscale`, then run:")
        steps.append(
            f"  kubectl -n {cluster.namespace} patch rayservice {name} {_as_flags(_switching_on(spec, _IN_SERVICE))}"
        )
    return steps


def _groups_that_a_reset_shrinks(cluster: Cluster, service: Object) -> list[str]:
    own = groups_of(service["spec"]["rayClusterConfig"])
    return [name for name, group in cluster.groups.items() if name in own and own[name].replicas < group.most]


def _switching_off(spec: Object, path: str) -> Patch:
    patch = [_set(f"{path}/{_FLAG}", False)] if spec.get(_FLAG) else []
    if (index := v2_variable_index(spec)) is not None:
        variable = f"{path}/{_HEAD_VARIABLES}/{index}"
        patch += [{"op": "test", "path": f"{variable}/name", "value": V2_VARIABLE}, {"op": "remove", "path": variable}]
    return patch


def _switching_on(spec: Object, path: str) -> Patch:
    patch = [_set(f"{path}/{_FLAG}", True)]
    if (index := v2_variable_index(spec)) is not None:
        variables = head_variables(spec)
        if len(variables) > 1:
            patch.append(_set(f"{path}/{_HEAD_VARIABLES}/-", variables[index]))
        else:  # the list that is left empty may have been dropped
            patch.append(_set(f"{path}/{_HEAD_VARIABLES}", variables))
    return patch


def _cost_of_a_new_head(cluster: Cluster) -> str:
    annotated = at(cluster.manifest, "metadata", "annotations").get("ray.io/ft-enabled", "").lower() == "true"
    cause = "The head pod must go, because the autoscaler is a container in it."
    if annotated or "gcsFaultToleranceOptions" in cluster.spec:
        return f"{cause} GCS fault tolerance is on, so workers and their actors live on. Drivers on the head end."
    return f"{cause} GCS fault tolerance is off, so this ends all running work: choose a quiet time."


def _set(path: str, value: object) -> dict[str, Any]:
    return {"op": "add", "path": path, "value": value}


def _as_flags(patch: Patch) -> str:
    return f"--type json -p {shlex.quote(json.dumps(patch, separators=(',', ':')))}"
