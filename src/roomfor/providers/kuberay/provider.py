"""Worker groups of a RayCluster. KubeRay's operator makes and deletes the pods; we change only what it is asked for."""

import json
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from roomfor.clients.kubernetes.client import ApiError, Client
from roomfor.core.scaling.fleet import Fleet, Instance, Launch, Launched, Refused
from roomfor.errors import InputError, SourceError
from roomfor.providers.base import ProviderError, Surroundings
from roomfor.providers.kuberay.cluster import Cluster, replica_failure
from roomfor.providers.kuberay.hazards import why_not_to_scale
from roomfor.providers.kuberay.manifest import Object, Patch, at, owner_of
from roomfor.providers.kuberay.pods import address
from roomfor.providers.kuberay.switch_over import steps_for
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import Config

_LAUNCHES = "roomfor/launches"  # the latest tokens, written in the same patch as the replicas that they added
_RETRY = "roomfor/retry"
_TOKENS_KEPT, _ATTEMPTS, _PODS_PER_PAGE = 50, 8, 500
_HOLD_SECONDS, _POLL_SECONDS, _WAKE_SECONDS = 5.0, 0.1, 15.0


def connect(config: Config, surroundings: Surroundings) -> "KubeRayProvider":
    return KubeRayProvider(config, surroundings.kubernetes())


