"""What makes a RayCluster unsafe or pointless to scale. `config check` warns of it, and `autoscale` refuses."""

from collections.abc import Iterator

from roomfor.providers.kuberay.manifest import Object, at, entries, owner_of, ray_container

V2_VARIABLE = "RAY_enable_autoscaler_v2"
SUSPENDED = "suspended, so KubeRay runs none of its pods. Set spec.suspend to false, or let its queue admit it."
_QUEUE_LABEL, _ELASTIC = "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/elastic-job"
_ADMITTED_LABEL = "kueue.x-k8s.io/podset"  # Kueue writes it into the templates, also of a cluster that names no queue


def warnings_about(manifest: Object, spec: Object) -> Iterator[str]:
    """`spec` is the RayCluster spec in `manifest`."""
    if reason := why_not_to_scale(manifest, spec):
        yield f"`roomfor autoscale` refuses this cluster. {reason}"
    if spec.get("enableInTreeAutoscaling"):
        yield (
            "enableInTreeAutoscaling is on. `roomfor autoscale` refuses a cluster until it is off, "
            "and prints the steps for this one."
        )
    if v2_variable_index(spec) is not None:
        yield (
            f"The head sets {V2_VARIABLE}. Remove that when enableInTreeAutoscaling is off, "
            "or KubeRay 1.5 and later stop making pods for the cluster, even its head."
        )
    if recreates(spec):
        yield (
            "upgradeStrategy is Recreate. Scaling is safe, but any other change of the spec deletes every pod, "
            "and that includes switching Ray's autoscaler off."
        )
    if (owner := owner_of(manifest)) and owner.kind == "RayService":
        yield (
            f"The RayService {owner.name} resets the cluster's replicas to its own at times. `roomfor autoscale` "
            "therefore needs replicas to equal maxReplicas in each group of the RayService, so that no worker ends."
        )


def why_not_to_scale(manifest: Object, spec: Object) -> str | None:
    if _kueue_fixes_size(manifest, spec):
        return (
            "Kueue admits it at one size, and stops all of it when a group's replicas change. To scale it, recreate it "
            f'with the annotation {_ELASTIC}: "true", which needs Kueue\'s feature gate ElasticJobsViaWorkloadSlices, '
            "or outside Kueue."
        )
    return f"It is {SUSPENDED}" if is_suspended(manifest, spec) else None


def is_suspended(manifest: Object, spec: Object) -> bool:
    """The cluster itself, or the RayJob or RayCronJob around it."""
    return bool(spec.get("suspend") or at(manifest, "spec").get("suspend"))


def v2_variable_index(spec: Object) -> int | None:
    for index, variable in enumerate(head_variables(spec)):
        if variable.get("name") == V2_VARIABLE and str(variable.get("value")) in ("1", "true"):
            return index
    return None


def head_variables(spec: Object) -> list[dict[str, object]]:
    return entries(ray_container(at(spec, "headGroupSpec", "template", "spec")), "env")


def recreates(spec: Object) -> bool:
    return at(spec, "upgradeStrategy").get("type") == "Recreate"


def _kueue_fixes_size(manifest: Object, spec: Object) -> bool:
    metadata, head = at(manifest, "metadata"), at(spec, "headGroupSpec", "template")
    if _QUEUE_LABEL not in at(metadata, "labels") and _ADMITTED_LABEL not in at(head, "metadata", "labels"):
        return False
    if "uid" not in metadata:  # not yet applied, so only the wish can be seen
        return at(metadata, "annotations").get(_ELASTIC) != "true"
    # The annotation does nothing without the feature gate. With both, Kueue adds this scheduling gate.
    return not any(gate.get("name") == _ELASTIC for gate in entries(at(head, "spec"), "schedulingGates"))
