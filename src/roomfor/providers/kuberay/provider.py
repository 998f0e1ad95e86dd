"""Worker groups of a RayCluster. KubeRay's operator makes and deletes the pods; we change only what it is asked for."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence

from roomfor.clients.kubernetes.client import ApiError, Client
from roomfor.core.scaling.fleet import Fleet, Instance, Launch, Launched, Refused
from roomfor.errors import InputError, SourceError
from roomfor.providers.base import ProviderError, Surroundings
from roomfor.providers.kuberay.groups import Group, Object, Patch
from roomfor.providers.kuberay.pods import address, instance, runs_autoscaler
from roomfor.providers.placeholders import refuse_placeholders
from roomfor.providers.schema import Config

_LAUNCHES = "roomfor/launches"  # the latest tokens, written in the same patch as the replicas that they added
_TOKENS_KEPT, _ATTEMPTS, _PODS_PER_PAGE = 50, 5, 500
_SWITCH_OFF = """Ray's own autoscaler is scaling the RayCluster {name}, and two would fight. Switch it off first:
  kubectl -n {namespace} patch raycluster {name} --type merge -p '{{"spec":{{"enableInTreeAutoscaling":false}}}}'
Its container runs on until the head pod is replaced, which ends running work unless GCS fault tolerance is on.
To compare the two meanwhile, run with --dry-run."""


def connect(config: Config, surroundings: Surroundings) -> "KubeRayProvider":
    return KubeRayProvider(config, surroundings.kubernetes())


class KubeRayProvider:
    def __init__(self, config: Config, client: Client) -> None:
        if (kind := config.written["kind"]) != "RayCluster" or not config.cluster_name:
            raise InputError(
                f"{config.path}: `autoscale` needs the running RayCluster, with its name, not a {kind} template. "
                "Save it with: kubectl get raycluster NAME -o yaml"
            )
        self._config, self._client, self._namespace = config, client, config.namespace or client.namespace
        refuse_placeholders({"name": config.cluster_name, "namespace": self._namespace}, "metadata", config.path)
        self._path = f"/apis/ray.io/v1/namespaces/{self._namespace}/rayclusters/{config.cluster_name}"
        self._untidy = False

    def reconfigure(self, config: Config) -> None:
        self._config = config

    def fleet(self) -> Fleet:
        cluster, groups, head = self._read()
        self._untidy = any(group.tidying() for group in groups.values())
        rival = None
        if cluster["spec"].get("enableInTreeAutoscaling") or (head and runs_autoscaler(head)):
            rival = _SWITCH_OFF.format(name=self._config.cluster_name, namespace=self._namespace)
        head_instance = head and Instance(head["metadata"]["name"], "head", address=address(head))
        return Fleet(tuple(each for group in groups.values() for each in group.instances), head_instance or None, rival)

    def launch(self, launch: Launch) -> Launched | Refused:
        outcome: Launched | Refused = Launched(launch.count)

        def grow(cluster: Object, groups: Mapping[str, Group]) -> Patch:
            nonlocal outcome
            annotations = cluster["metadata"].get("annotations") or {}
            if launch.token in (tokens := annotations.get(_LAUNCHES, "").split()):
                return []
            if (group := groups.get(launch.type)) is None:
                outcome = Refused(f"the RayCluster has no group {launch.type}")
                return []
            staying = group.replicas_without()
            if (replicas := min(staying + launch.count // group.hosts, group.most)) <= staying:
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
        ids = [each.id for each in instances]

        def shrink(_: Object, groups: Mapping[str, Group]) -> Patch:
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
            self._change(lambda _, groups: [each for group in groups.values() for each in group.tidying()])

    def close(self) -> None:
        """The pods stay as they are."""

    def _change(self, make_patch: Callable[[Object, Mapping[str, Group]], Patch]) -> None:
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

    def _read(self) -> tuple[Object, dict[str, Group], Object | None]:
        try:
            cluster = json.loads(self._client.request("GET", self._path))
            pods = list(self._pods())
        except SourceError as error:
            name = f"{self._namespace}/{self._config.cluster_name}"
            raise ProviderError(f"Cannot read the RayCluster {name}: {error}") from error
        groups = {
            spec["groupName"]: Group(f"/spec/workerGroupSpecs/{index}", spec, [])
            for index, spec in enumerate(cluster["spec"].get("workerGroupSpecs") or ())
        }
        head = None
        for pod in pods:
            labels = pod["metadata"]["labels"]
            if labels.get("ray.io/node-type") == "head":
                head = pod
            elif group := groups.get(labels.get("ray.io/group")):
                group.instances.append(instance(pod, group, self._config.settings.unschedulable_seconds))
        for group in groups.values():
            group.instances.extend(group.awaited())
        return cluster, groups, head

    def _pods(self) -> Iterator[Object]:
        query = {"labelSelector": f"ray.io/cluster={self._config.cluster_name}", "limit": str(_PODS_PER_PAGE)}
        while True:
            page = json.loads(self._client.request("GET", f"/api/v1/namespaces/{self._namespace}/pods", params=query))
            yield from page["items"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]