class KubeRayProvider:
    """The config names a RayCluster, or the RayService or RayJob whose current cluster is scaled."""

    def __init__(self, config: Config, client: Client) -> None:
        self._client, self._namespace = client, config.namespace or client.namespace
        self._untidy, self._has_refused_pods, self._woken_at = False, False, float("-inf")
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        if (kind := config.written["kind"]) == "RayCronJob" or not at(config.written, "metadata").get("name"):
            raise InputError(
                f"{config.path}: `autoscale` needs a running RayCluster, RayService or RayJob, with its name, "
                f"not a {kind} template. Save it with: kubectl get raycluster NAME -o yaml"
            )
        refuse_placeholders({"name": config.cluster_name, "namespace": self._namespace}, "metadata", config.path)
        self._config = config

    def fleet(self) -> Fleet:
        cluster = self._read()
        self._untidy, self._has_refused_pods = bool(_shrinking(cluster, ())), cluster.has_refused_pods
        head = cluster.head and Instance(cluster.head["metadata"]["name"], "head", address=address(cluster.head))
        workers = tuple(each for group in cluster.groups.values() for each in group.instances)
        return Fleet(workers, head or None, self._obstacle(cluster))

    def launch(self, launch: Launch) -> Launched | Refused:
        outcome: Launched | Refused = Launched(launch.count)

        def grow(cluster: Cluster) -> Patch:
            nonlocal outcome
            annotations = at(cluster.manifest, "metadata", "annotations")
            if launch.token in (tokens := annotations.get(_LAUNCHES, "").split()):
                return []
            if (group := cluster.groups.get(launch.type)) is None:
                outcome = Refused(f"the RayCluster has no group {launch.type}")
                return []
            if not (count := min(launch.count, group.room)):
                limit = f"the RayCluster allows the group {group.most} replicas"
                outcome = Refused("its group is suspended" if group.spec.get("suspend") else limit)
                return []
            outcome = Launched(count)
            noted = " ".join([*tokens, launch.token][-_TOKENS_KEPT:])
            return [*group.growing(count), _annotating(cluster, _LAUNCHES, noted)]

        try:
            self._change(grow)
        except ProviderError as error:
            if isinstance(error.__cause__, ApiError) and error.__cause__.status < 500:
                return Refused(str(error), "type")
            raise
        return outcome

    def terminate(self, instances: Sequence[Instance]) -> None:
        ids, unsteady = {each.id for each in instances}, False

        def remove_steady_pods(cluster: Cluster) -> Patch:
            nonlocal unsteady
            steady = {name for group in cluster.groups.values() for name in group.steady} & ids
            patch = _shrinking(cluster, ids)
            unsteady = patch != _shrinking(cluster, steady)
            return [] if unsteady else patch

        self._change(remove_steady_pods)
        if unsteady:
            self._hold_operator()
            self._change(lambda cluster: _shrinking(cluster, ids))

    def tend(self, booting: Sequence[Instance]) -> None:
        if self._untidy:  # `workersToDelete` names pods that have gone, or a hold that was left behind
            self._change(lambda cluster: _shrinking(cluster, ()))
        # The operator does not watch quotas, and after a run of refusals it pauses for up to 17 minutes.
        # Any change of an annotation has it try again.
        if self._has_refused_pods and time.monotonic() - self._woken_at >= _WAKE_SECONDS:
            self._woken_at = time.monotonic()
            self._change(lambda cluster: [_annotating(cluster, _RETRY, secrets.token_hex(3))])

    def close(self) -> None:
        """The pods stay as they are."""

    def _hold_operator(self) -> None:
        """Keeps the operator from creating pods until the next `_shrinking` patch.

        A pod that it created between our count and a lower `replicas` would be a surplus, and it would delete any pod.
        KubeRay has no pause. But it works through `workersToDelete` first, gives up at a name that cannot be a pod's,
        and reports that name, which shows that it has stopped.
        """
        hold = f"roomfor/pausing-the-operator-{secrets.token_hex(3)}"
        self._change(lambda held: [op for group in held.groups.values() for op in group.naming([hold, *group.doomed])])
        deadline = time.monotonic() + _HOLD_SECONDS  # an operator that is down, or stuck earlier, creates nothing
        while time.monotonic() < deadline and hold not in replica_failure(self._manifest()).get("message", ""):
            time.sleep(_POLL_SECONDS)

    def _obstacle(self, cluster: Cluster) -> str | None:
        if reason := why_not_to_scale(cluster.manifest, cluster.spec):
            return f"The RayCluster {cluster.name} cannot be scaled. {reason}"
        owner = owner_of(cluster.manifest)
        return steps_for(cluster, self._get(*owner) if owner and owner.kind == "RayService" else None)

    def _change(self, make_patch: Callable[[Cluster], Patch]) -> None:
        """Read, and patch only if nobody has written since."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            cluster = self._read()
            if not (patch := make_patch(cluster)):
                return
            version = cluster.manifest["metadata"]["resourceVersion"]
            guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
            try:
                path = self._path("RayCluster", cluster.name)
                self._client.request("PATCH", path, [guard, *patch], content_type="application/json-patch+json")
                return
            except SourceError as error:
                if not (attempts_left and isinstance(error, ApiError) and error.status == 409):
                    raise ProviderError(f"Cannot change the RayCluster {cluster.name}: {error}") from error
            time.sleep(_POLL_SECONDS)  # the operator writes its status in bursts

    def _read(self) -> Cluster:
        manifest = self._manifest()
        name = manifest["metadata"]["name"]
        try:
            return Cluster(manifest, self._pods(name), self._config.settings.unschedulable_seconds)
        except SourceError as error:
            raise ProviderError(f"Cannot read the pods of the RayCluster {self._namespace}/{name}: {error}") from error

    def _manifest(self) -> Object:
        kind, name = self._config.written["kind"], self._config.cluster_name
        found = self._get(kind, name)
        if kind == "RayCluster":
            return found
        # An upgrade of a RayService, or a retry of a RayJob, makes a new cluster with a new name.
        status = at(found, "status")
        for holder in (status, at(status, "activeServiceStatus"), at(status, "pendingServiceStatus")):
            if holder.get("rayClusterName"):
                return self._get("RayCluster", holder["rayClusterName"])
        reason = why_not_to_scale(found, at(found, "spec", "rayClusterSpec")) or "Wait until KubeRay has made one."
        raise ProviderError(f"The {kind} {self._namespace}/{name} has no RayCluster. {reason}")

    def _get(self, kind: str, name: str) -> Object:
        try:
            return dict(json.loads(self._client.request("GET", self._path(kind, name))))
        except SourceError as error:
            raise ProviderError(f"Cannot read the {kind} {self._namespace}/{name}: {error}") from error

    def _path(self, kind: str, name: str) -> str:
        return f"/apis/ray.io/v1/namespaces/{self._namespace}/{kind.lower()}s/{name}"

    def _pods(self, cluster_name: str) -> Iterator[Object]:
        query = {"labelSelector": f"ray.io/cluster={cluster_name}", "limit": str(_PODS_PER_PAGE)}
        while True:
            page = json.loads(self._client.request("GET", f"/api/v1/namespaces/{self._namespace}/pods", params=query))
            yield from page["items"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]


def _annotating(cluster: Cluster, key: str, value: str) -> dict[str, Any]:
    annotations = at(cluster.manifest, "metadata", "annotations") | {key: value}
    return {"op": "add", "path": "/metadata/annotations", "value": annotations}


def _shrinking(cluster: Cluster, ids: Collection[str]) -> Patch:
    return [operation for group in cluster.groups.values() for operation in group.shrinking(ids, cluster.pod_names)]
