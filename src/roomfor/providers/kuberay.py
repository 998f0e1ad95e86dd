"""Worker groups of a RayCluster. KubeRay's operator makes and deletes the pods; we change only what it is asked for."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from roomfor.config import Config
from roomfor.config.kuberay import container_resources
from roomfor.config.placeholders import refuse_placeholders
from roomfor.core.scaling.fleet import Fleet, Instance, Launch, Launched, Refused
from roomfor.errors import InputError, SourceError
from roomfor.model.resources import Amounts
from roomfor.providers.base import ProviderError
from roomfor.sources.kubernetes.client import ApiError, Client

Object = Mapping[str, Any]
Patch = list[dict[str, Any]]

_LAUNCHES = "roomfor/launches"  # the latest tokens, written in the same patch as the replicas that they added
_TOKENS_KEPT, _ATTEMPTS, _PODS_PER_PAGE = 50, 5, 500
_REPLICA_LABELS = ("ray.io/worker-group-replica-name", "replicaIndex")  # KubeRay's, and that of GKE's TPU webhook
_SWITCH_OFF = """Ray's own autoscaler is scaling the RayCluster {name}, and two would fight. Switch it off first:
  kubectl -n {namespace} patch raycluster {name} --type merge -p '{{"spec":{{"enableInTreeAutoscaling":false}}}}'
