"""One worker group of a RayCluster, with its pods, and the patches that change it.

The operator counts every pod that `workersToDelete` does not name, even a Terminating one. If that is more than
`replicas` asks for, it deletes pods of its own choice, busy or not. No patch made here leaves it such a surplus.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from roomfor.core.scaling.fleet import Instance
from roomfor.providers.kuberay.manifest import Object, Patch

_NO_LIMIT = 2**31 - 1


@dataclass
class Group:
    path: str  # in a JSON patch
    spec: Object
    instances: list[Instance] = field(default_factory=list)
    # Pods that the operator will not replace unasked. Any other instance may turn into a new pod at any moment.
    steady: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return str(self.spec["groupName"])

    @property
    def hosts(self) -> int:
        return int(self.spec.get("numOfHosts") or 1)

    @property
    def doomed(self) -> list[str]:
        return list((self.spec.get("scaleStrategy") or {}).get("workersToDelete") or ())

    @property
    def most(self) -> int:
        return 0 if self.spec.get("suspend") else int(self.spec.get("maxReplicas", _NO_LIMIT))

    @property
    def unlimited(self) -> bool:
        return self.most == _NO_LIMIT

    @property
    def replicas(self) -> int:
        return self.bounded(self.spec.get("replicas") or 0)

    @property
    def room(self) -> int:
        """How many more pods fit under `maxReplicas`, in whole replicas."""
        return max(self.most - self._in_replicas(len(self.instances)), 0) * self.hosts

    def bounded(self, replicas: int) -> int:
        """As the operator does. The API server itself accepts any number."""
        return min(max(replicas, int(self.spec.get("minReplicas") or 0), 0), self.most)

    def counted(self) -> list[Instance]:
        doomed = set(self.doomed)
        return [each for each in self.instances if each.id not in doomed]

    def replicas_without(self, ids: Collection[str] = ()) -> int:
        return self._in_replicas(sum(each.id not in ids for each in self.counted()))

    def awaited(self, refusal: str | None, note: str) -> list[Instance]:
        """The pods that `replicas` asks for, and that do not exist yet."""
        return [
            Instance(
                f"{self.name}-awaited-pod-{number}",
                self.name,
                "failed" if refusal else "requested",
                group=f"{self.name}-awaited-{number // self.hosts}",
                note=refusal or note,
            )
            for number in range(len(self.counted()), self.replicas * self.hosts)
        ]

    def growing(self, count: int) -> Patch:
        # A Terminating pod is replaced once it has gone. Naming it brings that forward, rather than adding to it.
        evicted = [each.id for each in self.counted() if each.state == "terminating" and self.hosts == 1][:count]
        replicas = self.replicas_without(evicted) + count // self.hosts
        return [self.set("replicas", replicas), *self.naming([*self.doomed, *evicted])]

    def shrinking(self, ids: Collection[str], pods: Collection[str]) -> Patch:
        """`pods` names those that exist. Names of any others are dropped from `workersToDelete`."""
        going = [each.id for each in self.counted() if each.id in ids]
        patch = self.naming([name for name in (*self.doomed, *going) if name in pods])
        if going and (replicas := self.bounded(self.replicas_without(set(going)))) != self.spec.get("replicas"):
            patch.append(self.set("replicas", replicas))
        return patch

    def naming(self, doomed: list[str]) -> Patch:
        return [] if doomed == self.doomed else [self.set("scaleStrategy", {"workersToDelete": doomed})]

    def set(self, key: str, value: object) -> dict[str, Any]:
        return {"op": "add", "path": f"{self.path}/{key}", "value": value}

    def _in_replicas(self, pods: int) -> int:
        return -(-pods // self.hosts)


def groups_of(spec: Object, path: str = "/spec") -> dict[str, Group]:
    return {
        each["groupName"]: Group(f"{path}/workerGroupSpecs/{index}", each)
        for index, each in enumerate(spec.get("workerGroupSpecs") or ())
    }
