"""One worker group of a RayCluster, with its pods, and the patches that change it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from roomfor.core.scaling.fleet import Instance

Object = Mapping[str, Any]
Patch = list[dict[str, Any]]


class Group(NamedTuple):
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

    def awaited(self) -> list[Instance]:
        """The pods that `replicas` asks for, and that do not exist yet."""
        name, note = self.spec["groupName"], "waiting for KubeRay's operator to create the pod"
        present = sum(each.state != "terminating" for each in self.instances)
        return [
            Instance(f"{name}-awaited-pod-{n}", name, "requested", group=f"{name}-awaited-{n // self.hosts}", note=note)
            for n in range(present, self.bounded(self.spec.get("replicas") or 0) * self.hosts)
        ]

    def tidying(self) -> Patch:
        """Takes the pods that have gone out of `workersToDelete`."""
        present = {each.id for each in self.instances}
        left = [name for name in self.doomed if name in present]
        return [] if left == self.doomed else [self.set("scaleStrategy", {"workersToDelete": left})]