Its container runs on until the head pod is replaced, which ends running work unless GCS fault tolerance is on.
To compare the two meanwhile, run with --dry-run."""


class _Group(NamedTuple):
    path: str  # in a JSON patch
    spec: Object
    instances: list[Instance]

    @property
    def hosts(self) -> int:
        return int(self.spec.get("numOfHosts") or 1)

    @property
    def doomed(self) -> list[str]:
        return list((self.spec.get("scaleStrategy") or {}).get("workersToDelete") or ())

    @property
    def most(self) -> int:
        return 0 if self.spec.get("suspend") else int(self.spec.get("maxReplicas", 2**31 - 1))

    def bounded(self, replicas: int) -> int:
        """As the operator does. The API server itself accepts any number."""
        return min(max(replicas, int(self.spec.get("minReplicas") or 0), 0), self.most)

    def replicas_without(self, ids: Sequence[str] = ()) -> int:
        """Never fewer than the pods that stay, or the operator would delete some at random."""
        staying = sum(each.state != "terminating" and each.id not in ids for each in self.instances)
        return -(-staying // self.hosts)

    def set(self, key: str, value: object) -> dict[str, Any]:
        return {"op": "add", "path": f"{self.path}/{key}", "value": value}


def namespace_of(config: Config, client: Client) -> str:
    return str(config.written["metadata"].get("namespace") or client.namespace)


class KubeRayProvider:
    def __init__(self, config: Config, client: Client) -> None:
        if (kind := config.written["kind"]) != "RayCluster" or not config.cluster_name:
            raise InputError(
                f"{config.path}: `autoscale` needs the running RayCluster, with its name, not a {kind} template. "
                "Save it with: kubectl get raycluster NAME -o yaml"
            )
        self._config, self._client, self._namespace = config, client, namespace_of(config, client)
        refuse_placeholders({"name": config.cluster_name, "namespace": self._namespace}, "metadata", config.path)
        self._path = f"/apis/ray.io/v1/namespaces/{self._namespace}/rayclusters/{config.cluster_name}"
        self._untidy = False

    def fleet(self) -> Fleet:
        cluster, groups, head = self._read()
        self._untidy = any(_tidying(group) for group in groups.values())
        rival = None
        if cluster["spec"].get("enableInTreeAutoscaling") or (head and _runs_autoscaler(head)):
            rival = _SWITCH_OFF.format(name=self._config.cluster_name, namespace=self._namespace)
        head_instance = head and Instance(head["metadata"]["name"], "head", address=_address(head))
        return Fleet(tuple(each for group in groups.values() for each in group.instances), head_instance or None, rival)

    def launch(self, launch: Launch) -> Launched | Refused:
        outcome: Launched | Refused = Launched(launch.count)

        def grow(cluster: Object, groups: Mapping[str, _Group]) -> Patch:
            nonlocal outcome
            annotations = cluster["metadata"].get("annotations") or {}
            if launch.token in (tokens := annotations.get(_LAUNCHES, "").split()):
                return []
            if (group := groups.get(launch.type)) is None:
                outcome = Refused(f"the RayCluster has no group {launch.type}")
                return []
            if (
                replicas := min(group.replicas_without() + launch.count // group.hosts, group.most)
            ) <= group.replicas_without():
                outcome = Refused(f"the RayCluster allows the group {group.most} replicas")
                return []
            noted = annotations | {_LAUNCHES: " ".join([*tokens, launch.token][-_TOKENS_KEPT:])}
            return [group.set("replicas", replicas), {"op": "add", "path": "/metadata/annotations", "value": noted}]

        try:
            self._change(grow)
        except ProviderError as error:
            if isinstance(error.__cause__, ApiError) and error.__cause__.status < 500:
                return Refused(str(error), "type")
            raise
        return outcome

    def terminate(self, instances: Sequence[Instance]) -> None:
        ids = [instance.id for instance in instances]

        def shrink(_: Object, groups: Mapping[str, _Group]) -> Patch:
            patch = []
            for group in groups.values():
                if going := [each for each in group.instances if each.id in ids and each.state != "terminating"]:
                    doomed = [*group.doomed, *(each.id for each in going if each.state != "requested")]
                    patch.append(group.set("replicas", group.bounded(group.replicas_without(ids))))
                    patch.append(group.set("scaleStrategy", {"workersToDelete": doomed}))
            return patch

        self._change(shrink)

    def tend(self, booting: Sequence[Instance]) -> None:
        if self._untidy:
            self._change(lambda _, groups: [each for group in groups.values() for each in _tidying(group)])

    def close(self) -> None:
        """The pods stay as they are."""

    def _change(self, make_patch: Callable[[Object, Mapping[str, _Group]], Patch]) -> None:
        """Read, and patch only if nobody has written since."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            cluster, groups, _ = self._read()
            if not (patch := make_patch(cluster, groups)):
                return
            guard = {
                "op": "replace",
                "path": "/metadata/resourceVersion",
                "value": cluster["metadata"]["resourceVersion"],
            }
            try:
                self._client.request("PATCH", self._path, [guard, *patch], content_type="application/json-patch+json")
                return
            except SourceError as error:
                if not (attempts_left and isinstance(error, ApiError) and error.status == 409):
                    raise ProviderError(f"Cannot change the RayCluster {self._config.cluster_name}: {error}") from error

    def _read(self) -> tuple[Object, dict[str, _Group], Object | None]:
        try:
            cluster = json.loads(self._client.request("GET", self._path))
            pods = list(self._pods())
        except SourceError as error:
            name = f"{self._namespace}/{self._config.cluster_name}"
            raise ProviderError(f"Cannot read the RayCluster {name}: {error}") from error
        groups = {
            spec["groupName"]: _Group(f"/spec/workerGroupSpecs/{index}", spec, [])
            for index, spec in enumerate(cluster["spec"].get("workerGroupSpecs") or ())
        }
        head = None
        for pod in pods:
            labels = pod["metadata"]["labels"]
            if labels.get("ray.io/node-type") == "head":
                head = pod
            elif group := groups.get(labels.get("ray.io/group")):
                group.instances.append(self._instance(pod, group))
        for name, group in groups.items():
            present = sum(each.state != "terminating" for each in group.instances)
            wanted = group.bounded(group.spec.get("replicas") or 0) * group.hosts
            for number in range(present, wanted):
                replica = f"{name}-awaited-{number // group.hosts}"
                note = "waiting for KubeRay's operator to create the pod"
                group.instances.append(
                    Instance(f"{name}-awaited-pod-{number}", name, "requested", group=replica, note=note)
                )
        return cluster, groups, head

    def _pods(self) -> Iterator[Object]:
        query = {"labelSelector": f"ray.io/cluster={self._config.cluster_name}", "limit": str(_PODS_PER_PAGE)}
        while True:
            page = json.loads(self._client.request("GET", f"/api/v1/namespaces/{self._namespace}/pods", params=query))
            yield from page["items"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def _instance(self, pod: Object, group: _Group) -> Instance:
        metadata, name = pod["metadata"], group.spec["groupName"]
        state, note = _progress(pod.get("status", {}), self._config.settings.unschedulable_seconds)
        going = "deletionTimestamp" in metadata or metadata["name"] in group.doomed
        # Hosts that do not say which replica they are of can only be removed all together.
        replica = next((metadata["labels"][key] for key in _REPLICA_LABELS if key in metadata["labels"]), "")
        return Instance(
            metadata["name"],
            name,
            "terminating" if going else state,
            address=_address(pod),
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
            stuck = time.time() - _time(condition["lastTransitionTime"]) >= patience and not status.get(
                "nominatedNodeName"
            )
            return "failed" if stuck else "up", f"unschedulable: {condition.get('message', '').partition('. ')[0]}"
    waiting = (each.get("state", {}).get("waiting", {}).get("reason") for each in status.get("containerStatuses", ()))
    return "up", next(filter(None, waiting), f"pod {status.get('phase', 'Pending').lower()}")


def _tidying(group: _Group) -> Patch:
    present = {each.id for each in group.instances}
    left = [name for name in group.doomed if name in present]
    return [] if left == group.doomed else [group.set("scaleStrategy", {"workersToDelete": left})]


def _runs_autoscaler(head: Object) -> bool:
    states = {each["name"]: each.get("state", {}) for each in head.get("status", {}).get("containerStatuses", ())}
    present = any(container["name"] == "autoscaler" for container in head["spec"]["containers"])
    return present and not (
        head["spec"].get("restartPolicy") == "Never" and "terminated" in states.get("autoscaler", {})
    )


def _limits(pod_spec: object) -> Amounts:
    return Amounts.parse(container_resources(pod_spec).get("limits") or {})


def _address(pod: Object) -> str | None:
    """Pods on the host's network share its address."""
    return None if pod["spec"].get("hostNetwork") else pod.get("status", {}).get("podIP")


def _time(written: str) -> float:
    return datetime.fromisoformat(written).timestamp()
